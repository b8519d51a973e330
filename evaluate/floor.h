// The accuracy below which a model is poor, whatever it is for.

#ifndef QCAST_EVALUATE_FLOOR_H_
#define QCAST_EVALUATE_FLOOR_H_

#include <string>

#include "evaluate/comparison.h"

namespace qcast {

// Half the floor's error, so that what few samples show holds on others.
constexpr double kAboveFloorDb = 6;

// Where a model is furthest below the floor, or nearest to it.
struct FloorGap {
  bool is_below() const { return db > 0 || is_ruined; }

  // By how much its error must fall. Negative above the floor.
  double db = -Range::kInfinity;
  std::string fact;  // Such as: output 'y' has an SQNR of 3.2 dB.
  // It is of no use. No cache shows that, since attention averages its errors.
  bool is_ruined = false;
};

// The floor is kPoorSqnrDb for each output, and for a classifier the float
// model's class on nine samples in ten. An SQNR counts as
// so many standard errors higher than it was measured. Texts have a floor of
// their own, on the KL divergence.
FloorGap FindFloorGap(const Comparison& comparison, double errors = 0);

FloorGap Worse(const FloorGap& a, const FloorGap& b);

}  // namespace qcast

#endif  // QCAST_EVALUATE_FLOOR_H_
