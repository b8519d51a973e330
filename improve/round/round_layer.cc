#include "improve/round/round_layer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "improve/round/error_feedback.h"
#include "ir/edit.h"

namespace qcast {
namespace {

// A channel with few weights may round far better on a slightly coarser grid.
constexpr int64_t kMostColumnsToSearch = 64;
constexpr int64_t kScalesToTry = 32;
constexpr float kScaleStep = 0.01F;

// An output's own means count once it has been active on about so many rows.
constexpr float kRowsToTrust = 32;

class Rounder {
 public:
  Rounder(const LayerMoments& moments, std::span<const float> factors,
          const UniformType& type, const RoundOptions& options)
      : moments_(moments),
        layer_(moments.layer),
        options_(options),
        factors_(layer_.ColumnFactors(factors)),
        largest_code_(static_cast<float>(type.storage().max())),
        tries_(options.feeds_errors_back && options.searches_scales &&
                       (type.axis() || layer_.outputs == 1) &&
                       layer_.columns() <= kMostColumnsToSearch
                   ? kScalesToTry
                   : 1),
        shifts_(layer_.outputs) {
    for (int64_t o = 0; o < layer_.outputs; ++o) {
      scales_.push_back(type.scale(o));
    }
  }

  // One scale for all channels is often set by a few large weights on inputs
  // that hardly vary. This clips them, as far as the layer's error falls.
  void ShrinkScale(std::span<const float> weights) {
    constexpr int kSteps = 48;
    constexpr float kStepsPerOctave = 8;
    const std::vector<float> variances = Variances();
    const float reach = scales_[0] * largest_code_;
    const auto limit = [&](int step) {
      return reach * std::exp2(static_cast<float>(-step) / kStepsPerOctave);
    };
    // By the last limit that holds them: the weights' importance.
    std::vector<double> sums(kSteps + 1);
    layer_.ForEachWeight([&](int64_t i, int64_t /*output*/, int64_t column) {
      const float depth =
          kStepsPerOctave * std::log2(reach / std::abs(weights[i]));
      sums[depth < kSteps ? static_cast<int>(std::max(depth, 0.0F)) : kSteps] +=
          variances[column];
    });
    const double total = std::reduce(sums.begin(), sums.end());
    std::vector<double> costs(kSteps);
    for (int step = 0; step < kSteps; ++step) {
      // Feedback makes up for about half of the rounding error.
      costs[step] = total * std::pow(limit(step) / largest_code_, 2) / 24;
      for (int clipped = 0; clipped < step; ++clipped) {
        costs[step] +=
            sums[clipped] * std::pow(limit(clipped) - limit(step), 2);
      }
    }
    const auto best =
        static_cast<int>(std::ranges::min_element(costs) - costs.begin());
    std::ranges::fill(scales_, limit(best) / largest_code_);
  }

  void Run(std::vector<float>& weights) {
    matrix_.resize(weights.size());
    layer_.ForEachWeight([&](int64_t i, int64_t output, int64_t column) {
      at(column, output) = weights[i];
    });
    for (const LayerMoments::Block& block : moments_.blocks) RoundBlock(block);
    for (size_t o = 0; o < moments_.drift_sums.size(); ++o) {
      shifts_[o] -= moments_.drift_sums[o] /
                    (ActiveRows(static_cast<int64_t>(o)) + kRowsToTrust);
    }
    layer_.ForEachWeight([&](int64_t i, int64_t output, int64_t column) {
      weights[i] = at(column, output);
    });
  }

  const std::vector<float>& scales() const { return scales_; }
  // By output: what its bias has to make up for.
  const std::vector<float>& shifts() const { return shifts_; }

 private:
  float& at(int64_t column, int64_t output) {
    if (layer_.groups == 1) return matrix_[column * layer_.outputs + output];
    const int64_t outputs = layer_.group_outputs();
    return matrix_[column * outputs + output % outputs];
  }

  float ActiveRows(int64_t output) const {
    return moments_.active_rows.empty()
               ? moments_.rows[output / layer_.group_outputs()]
               : moments_.active_rows[output];
  }

  // By column. One that was still on these samples may not be on others.
  std::vector<float> Variances() const {
    std::vector<float> variances;
    for (const LayerMoments::Block& block : moments_.blocks) {
      const float rows = moments_.rows[block.group];
      for (int64_t k = 0; k < block.size; ++k) {
        const float mean =
            options_.corrects_bias ? moments_.sums[block.first + k] / rows : 0;
        const float factor = factors_[block.first + k];
        variances.push_back(
            std::max(block.products[k * block.size + k] / rows - mean * mean,
                     0.0F) *
            factor * factor);
      }
    }
    const float floor = 1e-4F *
                        std::reduce(variances.begin(), variances.end()) /
                        static_cast<float>(variances.size());
    for (float& variance : variances) variance += floor;
    return variances;
  }

