#ifndef QCAST_IMPROVE_EFFORT_H_
#define QCAST_IMPROVE_EFFORT_H_

namespace qcast {

enum class Effort {
  kDefault,
  kFast,  // Min/max and rounding to nearest.
  kMax,   // Also refits the layers, and searches roundings and ranges.
};

}  // namespace qcast

#endif  // QCAST_IMPROVE_EFFORT_H_
