// The files that a command is to write, checked before it does any work.

#ifndef QCAST_CLI_OUTPUTS_H_
#define QCAST_CLI_OUTPUTS_H_

#include "cli/arguments.h"

namespace qcast::cli {

// Fails if a result could not be written, would not be what its name says, or
// would replace an input, another result or a file that is not qcast's.
absl::Status CheckOutputs(const Arguments& arguments);

}  // namespace qcast::cli

#endif  // QCAST_CLI_OUTPUTS_H_
