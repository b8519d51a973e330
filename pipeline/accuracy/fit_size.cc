#include "pipeline/accuracy/fit_size.h"

#include <algorithm>
#include <map>

#include "base/os/file.h"
#include "base/status.h"
#include "evaluate/language.h"
#include "evaluate/metrics.h"
#include "formats/tflite/writer.h"
#include "improve/layerwise_runner.h"
#include "improve/round/round_matrix.h"
#include "improve/split.h"
#include "pipeline/check.h"

namespace qcast {
namespace {

// For each candidate, of which a model may have hundreds.
constexpr Allowance kToMeasure = {2e10, 2};
constexpr size_t kMostSamples = 32;

struct Matrix {
  Tensor weights;
  UniformType type;
  std::vector<Place> readers;
  int64_t extra_bytes = 0;
  double loss = 1;
};

using Matrices = std::map<ConstantKey, Matrix>;

absl::StatusOr<Matrices> FindCandidates(const Candidate& candidate) {
  // A scale and a zero point for each row.
  constexpr int64_t kRowBytes = sizeof(float) + sizeof(int64_t);
  constexpr int64_t kPaddingBytes = 64;
  QCAST_ASSIGN_OR_RETURN(const Planned planned, PlanCandidate(candidate));
  Matrices candidates;
  for (int subgraph = 0; subgraph < std::ssize(planned.plan.subgraphs);
       ++subgraph) {
    const Subgraph& graph = planned.model.subgraphs[subgraph];
    for (size_t index = 0; index < graph.operators.size(); ++index) {
      const Operator& op = graph.operators[index];
      const OperandTypes& types =
          planned.plan.subgraphs[subgraph].operators[index].inputs;
      for (size_t i = 0; i < types.size() && !op.outputs.empty(); ++i) {
        if (!types[i] || types[i]->storage().bits() >= 8) continue;
        const Tensor& weights = graph.tensors[op.inputs[i]];
        const int64_t saved =
            weights.num_elements() * (8 - types[i]->storage().bits()) / 8 -
            static_cast<int64_t>(types[i]->block_scales().size());
        Matrix& candidate =
            candidates
                .try_emplace(
                    ConstantKey(weights),
                    Matrix{weights, *types[i], {}, saved + kPaddingBytes})
                .first->second;
        candidate.readers.emplace_back(subgraph, op.outputs[0]);
        if (types[i]->block_size() > 0) {
          candidate.extra_bytes += kRowBytes * weights.shape[0];
        }
      }
    }
  }
  return candidates;
}

// Rounds one candidate at a time, and runs the rest of the float model.
class LossMeter {
 public:
  LossMeter(const Model& model, std::vector<Sample> samples, int threads)
      : program_(model, Device::kCpu),
        samples_(std::move(samples)),
        subgraph_(samples_[0].subgraph),
        graph_(program_.model().subgraphs[subgraph_]),
        threads_(threads),
        ports_(FindTokenPorts(model, EntryOf(model, subgraph_))),
        results_(ports_ ? std::vector{graph_.outputs[ports_->logits]}
                        : LastResults(model, subgraph_)) {
    std::erase_if(results_,
                  [&](TensorId id) { return !graph_.tensors[id].is_float(); });
  }

  absl::Status Measure(Matrices& candidates) {
    LayerwiseRunner start(program_, samples_, threads_);
    for (const TensorId id : results_) start.Keep(id);
    LayerwiseRunner exact = start;
    QCAST_RETURN_IF_ERROR(exact.RunUpTo(end()));
    std::map<Place, Matrix*> first_readers;
    for (auto& [key, candidate] : candidates) {
      candidate.loss = 0;
      const auto first =
          std::ranges::find(candidate.readers, subgraph_, &Place::first);
      if (first != candidate.readers.end()) first_readers[*first] = &candidate;
    }
    for (int index = 0; index < end(); ++index) {
      const std::vector<TensorId>& outputs = graph_.operators[index].outputs;
      if (outputs.empty() || !first_readers.contains({subgraph_, outputs[0]})) {
        continue;
      }
      Matrix& candidate = *first_readers[{subgraph_, outputs[0]}];
      QCAST_RETURN_IF_ERROR(start.RunUpTo(index));
      QCAST_ASSIGN_OR_RETURN(
          const Tensor rounded,
          RoundToGrid(candidate.weights, candidate.type, threads_));
      LayerwiseRunner changed = start;
      changed.Replace(candidate.weights, rounded);
      QCAST_RETURN_IF_ERROR(changed.RunUpTo(end()));
      candidate.loss = Loss(exact, changed);
    }
    return absl::OkStatus();
  }

