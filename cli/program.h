#ifndef QCAST_CLI_PROGRAM_H_
#define QCAST_CLI_PROGRAM_H_

namespace qcast::cli {

// The whole program. Returns its exit status.
int Main(int count, const char* const* words);

}  // namespace qcast::cli

#endif  // QCAST_CLI_PROGRAM_H_