  // What the bias can make up for counts as no error, so means are taken out.
  std::vector<float> Hessian(const LayerMoments::Block& block,
                             const std::vector<float>& means) const {
    const int64_t size = block.size;
    const float rows = moments_.rows[block.group];
    const float* factors = &factors_[block.first];
    std::vector<float> hessian(size * size);
    float trace = 0;
    for (int64_t k = 0; k < size; ++k) {
      const float mean = options_.corrects_bias ? means[k] : 0;
      const float* products = &block.products[k * size];
      const float* others = means.data();
      const float factor = factors[k];
      float* row = &hessian[k * size];
#pragma omp simd
      for (int64_t j = 0; j < size; ++j) {
        row[j] = products[j] * factor * factors[j] / rows - mean * others[j];
      }
      // The difference of two floats is only so exact.
      hessian[k * size + k] += 1e-4F * means[k] * means[k];
      trace += hessian[k * size + k];
    }
    // The fewer rows there were for each column, the less their sums are
    // trusted.
    const float damping =
        std::min(0.001F + 0.05F * static_cast<float>(size) / rows, 0.3F);
    for (int64_t k = 0; k < size; ++k) {
      float& own = hessian[k * size + k];
      own += damping * (own + 0.3F * trace / static_cast<float>(size));
    }
    return hessian;
  }

  // The least-squares change of the weights that undoes the inputs' own errors.
  void Refit(const LayerMoments::Block& block, const ErrorFeedback& feedback,
             const std::vector<float>& means, std::span<float> part) const {
    const int64_t outputs = layer_.group_outputs();
    std::vector<float> change(part.size());
    for (int64_t i = 0; i < std::ssize(change); ++i) {
      const int64_t k = i / outputs;
      const int64_t o = block.group * outputs + i % outputs;
      const float mean = options_.corrects_bias ? means[k] : 0;
      change[i] = (moments_.drift_sums[o] * mean -
                   moments_.drift_products[o * block.size + k]) /
                  moments_.rows[block.group];
    }
    const std::vector<float> slopes = change;
    feedback.Solve(change);
    const float rows = moments_.rows[block.group];
    for (int64_t o = 0; o < outputs; ++o) {
      float explained = 0;
      for (int64_t i = o; i < std::ssize(change); i += outputs) {
        explained += slopes[i] * change[i];
      }
      // Any fit explains a share of pure noise, and then adds as much to it.
      const float chance = static_cast<float>(block.size) / rows *
                           moments_.drift_squares[block.group * outputs + o] /
                           rows;
      const float trust =
          explained > 2 * chance ? 1 - 2 * chance / explained : 0;
      for (int64_t i = o; i < std::ssize(change); i += outputs) {
        part[i] += trust * change[i];
      }
    }
  }

  void RoundWithFeedback(int64_t first_output, const ErrorFeedback& feedback,
                         std::span<float> part) {
    const int64_t outputs = layer_.group_outputs();
    const int64_t size = std::ssize(part) / outputs;
    const int64_t width = outputs * tries_;
    std::vector<float> scales(width);  // By output, then by try.
    for (int64_t i = 0; i < width; ++i) {
      scales[i] = scales_[first_output + i / tries_] *
                  (1 + kScaleStep * static_cast<float>(i % tries_));
    }
    std::vector<float> steps(size * width);
    for (int64_t k = 0; k < size; ++k) {
      for (int64_t o = 0; o < outputs; ++o) {
        for (int64_t i = o * tries_; i < (o + 1) * tries_; ++i) {
          steps[k * width + i] = part[k * outputs + o] / scales[i];
        }
      }
    }
    std::vector<float> codes = steps;
    std::vector<float> costs = feedback.Round(codes, largest_code_);
    if (options_.polishes) feedback.Polish(steps, codes, largest_code_);
    for (int64_t i = 0; i < width; ++i) costs[i] *= scales[i] * scales[i];
    std::vector<int64_t> best(outputs);
    for (int64_t o = 0; o < outputs; ++o) {
      best[o] = std::ranges::min_element(
                    std::span(costs).subspan(o * tries_, tries_)) -
                std::span(costs).begin();
      scales_[first_output + o] = scales[best[o]];
    }
    for (int64_t k = 0; k < size; ++k) {
      for (int64_t o = 0; o < outputs; ++o) {
        part[k * outputs + o] = codes[k * width + best[o]] * scales[best[o]];
      }
    }
  }

