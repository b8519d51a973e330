// What block-wise reconstruction learns, and how one step changes it.

#ifndef QCAST_IMPROVE_RECONSTRUCT_LEARNED_H_
#define QCAST_IMPROVE_RECONSTRUCT_LEARNED_H_

#include <span>
#include <vector>

#include "ir/tensor.h"
#include "kernels/array.h"
#include "quant/types.h"

namespace qcast {

// Numbers that move against their gradients, each by about the rate if those
// agree from step to step, and far less if they are noise (Adam).
class Parameters {
 public:
  explicit Parameters(size_t count = 0)
      : values(count), means_(count), squares_(count) {}

  void Step(std::span<const float> gradient, float rate);

  std::vector<float> values;

 private:
  std::vector<float> means_;
  std::vector<float> squares_;
  int steps_ = 0;
};

// Weights as codes times scales. A code moves once its offset passes a half.
class LearnedWeights {
 public:
  // `weights` lie on a symmetric grid without blocks.
  LearnedWeights(const Tensor& weights, bool learns_scales);

  // `pace` falls from one to zero over the steps.
  void Step(const Array& gradient, float pace);

  Tensor Current() const;

 private:
  Tensor start_;
  bool learns_scales_;
  Array values_;
  Parameters offsets_;  // By weight, in codes.
  Parameters growths_;  // By scale, as logarithms.
};

// A layer's bias, in steps of its result.
class LearnedBias {
 public:
  LearnedBias(const Tensor& bias, float step)
      : start_(bias), step_(step), shifts_(bias.num_elements()) {}

  void Step(const Array& gradient, float pace);
  Tensor Current() const;

 private:
  Tensor start_;
  float step_;
  Parameters shifts_;
};

// An activation's scale, at a fixed zero point (Esser et al., 2020).
class LearnedRange {
 public:
  explicit LearnedRange(const UniformType& type) : start_(type) {}

  // From the values before and after rounding, and the gradient of the latter.
  // Also zeroes that gradient where they were clipped.
  static float Slope(const UniformType& type, const Array& exact,
                     const Array& rounded, Array& gradient);

  void Step(float slope, float pace);
  UniformType Current() const;

 private:
  UniformType start_;
  Parameters growth_{1};
};

}  // namespace qcast

#endif  // QCAST_IMPROVE_RECONSTRUCT_LEARNED_H_
