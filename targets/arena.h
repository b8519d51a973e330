// The RAM that TFLite Micro needs for a model, with its reference kernels and
// 64-bit pointers. With 32-bit ones its own records are smaller.

#ifndef QCAST_TARGETS_ARENA_H_
#define QCAST_TARGETS_ARENA_H_

#include <cstdint>

#include "targets/target.h"

namespace qcast {

struct Arena {
  int64_t needed = 0;  // For AllocateTensors to succeed.
  int64_t used = 0;    // After that, as arena_used_bytes says.
};

// An NPU's compiler plans the memory itself.
inline bool HasArena(const Target& target) {
  return target.runtime == Runtime::kMicro && target.fallback == nullptr;
}

// The model need not be valid.
Arena PredictArena(const Model& model);

}  // namespace qcast

#endif  // QCAST_TARGETS_ARENA_H_
