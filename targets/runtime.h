#ifndef QCAST_TARGETS_RUNTIME_H_
#define QCAST_TARGETS_RUNTIME_H_

namespace qcast {

// Whose integer arithmetic the reference kernels follow where the two differ.
enum class Runtime { kLiteRt, kMicro };

}  // namespace qcast

#endif  // QCAST_TARGETS_RUNTIME_H_
