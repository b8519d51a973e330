// The files that a command is to write, checked before it does any work.

#ifndef QCAST_PIPELINE_OUTPUTS_H_
#define QCAST_PIPELINE_OUTPUTS_H_

#include "pipeline/request.h"

namespace qcast {

// Fails if a outcome could not be written, would not be what its name says, or
// would replace an input, another outcome or a file that is not qcast's.
absl::Status CheckOutputs(const Request& request);

}  // namespace qcast

#endif  // QCAST_PIPELINE_OUTPUTS_H_
