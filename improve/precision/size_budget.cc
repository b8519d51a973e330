#include "improve/precision/size_budget.h"

#include <algorithm>
#include <numeric>

#include "data/text/token_ports.h"
#include "evaluate/cut.h"
#include "evaluate/error_sums.h"
#include "evaluate/metrics/tokens.h"
#include "improve/gptq/layer_by_layer.h"
#include "improve/layerwise_runner.h"
#include "improve/matrices.h"
#include "improve/planned_weights.h"
#include "improve/precision/search.h"
#include "improve/split.h"
#include "ir/convert.h"
#include "rewrite/chunks.h"

namespace qcast {
namespace {

// For each matrix, of which a model may have hundreds.
constexpr WorkLimit kToMeasure = {2e10, 2};
constexpr WorkLimit kToRoundOnTrial = {5e11, 3};
constexpr size_t kMostSamples = 32;
constexpr size_t kMostDecoded = 64;
constexpr int64_t kPaddingBytes = 64;
// Beyond this many times the block that was asked for, little is left to save.
constexpr int kMostTimesBlock = 6;

// Where there are logits, they are what counts.
class Loss {
 public:
  Loss(const Model& model, int subgraph) {
    const Subgraph& graph = model.subgraphs[subgraph];
    const auto ports = FindTokenPorts(model, EntryOf(model, subgraph));
    has_logits_ = ports.has_value();
    ids_ = ports ? std::vector{graph.outputs[ports->logits]}
                 : LastResults(model, subgraph);
    std::erase_if(ids_,
                  [&](TensorId id) { return !graph.tensors[id].is_float(); });
  }

  const std::vector<TensorId>& ids() const { return ids_; }

  // The KL divergence of a language model, or else the outputs' relative noise.
  double Of(const LayerwiseRunner& exact,
            const LayerwiseRunner& changed) const {
    double loss = 0;
    for (const TensorId id : ids_) {
      const std::vector<Array> expected = exact.Values(id);
      const std::vector<Array> actual = changed.Values(id);
      ErrorSums error;
      for (size_t i = 0; i < expected.size(); ++i) {
        if (!expected[i].has_value() || actual[i].shape != expected[i].shape)
          continue;
        if (has_logits_) {
          loss += TotalDivergence(expected[i].floats(), actual[i].floats(),
                                  expected[i].shape.back());
        } else {
          error.Add(expected[i].floats(), actual[i].floats());
        }
      }
      if (!has_logits_) loss += error.relative_noise();
    }
    return loss;
  }

