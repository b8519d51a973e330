// Shared libraries that are loaded at run time.

#ifndef QCAST_BASE_OS_LIBRARY_H_
#define QCAST_BASE_OS_LIBRARY_H_

#include <string>

#include "base/status.h"

namespace qcast {

// The library stays loaded. A failure has the loader's message.
absl::StatusOr<void*> LoadSymbol(const std::string& library,
                                 const char* symbol);

// The files of the running program, and of the program, library or Python
// module that holds this code. Empty or relative if they are unknown.
std::string ProgramPath();
std::string OwnCodePath();

}  // namespace qcast

#endif  // QCAST_BASE_OS_LIBRARY_H_
