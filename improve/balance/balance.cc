#include "improve/balance/balance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/os/large.h"
#include "ir/channel_scales.h"
#include "quant/dense.h"

namespace qcast {
namespace {

// Of the inputs and of each matrix: enough to tell the candidates apart.
constexpr size_t kStudiedRows = 192;
constexpr float kLargestBalance = 32;
constexpr double kLeastGainDb = 0.05;

Rows EvenlySpaced(const Rows& rows, size_t count) {
  Rows few(std::min(count, rows.size()));
  for (size_t i = 0; i < few.size(); ++i) {
    // The offset keeps this from finding one position in every sample.
    const size_t stride = rows.size() / few.size();
    few[i] = rows[i * rows.size() / few.size() + i * 7 % stride];
  }
  return few;
}

float Dot(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0F);
}

std::vector<float> Squares(std::vector<float> values) {
  for (float& value : values) value *= value;
  return values;
}

// The mean squared error that rounding adds to a matrix's outputs, as a share
// of their energy. Each rounding error is taken to be a twelfth of a squared
// step.
class NoiseModel {
 public:
  NoiseModel(const PlannedWeights& matrix, std::vector<float> energies)
      : matrix_(matrix),
        columns_(std::ssize(energies)),
        energies_(std::move(energies)),
        weight_energies_(columns_) {
    const Array all = Array::Of(matrix.weights);
    for (const std::span<const float> row :
         EvenlySpaced(SplitRows({&all, 1}, columns_), kStudiedRows)) {
      weights_.insert(weights_.end(), row.begin(), row.end());
      Evict(matrix.weights.data.view());
      for (int64_t k = 0; k < columns_; ++k) {
        weight_energies_[k] += row[k] * row[k];
      }
    }
    signal_ = Dot(energies_, weight_energies_);
    if (matrix.is_table) {
      const float floor = TableEnergy(energies_);
      for (float& energy : energies_) energy += floor;
    }
  }

  // `input_step` is the mean squared step of the scaled inputs.
  double Noise(const std::vector<float>& factors, double input_step) const {
    const int64_t run =
        matrix_.type.block_size() > 0 ? matrix_.type.block_size() : columns_;
    // The inputs' energy in each run.
    std::vector<float> reach(columns_ / run);
    for (int64_t k = 0; k < columns_; ++k) {
      reach[k / run] += energies_[k] / (factors[k] * factors[k]);
    }
    double noise = 0;
    for (int64_t start = 0; start < std::ssize(weights_); start += run) {
      const float* weights = &weights_[start];
      const float* factor = &factors[start % columns_];
      float largest = 0;
#pragma omp simd reduction(max : largest)
      for (int64_t k = 0; k < run; ++k) {
        largest = std::max(largest, std::abs(weights[k] * factor[k]));
      }
      noise += largest * largest * reach[start % columns_ / run];
    }
    noise /=
        std::pow(0.5 + static_cast<double>(matrix_.type.storage().max()), 2);
    if (matrix_.rounds_input) {
      noise += input_step * Dot(weight_energies_, Squares(factors));
    }
    return signal_ > 0 ? noise / 12 / signal_ : 0;
  }

  const std::vector<float>& weight_energies() const { return weight_energies_; }

 private:
  const PlannedWeights& matrix_;
  int64_t columns_;
  std::vector<float> energies_;
  std::vector<float> weights_;
  std::vector<float> weight_energies_;  // By column.
  float signal_ = 0;
};

// A hybrid kernel spreads 255 steps over each row.
double MeanSquaredInputStep(std::vector<float> inputs,
                            const std::vector<float>& factors) {
  ScaleChannels(inputs, Reciprocals(factors), inputs.data());
  double sum = 0;
  for (size_t i = 0; i < inputs.size(); i += factors.size()) {
    const Range range =
        FindExtremes(std::span(inputs).subspan(i, factors.size())).range;
    sum += std::pow(range.width() / 255, 2);
  }
  return sum * static_cast<double>(factors.size()) /
         static_cast<double>(inputs.size());
}

// The inputs' sizes to one power over the weights' to another, around one.
std::vector<float> Factors(const std::vector<float>& inputs, float input_power,
                           const std::vector<float>& weights,
                           float weight_power) {
  std::vector<float> factors(inputs.size());
  for (size_t k = 0; k < factors.size(); ++k) {
    factors[k] = std::pow(inputs[k], input_power / 2) /
                 std::pow(weights[k], weight_power / 2);
  }
  const float median = Median(factors);
  for (float& factor : factors) {
    factor = 1 / StorableFactor(std::clamp(median / factor, 1 / kLargestBalance,
                                           kLargestBalance));
  }
  return factors;
}

// A column that was still on these samples may not be on others.
std::vector<float> Floored(std::vector<float> energies) {
  const float mean = std::reduce(energies.begin(), energies.end()) /
                     static_cast<float>(energies.size());
  const float floor = std::max({Median(energies) / 20, mean * 1e-4F, 1e-30F});
  for (float& energy : energies) energy += floor;
  return energies;
}

}  // namespace

std::vector<float> ColumnEnergies(const Rows& rows) {
  const std::vector<float> factors = DampingFactors(rows);
  std::vector<float> energies(rows[0].size());
  for (size_t r = 0; r < rows.size(); ++r) {
    const float weight =
        factors[r] / std::sqrt(static_cast<float>(rows.size()));
    for (size_t k = 0; k < energies.size() && weight > 0; ++k) {
      const float value = weight * rows[r][k];
      energies[k] += value * value;
    }
  }
  return Floored(std::move(energies));
}

float TableEnergy(const std::vector<float>& energies) {
  return Median(energies);
}

Balance ChooseBalance(const std::vector<PlannedWeights>& matrices,
                      const Rows& rows) {
  const std::vector<float> energies = ColumnEnergies(rows);
  const Rows few = EvenlySpaced(rows, kStudiedRows);
  const std::vector<float> inputs = ScaledRows(few, DampingFactors(few));
  std::vector<NoiseModel> models;
  std::vector<float> weight_energies(energies.size());
  for (const PlannedWeights& matrix : matrices) {
    const std::vector<float>& own =
        models.emplace_back(matrix, energies).weight_energies();
    const float total = std::reduce(own.begin(), own.end(), 1e-30F);
    for (size_t k = 0; k < own.size(); ++k) {
      weight_energies[k] += own[k] / total;
    }
  }
  weight_energies = Floored(std::move(weight_energies));
  const auto noise_with = [&](const std::vector<float>& factors) {
    const double step = MeanSquaredInputStep(inputs, factors);
    double noise = 0;
    for (const NoiseModel& model : models) noise += model.Noise(factors, step);
    return noise;
  };
  const double plain = noise_with(std::vector<float>(energies.size(), 1));
  Balance best;
  if (!std::isnormal(plain)) return best;
  for (const float input_power : {0.0F, 0.2F, 0.35F, 0.5F, 0.65F, 0.8F}) {
    for (const float weight_power : {0.0F, 0.35F, 0.7F}) {
      std::vector<float> factors =
          Factors(energies, input_power, weight_energies, weight_power);
      const double gain_db = 10 * std::log10(plain / noise_with(factors));
      if (gain_db > std::max(best.gain_db, kLeastGainDb)) {
        best = {std::move(factors), gain_db};
      }
    }
  }
  return best;
}

}  // namespace qcast
