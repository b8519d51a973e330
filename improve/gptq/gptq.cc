#include "improve/gptq/gptq.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "improve/gptq/error_feedback.h"
#include "improve/rows.h"
#include "kernels/cpu/gemm.h"
#include "rewrite/chunks.h"

namespace qcast {
namespace {

// A channel with few weights may round far better on a slightly coarser grid.
constexpr int64_t kMostColumnsToSearch = 64;
constexpr int64_t kScalesToTry = 32;
constexpr float kScaleStep = 0.01F;

// An output's own means count once it has been active on about so many rows.
constexpr float kRowsToTrust = 32;

using Columns = LayerMoments::Block;

// What the layers of a task have in common.
class Inputs {
 public:
  Inputs(const GptqTask& task, const GptqOptions& options)
      : moments_(task.moments),
        centres_(options.corrects_bias && task.bias.is_constant()),
        factors_(moments_.layer.ColumnFactors(task.factors)),
        means_(factors_.size()) {
    for (size_t k = 0; k < means_.size(); ++k)
      means_[k] = moments_.sums[k] * factors_[k] /
                  moments_.rows[k / moments_.layer.columns()];
    for (const Columns& block : moments_.blocks) {
      if (options.feeds_errors_back)
        feedback_.emplace_back(Hessian(block), block.size);
    }
  }

  bool corrects_bias() const { return centres_; }
  // Null if each weight goes to its nearest code.
  const ErrorFeedback* feedback(const Columns& block) const {
    return feedback_.empty() ? nullptr
                             : &feedback_[&block - moments_.blocks.data()];
  }

  // Of a column, over the rows at which that output is active.
  float Mean(int64_t column, int64_t output) const {
    if (moments_.active_rows.empty()) return means_[column];
    const int64_t columns = moments_.layer.columns();
    return (moments_.active_sums[output * columns + column % columns] *
                factors_[column] +
            kRowsToTrust * means_[column]) /
           (moments_.active_rows[output] + kRowsToTrust);
  }

  // By column. One that was still on these samples may not be on others.
  std::vector<float> Variances() const {
    std::vector<float> variances;
    for (const Columns& block : moments_.blocks) {
      for (int64_t k = 0; k < block.size; ++k)
        variances.push_back(std::max(Covariance(block, k, k), 0.0F));
    }
    const float floor = 1e-4F *
                        std::reduce(variances.begin(), variances.end()) /
                        static_cast<float>(variances.size());
    for (float& variance : variances) variance += floor;
    return variances;
  }

 private:
  // What the bias can make up for counts as no error, so means are taken out.
  float Covariance(const Columns& block, int64_t k, int64_t j) const {
    const int64_t a = block.first + k;
    const int64_t b = block.first + j;
    return block.products[k * block.size + j] * factors_[a] * factors_[b] /
               moments_.rows[block.group] -
           (centres_ ? means_[a] * means_[b] : 0);
  }

  std::vector<float> Hessian(const Columns& block) const {
    const int64_t size = block.size;
    std::vector<float> hessian(size * size);
    std::vector<float> diagonal(size);
    for (int64_t k = 0; k < size; ++k) {
      float* row = &hessian[k * size];
#pragma omp simd
      for (int64_t j = 0; j < size; ++j) row[j] = Covariance(block, k, j);
      // The difference of two floats is only so exact.
      diagonal[k] = row[k] +=
          1e-4F * means_[block.first + k] * means_[block.first + k];
    }
    // A floor for the columns that were still. The mean alone would not do: a
    // few columns may hold nearly all of it.
    const float mean = std::reduce(diagonal.begin(), diagonal.end()) /
                       static_cast<float>(size);
    std::erase_if(diagonal, [](float value) { return !(value > 0); });
    const float floor = std::min(0.3F * mean, 4 * Median(std::move(diagonal)));
    // The fewer rows there were for each column, the less their sums are
    // trusted.
    const float damping = std::min(
        0.001F + 0.05F * static_cast<float>(size) / moments_.rows[block.group],
        0.3F);
    for (int64_t k = 0; k < size; ++k)
      hessian[k * size + k] += damping * (hessian[k * size + k] + floor);
    return hessian;
  }

  const LayerMoments& moments_;
  bool centres_;
  std::vector<float> factors_;  // By column, through all groups.
  std::vector<float> means_;
  std::vector<ErrorFeedback> feedback_;  // By block.
};

// A block's columns for some outputs, as a matrix with a row for each column.
struct Part {
  const Columns& block;
  int64_t first_output;
  int64_t outputs;
  std::vector<float> values;
};

class LayerRounder {
 public:
  LayerRounder(const GptqTask& task, const Inputs& inputs,
               const PlannedWeights& planned, const GptqOptions& options,
               int threads)
      : task_(task),
        inputs_(inputs),
        layer_(task.moments.layer),
        weights_(planned.weights),
        type_(planned.type),
        searches_(options.feeds_errors_back && options.searches_scales),
        threads_(threads) {
    if (layer_.groups == 1 && !layer_.is_depthwise)
      layer_.outputs = weights_.shape[0];
    shifts_.resize(layer_.outputs);
  }

