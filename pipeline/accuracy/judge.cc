#include "pipeline/accuracy/judge.h"

#include <algorithm>
#include <list>
#include <numeric>

#include "data/sample_runner.h"
#include "evaluate/blame.h"
#include "evaluate/tallies.h"
#include "ir/edit.h"
#include "ir/op_description.h"
#include "pipeline/check.h"
#include "pipeline/steps.h"
#include "rewrite/passes.h"
#include "targets/obstacles.h"

namespace qcast {
namespace {

// Beyond this a sigmoid is within half a step of 0 or 1.
constexpr float kLargestLogit = 6;
// An exact probe would otherwise outweigh all the others.
constexpr double kExactDb = 90;
// The SQNR of so many values has a standard error of about a third of a dB.
constexpr double kValuesToHalfTrust = 400;
constexpr size_t kBlameSamples = 24;

// Leaves out of logits what their reader cannot see.
Tensor AsSeenBy(OpCode reader, Tensor logits) {
  if (reader == OpCode::CUSTOM || logits.rank() == 0) return logits;
  const auto given = logits.values<float>();
  std::vector<float> values(given.begin(), given.end());
  const size_t width = logits.shape.back();
  for (size_t start = 0; start < values.size(); start += width) {
    const std::span<float> row(&values[start], width);
    if (reader == OpCode::LOGISTIC) {
      for (float& value : row) {
        value = std::clamp(value, -kLargestLogit, kLargestLogit);
      }
      continue;
    }
    // Masked logits are as good as any others that are far below the top.
    const float floor = std::ranges::max(row) - 10 * kLargestLogit;
    for (float& value : row) value = std::max(value, floor);
    const float mean =
        std::reduce(row.begin(), row.end()) / static_cast<float>(width);
    for (float& value : row) value -= mean;
  }
  logits.data = Buffer::Own(std::move(values));
  return logits;
}

}  // namespace

double Judge::Verdict::mean_sqnr_db() const {
  double sum = 0;
  double weights = 0;
  for (size_t i = 0; i < probes.size(); ++i) {
    const double weight = values[i] / (values[i] + kValuesToHalfTrust);
    sum += weight * std::min(probes[i].error.sqnr_db(), kExactDb);
    weights += weight;
  }
  return sum / weights;
}

double Judge::Verdict::worst_sqnr_db() const {
  return Comparison{.outputs = probes}.worst_sqnr_db();
}

absl::StatusOr<Judge> Judge::Create(const Model& reference, Probes kind,
                                    std::vector<Sample> samples,
                                    const RunOptions& options) {
  Judge judge;
  judge.subgraph_ = samples[0].subgraph;
  judge.options_ = options;
  judge.samples_ = std::move(samples);
  const Subgraph& graph = reference.subgraphs[judge.subgraph_];
  const Uses uses(graph);
  for (const TensorId id : LastResults(reference, judge.subgraph_)) {
    Probe probe = {id};
    const Operator* op = Maker(graph, uses, id);
    const OpDescription* description =
        op != nullptr ? FindDescription(op->code) : nullptr;
    if (description != nullptr &&
        (kind == Probes::kLogits || !graph.tensors[id].is_float()) &&
        (description->ranks_input || op->code == OpCode::LOGISTIC) &&
        uses.producer(op->inputs[0]) != Uses::kNone) {
      probe = {op->inputs[0], op->code};
    }
    if (graph.tensors[probe.id].is_float() &&
        !graph.tensors[probe.id].is_constant()) {
      judge.probes_.push_back(probe);
    }
  }
  if (judge.probes_.empty()) return judge;
  Model model = reference;
  judge.EndAtProbes(model);
  QCAST_RETURN_IF_ERROR(judge.Run(model, [&](Results results) {
    judge.expected_.push_back(std::move(results));
  }));
  return judge;
}

std::vector<TensorId> Judge::probes() const {
  std::vector<TensorId> ids(probes_.size());
  std::ranges::transform(probes_, ids.begin(), &Probe::id);
  return ids;
}

void Judge::EndAtProbes(Model& model) const {
  model.subgraphs[subgraph_].outputs = probes();
  for (Signature& signature : model.signatures) signature.outputs.clear();
}

absl::StatusOr<Model> Judge::Build(const Candidate& candidate) const {
  QCAST_ASSIGN_OR_RETURN(Planned planned, PlanCandidate(candidate));
  EndAtProbes(planned.model);
  planned.plan.subgraphs[subgraph_].outputs.clear();
  return CarryOut(std::move(planned));
}

absl::Status Judge::KeepRunnable(Model& model) const {
  QCAST_RETURN_IF_ERROR(MakeRunnable(model));
  DropUnrunnable(model, subgraph_);
  return absl::OkStatus();
}

absl::Status Judge::Run(Model model,
                        const std::function<void(Results)>& take) const {
  QCAST_RETURN_IF_ERROR(KeepRunnable(model));
  const Program program = MakeProgram(std::move(model), options_);
  QCAST_RETURN_IF_ERROR(program.schedule(subgraph_).obstacle);
  SampleList list(samples_);
  std::list<SampleRunner> runners;
  return ForEachSample(
      list, {.threads = options_.parallel.threads}, [&]() -> Worker {
        return [&, &runner = runners.emplace_back(program, StateOptions())](
                   Sample sample) -> absl::StatusOr<Commit> {
          QCAST_ASSIGN_OR_RETURN(Results results, runner.Run(sample));
          for (size_t i = 0; i < results.size(); ++i) {
            results[i] = AsSeenBy(probes_[i].reader, std::move(results[i]));
          }
          return [&take, results = std::move(results)] { take(results); };
        };
      });
}

absl::StatusOr<Judge::Verdict> Judge::Compare(const Model& model) const {
  std::vector<OutputTally> tallies(probes_.size());
  auto expected = expected_.begin();
  bool has_shapes = true;
  QCAST_RETURN_IF_ERROR(Run(model, [&](const Results& results) {
    for (size_t i = 0; i < results.size(); ++i) {
      has_shapes = has_shapes && results[i].shape == (*expected)[i].shape;
      if (has_shapes) tallies[i].Add((*expected)[i], results[i]);
    }
    ++expected;
  }));
  if (!has_shapes) return Unsupported("quantizing changes an output's shape");
  Verdict verdict = {.values = std::vector<double>(probes_.size(), 1)};
  for (const Results& results : expected_) {
    for (size_t i = 0; i < results.size(); ++i) {
      verdict.values[i] += static_cast<double>(results[i].num_elements());
    }
  }
  for (const OutputTally& tally : tallies) {
    tally.Report(verdict.probes.emplace_back());
  }
  return verdict;
}

absl::StatusOr<Judge::Verdict> Judge::Measure(
    const Candidate& candidate) const {
  QCAST_ASSIGN_OR_RETURN(const Model model, Build(candidate));
  QCAST_ASSIGN_OR_RETURN(Verdict verdict, Compare(model));
  const Subgraph& graph = model.subgraphs[subgraph_];
  for (const Operator& op : graph.operators) {
    if (FindObstacle(model, graph, op, candidate.options.target)) {
      ++verdict.obstacles;
    }
  }
  return verdict;
}

absl::StatusOr<Judge::Verdict> Judge::MeasureFloat(
    const Candidate& candidate) const {
  Model model = candidate.model;
  EndAtProbes(model);
  return Compare(model);
}

absl::StatusOr<std::map<TensorId, double>> Judge::FindBlame(
    const Candidate& candidate) const {
  // Names pair the tensors, and a model's own may be empty or repeated.
  Candidate named = candidate;
  named.scales.clear();
  std::vector<Tensor>& tensors = named.model.subgraphs[subgraph_].tensors;
  for (size_t id = 0; id < tensors.size(); ++id) {
    absl::StrAppend(&tensors[id].name, "#", id);
  }
  for (Operator& op : named.model.subgraphs[subgraph_].operators) {
    InheritNames(candidate.model.subgraphs[subgraph_], Operator(op), op);
  }
  QCAST_ASSIGN_OR_RETURN(Model model, Build(named));
  EndAtProbes(named.model);
  QCAST_RETURN_IF_ERROR(KeepRunnable(model));
  QCAST_RETURN_IF_ERROR(KeepRunnable(named.model));
  const Program quantized = MakeProgram(std::move(model), options_);
  const Program reference = MakeProgram(std::move(named.model), options_);
  QCAST_ASSIGN_OR_RETURN(Pairing pairing,
                         PairPorts(reference.model(), quantized.model(),
                                   EntryOf(reference.model(), subgraph_)));
  std::iota(pairing.inputs.begin(), pairing.inputs.end(), 0);
  std::iota(pairing.outputs.begin(), pairing.outputs.end(), 0);
  PairTensors(reference.model(), quantized.model(), pairing);
  const auto few =
      std::span(samples_).first(std::min(samples_.size(), kBlameSamples));
  // Enough for all those samples, unless the model has very many layers.
  constexpr int64_t kRuns = 800;
  QCAST_ASSIGN_OR_RETURN(
      const Blame blame,
      qcast::FindBlame(reference, quantized, pairing, {few.begin(), few.end()},
                       {kRuns, {.threads = options_.parallel.threads}}));
  std::map<TensorId, double> shares;
  for (size_t i = 0; i < blame.layers.size(); ++i) {
    if (blame.layers[i].influence > 0) {
      shares[pairing.twins[i].reference] = blame.layers[i].influence;
    }
  }
  return shares;
}

}  // namespace qcast
