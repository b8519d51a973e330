#ifndef QCAST_IMPROVE_EFFORT_H_
#define QCAST_IMPROVE_EFFORT_H_

namespace qcast {

enum class Effort {
  kDefault,
  kFast,  // Min/max and rounding to nearest.
  kMax,   // Also learns roundings and scales, block by block.
};

}  // namespace qcast

#endif  // QCAST_IMPROVE_EFFORT_H_