  // It has no constants if the moments are of no use.
  absl::StatusOr<RoundedLayer> Run(int weights_input) && {
    if (!task_.moments.blocks[0].drift.empty())
      ChangeParts([this](const Chunk&, Part& part) { UndoDrift(part); });
    if (!task_.importance.empty()) {
      QCAST_ASSIGN_OR_RETURN(type_,
                             ChooseInChunks(weights_,
                                            {.storage = type_.storage(),
                                             .axis = type_.axis(),
                                             .block = type_.block_size(),
                                             .searches = true,
                                             .importance = task_.importance},
                                            threads_));
    }
    const bool has_blocks = type_.block_size() > 0;
    for (int64_t o = 0; o < layer_.outputs && !has_blocks; ++o)
      scales_.push_back(type_.scale(o));
    if (searches_ && !has_blocks && !type_.axis()) ShrinkScale();
    ChangeParts([this](const Chunk& chunk, Part& part) { Round(chunk, part); });
    if (!std::ranges::all_of(shifts_,
                             [](float shift) { return std::isfinite(shift); }))
      return RoundedLayer();
    if (!has_blocks) {
      QCAST_ASSIGN_OR_RETURN(
          type_, type_.axis()
                     ? UniformType::PerAxis(type_.storage(), *type_.axis(),
                                            {scales_.begin(), scales_.end()},
                                            type_.zero_points())
                     : UniformType::PerTensor(type_.storage(), scales_[0], 0));
    }
    weights_.grid = type_;
    RoundedLayer result = {{{weights_input, weights_}}, type_.storage().bits()};
    if (!inputs_.corrects_bias()) return result;
    std::ranges::transform(task_.bias.values<float>(), shifts_, shifts_.begin(),
                           std::plus());
    Tensor& bias = result.constants[layer_.bias] = task_.bias;
    bias.data = Buffer::Own(std::move(shifts_));
    bias.grid.reset();
    return result;
  }

 private:
  // Some outputs at a time, so that little of a large matrix is in memory.
  void ChangeParts(const std::function<void(const Chunk&, Part&)>& change) {
    weights_ = ChangeInChunks(
        weights_, threads_, [&](const Chunk& chunk, std::span<float> values) {
          const int64_t end = layer_.is_depthwise
                                  ? layer_.outputs
                                  : chunk.first_row + chunk.rows.shape[0];
          for (const Columns& block : task_.moments.blocks) {
            const int64_t first =
                std::max(chunk.first_row, block.group * layer_.group_outputs());
            const int64_t count =
                std::min(end, (block.group + 1) * layer_.group_outputs()) -
                first;
            if (count <= 0) continue;
            std::vector<float*> columns(block.size);
            for (int64_t k = 0; k < block.size; ++k) {
              columns[k] = &values[layer_.Index(first, (block.first + k) %
                                                           layer_.columns()) -
                                   chunk.first_element];
            }
            const auto for_each = [&](const auto& visit) {
              // A few rows at a time stay in cache.
              constexpr int64_t kRows = 16;
              const int64_t stride = layer_.is_depthwise ? 1 : layer_.columns();
              for (int64_t start = 0; start < count; start += kRows) {
                for (int64_t k = 0; k < block.size; ++k) {
                  for (int64_t o = start; o < std::min(start + kRows, count);
                       ++o)
                    visit(columns[k][o * stride], k * count + o);
                }
              }
            };
            Part part = {block, first, count,
                         std::vector<float>(block.size * count)};
            for_each([&](float weight, int64_t i) { part.values[i] = weight; });
            change(chunk, part);
            for_each(
                [&](float& weight, int64_t i) { weight = part.values[i]; });
          }
        });
  }

  // The least-squares change that undoes the errors of earlier layers.
  void UndoDrift(Part& part) const {
    // The whole change would follow these samples too closely.
    constexpr float kTrust = 0.7F;
    auto& [block, first, outputs, values] = part;
    std::vector<float> change(values.size());
    for (int64_t k = 0; k < block.size && !block.residual_drift.empty(); ++k) {
      std::copy_n(&block.residual_drift[k * layer_.outputs + first], outputs,
                  &change[k * outputs]);
    }
    cpu::AddProduct({block.drift.data(), block.size}, {values.data(), outputs},
                    {block.size, block.size, outputs}, change.data());
    inputs_.feedback(block)->Solve(change);
    const Extremes extremes = FindExtremes(change);
    if (extremes.has_nan || extremes.has_sentinel) return;
    for (size_t i = 0; i < values.size(); ++i)
      values[i] += kTrust / task_.moments.rows[block.group] * change[i];
  }