 private:
  std::vector<TensorId> ids_;
  bool has_logits_;
};

// Rounds one matrix at a time, and runs the rest of the float model. Unlike
// blame, that needs no room for a second model.
absl::StatusOr<std::map<ConstantKey, double>> PredictLosses(
    const Candidate& candidate, const std::vector<Sample>& samples,
    const TiedWeights& matrices) {
  const Model& model = candidate.model;
  const int threads = candidate.options.threads;
  const int subgraph = samples[0].subgraph;
  const Program program(model, Device::kCpu);
  const Subgraph& graph = model.subgraphs[subgraph];
  const Loss loss(model, subgraph);
  QCAST_ASSIGN_OR_RETURN(LayerwiseRunner start,
                         LayerwiseRunner::Create(program, samples, threads));
  for (const TensorId id : loss.ids()) start.Keep(id);
  LayerwiseRunner exact = start;
  QCAST_RETURN_IF_ERROR(exact.RunUpTo(Lockstep::kEnd));
  std::map<ConstantKey, double> losses;
  for (int index = 0; index < std::ssize(graph.operators); ++index) {
    for (const TensorId id : graph.operators[index].inputs) {
      if (id == kNoTensor || !graph.tensors[id].is_constant()) continue;
      const ConstantKey key(graph.tensors[id]);
      if (!matrices.contains(key) || losses.contains(key)) continue;
      const PlannedWeights& matrix = matrices.at(key);
      // Other signatures would run past their own lookups.
      if (!matrix.is_table) QCAST_RETURN_IF_ERROR(start.RunUpTo(index));
      const auto& [reader, input] = *matrix.readers.begin();
      QCAST_ASSIGN_OR_RETURN(
          const Tensor rounded,
          candidate.rounded.contains(reader)
              ? candidate.rounded.at(reader).constants.at(input)
              : RoundToGrid(matrix.weights, matrix.type, threads));
      LayerwiseRunner changed = start;
      changed.Replace(matrix.weights, rounded);
      QCAST_RETURN_IF_ERROR(changed.RunUpTo(Lockstep::kEnd));
      losses[key] = loss.Of(exact, changed);
    }
  }
  return losses;
}

// The last few, of which texts are cut short.
std::vector<Sample> SamplesToMeasure(const Model& model,
                                     std::vector<Sample> few) {
  std::ranges::reverse(few);
  few.resize(std::min(few.size(), kMostSamples));
  const absl::StatusOr<Decoder> decoder = Decoder::Find(model);
  for (Sample& text : few) {
    if (!text.is_text() || !decoder->has_cache) break;
    if (text.prefilled > 0) text.prefilled = decoder->prefills.back().length;
    text.tokens.resize(
        std::min(text.tokens.size(), text.prefilled + kMostDecoded));
  }
  return Affordable(model, std::move(few), kToMeasure);
}

// GPTQ gains far more on some matrices than on others, so a trial of it comes
// first.
absl::StatusOr<std::map<ConstantKey, double>> MeasureLosses(
    const ImproveContext& context, const TiedWeights& matrices,
    Candidate& candidate) {
  const Model& model = candidate.model;
  const std::vector<std::vector<Sample>> all = SamplesToFit(context, candidate);
  if (all.empty()) return std::map<ConstantKey, double>();
  const std::vector<Sample>& samples =
      *std::ranges::max_element(all, {}, [&](const auto& own) {
        return FindTokenPorts(model, EntryOf(model, own[0].subgraph))
            .has_value();
      });
  Candidate trial = candidate;
  if (!context.splits.empty()) {
    candidate.NoteUsed(samples);
    if (context.effort != Effort::kFast) {
      QCAST_ASSIGN_OR_RETURN(const TiedWeights open,
                             FindMatrices(context, candidate));
      QCAST_RETURN_IF_ERROR(
          RoundMatrices({Affordable(model, samples, kToRoundOnTrial)},
                        /*undoes_drift=*/false, open, trial));
    }
  }
  return PredictLosses(trial, SamplesToMeasure(model, samples), matrices);
}

// One way to store a matrix, beside the way that was asked for.
struct Choice {
  PrecisionOverride change;
  double bytes = 0;  // More.
  double noise = 1;  // As a multiple.
};

// A file has one list of zero points for all int8 matrices with so many rows.
int64_t ZeroPointBytes(int rows) { return int64_t{rows} * sizeof(int64_t); }

// Those apart. Each signature has its own copy of the rows' scales.
int64_t BytesToWiden(const PlannedWeights& matrix) {
  const int64_t codes =
      matrix.weights.num_elements() * (8 - matrix.type.storage().bits()) / 8;
  if (matrix.type.block_size() == 0) return codes + kPaddingBytes;
  return codes + kPaddingBytes -
         static_cast<int64_t>(matrix.type.block_scales().size()) +
         std::ssize(matrix.readers) * matrix.weights.shape[0] *
             int64_t{sizeof(float)};
}

double MeanSquaredStep(const UniformType& type) {
  const std::vector<float> scales = BlockScales(type);
  return std::inner_product(scales.begin(), scales.end(), scales.begin(), 0.0) /
         static_cast<double>(scales.size());
}

// The smallest first. Each next one gains less for a byte than the one before.
absl::StatusOr<std::vector<Choice>> ChoicesOf(const PlannedWeights& matrix,
                                              int threads) {
  const int block = matrix.type.block_size();
  std::vector<Choice> all;
  for (int larger = kMostTimesBlock * block; larger > block; larger -= block) {
    if (matrix.weights.shape.back() % larger != 0) continue;
    QCAST_ASSIGN_OR_RETURN(
        const UniformType type,
        ChooseInChunks(matrix.weights,
                       {.storage = matrix.type.storage(), .block = larger},
                       threads));
    all.push_back({{.reason = "--max-size", .block = larger},
                   static_cast<double>(type.block_scales().size()) -
                       static_cast<double>(matrix.type.block_scales().size()),
                   MeanSquaredStep(type) / MeanSquaredStep(matrix.type)});
  }
  all.push_back({{.block = block}});
  all.push_back({{Level::kInt8Weights, "--max-size"},
                 static_cast<double>(BytesToWiden(matrix)),
                 0});
  const auto slope = [](const Choice& from, const Choice& to) {
    return (from.noise - to.noise) / (to.bytes - from.bytes);
  };
  std::vector<Choice> choices;
  for (const Choice& choice : all) {
    while (choices.size() > 1 && slope(choices.end()[-2], choices.back()) <=
                                     slope(choices.back(), choice))
      choices.pop_back();
    choices.push_back(choice);
  }
  return choices;
}

PrecisionOption StepTo(const Choice& choice, const Choice& from,
                       const PlannedWeights& matrix, double loss) {
  // A little more keeps the order of a matrix's steps where nothing is lost.
  PrecisionOption option = {
      .gain = (loss + 1e-12) * (from.noise - choice.noise),
      .cost = choice.bytes - from.bytes};
  for (const auto& [reader, input] : matrix.readers)
    option.overrides[reader] = choice.change;
  return option;
}

}  // namespace

absl::Status SpendBytes(const ImproveContext& context, int64_t spare,
                        Candidate& candidate) {
  const int threads = candidate.options.threads;
  QCAST_ASSIGN_OR_RETURN(
      const TiedWeights matrices,
      FindTiedWeights(candidate, [](const PlannedWeights& one) {
        return one.type.storage().bits() < 8;
      }));
  std::map<ConstantKey, std::vector<Choice>> choices;
  std::map<int, int> heights;  // How many matrices in blocks have each.
  for (const auto& [key, matrix] : matrices) {
    if (matrix.type.block_size() > 0 && ++heights[key.shape[0]] == 2)
      spare -= ZeroPointBytes(key.shape[0]);
  }
  double least = 0;
  double for_all = 0;
  for (const auto& [key, matrix] : matrices) {
    QCAST_ASSIGN_OR_RETURN(choices[key], ChoicesOf(matrix, threads));
    if (matrix.type.block_size() > 0 && heights[key.shape[0]] == 1)
      choices[key].back().bytes +=
          static_cast<double>(ZeroPointBytes(key.shape[0]));
    least += choices[key][0].bytes;
    for_all += choices[key].back().bytes;
  }
  std::map<ConstantKey, double> losses;
  if (least <= static_cast<double>(spare) &&
      static_cast<double>(spare) < for_all) {
    QCAST_ASSIGN_OR_RETURN(losses, MeasureLosses(context, matrices, candidate));
  }
  // Every matrix starts in its smallest form.
  std::vector<PrecisionOption> start;
  std::vector<PrecisionOption> steps;
  for (const auto& [key, matrix] : matrices) {
    const std::vector<Choice>& own = choices[key];
    start.push_back(StepTo(own[0], {}, matrix, 0));
    for (size_t i = 1; i < own.size(); ++i)
      steps.push_back(StepTo(own[i], own[i - 1], matrix,
                             losses.contains(key) ? losses[key] : 1));
  }
  QCAST_ASSIGN_OR_RETURN(
      const Allocation chosen,
      SearchPrecision({.options = [&](auto&&...) { return steps; },
                       .max_cost = static_cast<double>(spare)},
                      start));
  for (const auto& [place, change] : chosen.overrides()) {
    if (!change.reason.empty()) candidate.options.overrides[place] = change;
  }
  return absl::OkStatus();
}

}  // namespace qcast
