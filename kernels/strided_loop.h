#ifndef QCAST_KERNELS_STRIDED_LOOP_H_
#define QCAST_KERNELS_STRIDED_LOOP_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "ir/shape.h"

namespace qcast {

// Walks N strided views of one shape together. Axes that are contiguous in all
// views are joined, so that the innermost runs are as long as they can be.
template <size_t N>
class StridedLoop {
 public:
  using Offsets = std::array<int64_t, N>;

  StridedLoop(const Shape& shape, const std::array<Strides, N>& strides) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      Axis next = {.size = shape[axis]};
      bool joins = true;
      for (size_t view = 0; view < N; ++view) {
        next.steps[view] = strides[view][axis];
        joins = joins && inner_.steps[view] == next.steps[view] * next.size;
      }
      if (joins) {
        next.size *= inner_.size;
      } else if (inner_.size != 1) {
        outer_.push_back(inner_);
      }
      inner_ = next;
    }
  }

  // The length of a run, and each view's step along it.
  int64_t length() const { return inner_.size; }
  int64_t step(size_t view) const { return inner_.steps[view]; }

  // Calls visit with the offsets at which each run starts.
  template <typename Visit>
  void ForEachRun(const Visit& visit) const {
    if (length() > 0) Walk(0, Offsets{}, visit);
  }

  // Calls visit with the offsets of each element.
  template <typename Visit>
  void ForEach(const Visit& visit) const {
    ForEachRun([&](Offsets offsets) {
      for (int64_t i = 0; i < length(); ++i) {
        visit(offsets);
        Advance(offsets, inner_);
      }
    });
  }

 private:
  struct Axis {
    int64_t size = 1;
    Offsets steps{};
  };

  static void Advance(Offsets& offsets, const Axis& axis) {
    for (size_t view = 0; view < N; ++view) offsets[view] += axis.steps[view];
  }

  template <typename Visit>
  void Walk(size_t depth, Offsets offsets, const Visit& visit) const {
    if (depth == outer_.size()) return visit(offsets);
    for (int64_t i = 0; i < outer_[depth].size; ++i) {
      Walk(depth + 1, offsets, visit);
      Advance(offsets, outer_[depth]);
    }
  }

  std::vector<Axis> outer_;
  Axis inner_;
};

}  // namespace qcast

#endif  // QCAST_KERNELS_STRIDED_LOOP_H_
