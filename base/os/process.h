// What qcast asks of its own process.

#ifndef QCAST_BASE_OS_PROCESS_H_
#define QCAST_BASE_OS_PROCESS_H_

#include <string>

namespace qcast {

// The cores that it may use.
int AvailableCores();

// Whether the path leads to the file or pipe that the stream is open on.
bool IsStandardOutput(const std::string& path);
bool IsStandardError(const std::string& path);

bool StandardErrorIsTerminal();

// Settings for the whole process, which are a program's to make and not a
// library's.
void ConfigureProcess();

}  // namespace qcast

#endif  // QCAST_BASE_OS_PROCESS_H_
