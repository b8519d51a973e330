#ifndef QCAST_CLI_ARGUMENTS_H_
#define QCAST_CLI_ARGUMENTS_H_

#include <string>

#include "pipeline/request.h"

namespace qcast::cli {

// Returns the answer to --help or --version, if that is all to do. Fails with
// kFailedPrecondition.
absl::StatusOr<std::string> ParseArguments(int count, const char* const* words,
                                           Request& request);

}  // namespace qcast::cli

#endif  // QCAST_CLI_ARGUMENTS_H_
