#include "improve/gptq/error_feedback.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/cpu/gemm.h"

namespace qcast {
namespace {

constexpr int64_t kPanel = 32;

// Adding and taking away this number rounds a small float to a whole one, in a
// way that vectorizes everywhere.
constexpr float kRounder = 0x1.8p23F;

// Turns the upper triangle of a row-major matrix into its Cholesky factor.
// Eigen has only the baseline's vectors, so it gets only the panels.
bool Factorize(float* matrix, int64_t size) {
  Eigen::Map<Eigen::MatrixXf> lower(matrix, size, size);
  Eigen::MatrixXf known;
  for (int64_t start = 0; start < size; start += kPanel) {
    const int64_t width = std::min(kPanel, size - start);
    const int64_t height = size - start;
    known.setZero(height, width);
    const cpu::MatrixView above = {matrix + start, size};
    cpu::AddProduct(above.Transposed(), above, {width, start, height},
                    known.data());
    auto panel = lower.block(start, start, height, width);
    panel -= known;
    Eigen::Ref<Eigen::MatrixXf> corner = panel.topRows(width);
    const Eigen::LLT<Eigen::Ref<Eigen::MatrixXf>> factor(corner);
    if (factor.info() != Eigen::Success) return false;
    factor.matrixU().solveInPlace<Eigen::OnTheRight>(
        panel.bottomRows(height - width));
  }
  return true;
}

}  // namespace

void CodeGrid::RoundToNearest(std::span<float> weights, int64_t outputs) const {
  for (int64_t k = 0; k < std::ssize(weights) / outputs; ++k) {
    const float* own = &scales[(first_column + k) / block * outputs];
    for (float& weight : weights.subspan(k * outputs, outputs)) {
      const float scale = *own++;
      weight = scale * std::clamp(std::nearbyint(weight / scale), lowest_code,
                                  highest_code);
    }
  }
}

ErrorFeedback::ErrorFeedback(std::vector<float> hessian, int64_t size)
    : size_(size), order_(size), factor_(size * size) {
  std::iota(order_.begin(), order_.end(), 0);
  Eigen::Map<Eigen::MatrixXf> given(hessian.data(), size, size);
  // No sum of finite values, each times zero, is NaN.
  if (std::isnan((given * 0.0F).sum())) given.setIdentity();
  // Rounding starts with the last, whose errors the most others can make up
  // for.
  std::ranges::stable_sort(order_, {}, [&](int64_t k) { return given(k, k); });
  Eigen::Map<Eigen::MatrixXf> lower(factor_.data(), size, size);
  for (int64_t k = 0; k < size; ++k) {
    for (int64_t j = k; j < size; ++j) {
      lower(j, k) = given(order_[j], order_[k]);
    }
  }
  if (!Factorize(factor_.data(), size)) {
    lower.setIdentity();
  }
}

std::vector<float> ErrorFeedback::Round(std::span<float> weights,
                                        const CodeGrid& grid) const {
  const int64_t outputs = std::ssize(weights) / size_;
  const float lowest = grid.lowest_code;
  const float highest = grid.highest_code;
  std::vector<float> costs(outputs);
  std::vector<float> errors(weights.size());  // In the order of `order_`.
  std::vector<float> feedback;
  for (int64_t end = size_; end > 0; end -= kPanel) {
    const int64_t start = std::max<int64_t>(end - kPanel, 0);
    feedback.assign((end - start) * outputs, 0);
    cpu::AddProduct({factor_.data() + start * size_ + end, size_},
                    {errors.data() + end * outputs, outputs},
                    {end - start, size_ - end, outputs}, feedback.data());
    for (int64_t k = end - 1; k >= start; --k) {
      const float* row = &factor_[k * size_];
      float* owed = &feedback[(k - start) * outputs];
      for (int64_t j = k + 1; j < end; ++j) {
        cpu::AddScaled(&errors[j * outputs], row[j], outputs, owed);
      }
      float* values = &weights[order_[k] * outputs];
      float* error = &errors[k * outputs];
      float* cost = costs.data();
      const float pivot = row[k];
      const float* scales =
          &grid.scales[(grid.first_column + order_[k]) / grid.block * outputs];
#pragma omp simd
      for (int64_t o = 0; o < outputs; ++o) {
        const float wanted = values[o] + owed[o] / pivot;
        const float steps = wanted / scales[o];
        const float below = steps < highest ? steps : highest;
        const float within = below > lowest ? below : lowest;
        const float rounded = ((within + kRounder) - kRounder) * scales[o];
        const float miss = pivot * (wanted - rounded);
        cost[o] += miss * miss;
        error[o] = values[o] - rounded;
        values[o] = rounded;
      }
    }
  }
  return costs;
}

void ErrorFeedback::Solve(std::span<float> matrix) const {
  const int64_t outputs = std::ssize(matrix) / size_;
  std::vector<float> solved(matrix.size());  // In the order of `order_`.
  std::vector<float> known;  // What the solved rows give to those of a panel.
  const auto settle = [&](int64_t k, int64_t start) {
    float* values = &matrix[order_[k] * outputs];
    cpu::AddScaled(&known[(k - start) * outputs], -1, outputs, values);
    for (int64_t o = 0; o < outputs; ++o) values[o] /= factor_[k * size_ + k];
    std::copy_n(values, outputs, &solved[k * outputs]);
  };
  for (int64_t start = 0; start < size_; start += kPanel) {
    const int64_t end = std::min(start + kPanel, size_);
    known.assign((end - start) * outputs, 0);
    cpu::AddProduct(cpu::MatrixView{&factor_[start], size_}.Transposed(),
                    {solved.data(), outputs}, {end - start, start, outputs},
                    known.data());
    for (int64_t k = start; k < end; ++k) {
      for (int64_t j = start; j < k; ++j) {
        cpu::AddScaled(&solved[j * outputs], factor_[j * size_ + k], outputs,
                       &known[(k - start) * outputs]);
      }
      settle(k, start);
    }
  }
  for (int64_t end = size_; end > 0; end -= kPanel) {
    const int64_t start = std::max<int64_t>(end - kPanel, 0);
    known.assign((end - start) * outputs, 0);
    cpu::AddProduct({factor_.data() + start * size_ + end, size_},
                    {solved.data() + end * outputs, outputs},
                    {end - start, size_ - end, outputs}, known.data());
    for (int64_t k = end - 1; k >= start; --k) {
      for (int64_t j = k + 1; j < end; ++j) {
        cpu::AddScaled(&solved[j * outputs], factor_[k * size_ + j], outputs,
                       &known[(k - start) * outputs]);
      }
      settle(k, start);
    }
  }
}

}  // namespace qcast