  // One scale for all channels is often set by a few large weights on inputs
  // that hardly vary. This clips them, as far as the layer's error falls.
  void ShrinkScale() {
    const std::span<const float> weights = weights_.values<float>();
    const auto largest_code = static_cast<float>(type_.storage().max());
    constexpr int kSteps = 48;
    constexpr float kStepsPerOctave = 8;
    const std::vector<float> variances = inputs_.Variances();
    const float reach = scales_[0] * largest_code;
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
      costs[step] = total * std::pow(limit(step) / largest_code, 2) / 24;
      for (int clipped = 0; clipped < step; ++clipped) {
        costs[step] +=
            sums[clipped] * std::pow(limit(clipped) - limit(step), 2);
      }
    }
    const auto best =
        static_cast<int>(std::ranges::min_element(costs) - costs.begin());
    std::ranges::fill(scales_, limit(best) / largest_code);
  }

  // For each of `tries` scales of each output.
  CodeGrid GridOf(const Chunk& chunk, const Part& part, int64_t tries) const {
    CodeGrid grid = {static_cast<float>(type_.storage().min()),
                     static_cast<float>(type_.storage().max())};
    if (type_.block_size() == 0) {
      for (int64_t i = 0; i < part.outputs * tries; ++i)
        grid.scales.push_back(scales_[part.first_output + i / tries] *
                              (1 + kScaleStep * static_cast<float>(i % tries)));
      return grid;
    }
    grid.block = type_.block_size();
    grid.first_column = part.block.first;
    const std::vector<float> scales = BlockScales(*TypeOfChunk(type_, chunk));
    const int64_t blocks = layer_.columns() / grid.block;
    for (int64_t i = 0; i < std::ssize(scales); ++i)
      grid.scales.push_back(
          scales[i % part.outputs * blocks + i / part.outputs]);
    return grid;
  }

  void Round(const Chunk& chunk, Part& part) {
    auto& [block, first, outputs, values] = part;
    const int64_t tries = searches_ && type_.block_size() == 0 &&
                                  (type_.axis() || layer_.outputs == 1) &&
                                  layer_.columns() <= kMostColumnsToSearch
                              ? kScalesToTry
                              : 1;
    const CodeGrid grid = GridOf(chunk, part, tries);
    const int64_t width = outputs * tries;
    std::vector<float> rounded =
        tries == 1 ? values : std::vector<float>(block.size * width);
    for (size_t i = 0; tries > 1 && i < values.size(); ++i)
      std::fill_n(&rounded[i * tries], tries, values[i]);
    std::vector<float> costs(width);
    if (const ErrorFeedback* feedback = inputs_.feedback(block)) {
      costs = feedback->Round(rounded, grid);
    } else {
      grid.RoundToNearest(rounded, width);
    }
    std::vector<int64_t> best(outputs);
    for (int64_t o = 0; o < outputs; ++o) {
      best[o] = std::min_element(&costs[o * tries], &costs[o * tries] + tries) -
                costs.data();
      if (tries > 1) scales_[first + o] = grid.scales[best[o]];
    }
    for (int64_t k = 0; k < block.size; ++k) {
      for (int64_t o = 0; o < outputs; ++o) {
        const float exact = std::exchange(values[k * outputs + o],
                                          rounded[k * width + best[o]]);
        if (inputs_.corrects_bias())
          shifts_[first + o] += (exact - values[k * outputs + o]) *
                                inputs_.Mean(block.first + k, first + o);
      }
    }
  }

  const GptqTask& task_;
  const Inputs& inputs_;
  LinearLayer layer_;
  Tensor weights_;
  UniformType type_;
  bool searches_;
  int threads_;
  std::vector<float> scales_;  // By output, unless they are by block.
  std::vector<float> shifts_;  // By output: what its bias has to make up for.
};

}  // namespace

absl::Status RunGptq(const std::vector<GptqTask>& tasks,
                     const GptqOptions& options, Candidate& candidate) {
  const int threads = candidate.options.threads;
  std::vector<std::map<Place, RoundedLayer>> results(tasks.size());
  const auto run = [&](int64_t index) {
    const GptqTask& task = tasks[index];
    if (task.moments.rows[0] == 0 ||
        !std::isfinite(
            std::reduce(task.moments.sums.begin(), task.moments.sums.end())))
      return absl::OkStatus();
    const Inputs inputs(task, options);
    for (const PlannedWeights& planned : task.layers) {
      const int first_input = planned.readers.begin()->second;
      QCAST_ASSIGN_OR_RETURN(const RoundedLayer rounded,
                             LayerRounder(task, inputs, planned, options,
                                          tasks.size() == 1 ? threads : 1)
                                 .Run(first_input));
      for (const auto& [reader, input] : planned.readers) {
        if (rounded.constants.empty()) break;
        // A lookup has the table in another place than a layer.
        results[index][reader] =
            input == first_input
                ? rounded
                : RoundedLayer{{{input, rounded.constants.at(first_input)}},
                               rounded.bits};
      }
    }
    return absl::OkStatus();
  };
  QCAST_RETURN_IF_ERROR(
      ForEachIndex(std::ssize(tasks), threads, [&] { return run; }));
  // A recurrent operator has a task for each of its matrices.
  for (auto& result : results) {
    for (auto& [reader, layer] : result) {
      RoundedLayer& all = candidate.rounded[reader];
      all.constants.merge(layer.constants);
      all.bits = std::min(all.bits, layer.bits);
    }
  }
  return absl::OkStatus();
}

}  // namespace qcast