  void RoundBlock(const LayerMoments::Block& block) {
    const int64_t outputs = layer_.group_outputs();
    const int64_t first_output = block.group * outputs;
    const std::span<float> part(&at(block.first, 0), block.size * outputs);
    const std::vector<float> exact(part.begin(), part.end());
    std::vector<float> means(block.size);
    for (int64_t k = 0; k < block.size; ++k) {
      means[k] = moments_.sums[block.first + k] * factors_[block.first + k] /
                 moments_.rows[block.group];
    }
    if (options_.feeds_errors_back) {
      const ErrorFeedback feedback(Hessian(block, means), block.size);
      // Several blocks would each undo the same errors.
      if (!moments_.drift_sums.empty() && block.size == layer_.columns()) {
        Refit(block, feedback, means, part);
      }
      RoundWithFeedback(first_output, feedback, part);
    } else {
      for (int64_t i = 0; i < std::ssize(part); ++i) {
        const float scale = scales_[first_output + i % outputs];
        part[i] = scale * std::clamp(std::nearbyint(part[i] / scale),
                                     -largest_code_, largest_code_);
      }
    }
    const int64_t offset = block.first - block.group * layer_.columns();
    for (int64_t k = 0; k < block.size; ++k) {
      for (int64_t i = 0; i < outputs; ++i) {
        const int64_t o = first_output + i;
        float mean = means[k];
        if (!moments_.active_rows.empty()) {
          mean = (moments_.active_sums[o * layer_.columns() + offset + k] *
                      factors_[block.first + k] +
                  kRowsToTrust * mean) /
                 (moments_.active_rows[o] + kRowsToTrust);
        }
        shifts_[o] += (exact[k * outputs + i] - part[k * outputs + i]) * mean;
      }
    }
  }

  const LayerMoments& moments_;
  const LinearLayer& layer_;
  RoundOptions options_;
  std::vector<float> factors_;  // By column.
  float largest_code_;
  int64_t tries_;
  // By column, through all groups, then by output of that group.
  std::vector<float> matrix_;
  std::vector<float> scales_;
  std::vector<float> shifts_;
};

}  // namespace

void RoundedLayer::ApplyTo(Subgraph& graph, Operator& op) const {
  op.inputs[layer.weights] = AddTensor(graph, weights);
  if (bias.is_constant()) op.inputs[layer.bias] = AddTensor(graph, bias);
}

absl::StatusOr<RoundedLayer> RoundLayer(const Subgraph& graph,
                                        const Operator& op,
                                        const UniformType& type,
                                        const LayerMoments& moments,
                                        std::span<const float> factors,
                                        const RoundOptions& options) {
  const LinearLayer& layer = moments.layer;
  RoundedLayer result = {layer, graph.tensors[op.inputs[layer.weights]]};
  RoundOptions settings = options;
  if (const TensorId bias = op.input(layer.bias); bias != kNoTensor) {
    result.bias = graph.tensors[bias];
  } else {
    settings.corrects_bias = false;
  }
  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (moments.rows[0] == 0 || !std::ranges::all_of(moments.sums, is_finite)) {
    return result;
  }
  Rounder rounder(moments, factors, type, settings);
  const auto exact = result.weights.values<float>();
  std::vector<float> weights(exact.begin(), exact.end());
  if (!type.axis() && settings.feeds_errors_back && settings.searches_scales) {
    rounder.ShrinkScale(weights);
  }
  rounder.Run(weights);
  if (!std::ranges::all_of(rounder.shifts(), is_finite)) return result;
  result.weights.data = Buffer::Own(std::move(weights));
  const std::vector<double> scales(rounder.scales().begin(),
                                   rounder.scales().end());
  QCAST_ASSIGN_OR_RETURN(
      result.weights.grid,
      type.axis() ? UniformType::PerAxis(type.storage(), *type.axis(), scales,
                                         type.zero_points())
                  : UniformType::PerTensor(type.storage(), scales[0], 0));
  if (settings.corrects_bias) {
    std::vector<float> bias(layer.outputs);
    std::ranges::transform(result.bias.values<float>(), rounder.shifts(),
                           bias.begin(), std::plus());
    result.bias.data = Buffer::Own(std::move(bias));
    result.bias.grid.reset();
  }
  return result;
}

}  // namespace qcast