 private:
  int end() const { return static_cast<int>(graph_.operators.size()); }

  // For logits the divergence; else the noise, as a share of each output.
  double Loss(const LayerwiseRunner& exact,
              const LayerwiseRunner& changed) const {
    TokenSums tokens;
    double noise = 0;
    for (const TensorId id : results_) {
      const std::vector<Array> expected = exact.Values(id);
      const std::vector<Array> actual = changed.Values(id);
      ErrorSums error;
      for (size_t i = 0; i < expected.size(); ++i) {
        if (expected[i].shape != actual[i].shape) continue;
        error.Add(expected[i].floats(), actual[i].floats());
        if (!ports_) continue;
        tokens.Add(samples_[i].inputs[ports_->tokens],
                   {.shape = expected[i].shape, .data = expected[i].data},
                   {.shape = actual[i].shape, .data = actual[i].data});
      }
      noise += error.relative_noise();
    }
    return tokens.count > 0 ? tokens.divergence : noise;
  }

  Program program_;
  std::vector<Sample> samples_;
  int subgraph_;
  const Subgraph& graph_;
  int threads_;
  std::optional<TokenPorts> ports_;
  std::vector<TensorId> results_;
};

}  // namespace

absl::StatusOr<int64_t> CandidateSize(Candidate candidate,
                                      const Model& source) {
  candidate.options.searches_scales = false;
  QCAST_ASSIGN_OR_RETURN(const Model model, FinishCandidate(candidate, source));
  QCAST_ASSIGN_OR_RETURN(const std::vector<Buffer> pieces,
                         SerializeModel(model));
  return TotalSize(pieces);
}

absl::Status SpendBytes(int64_t spare,
                        const std::vector<std::vector<Sample>>& samples,
                        Candidate& candidate) {
  QCAST_ASSIGN_OR_RETURN(Matrices candidates, FindCandidates(candidate));
  std::erase_if(candidates, [&](const auto& entry) {
    return entry.second.extra_bytes > spare;
  });
  int64_t total = 0;
  for (const auto& [key, candidate] : candidates) {
    total += candidate.extra_bytes;
  }
  if (total > spare && !samples.empty()) {
    const Model& model = candidate.model;
    // Where there are logits, they are what counts.
    std::vector<Sample> few =
        *std::ranges::max_element(samples, {}, [&](const auto& own) {
          return FindTokenPorts(model, EntryOf(model, own[0].subgraph))
              .has_value();
        });
    few.resize(std::min(few.size(), kMostSamples));
    QCAST_RETURN_IF_ERROR(
        LossMeter(model, Affordable(model, std::move(few), kToMeasure),
                  candidate.options.threads)
            .Measure(candidates));
  }
  std::vector<const Matrix*> order;
  for (const auto& [key, matrix] : candidates) order.push_back(&matrix);
  std::ranges::stable_sort(order, std::greater(), [](const Matrix* matrix) {
    return matrix->loss / static_cast<double>(matrix->extra_bytes);
  });
  for (const Matrix* matrix : order) {
    if (matrix->extra_bytes > spare) continue;
    spare -= matrix->extra_bytes;
    for (const Place& reader : matrix->readers) {
      candidate.options.overrides[reader] = {Level::kInt8Weights, "--max-size"};
    }
  }
  return absl::OkStatus();
}

}  // namespace qcast
