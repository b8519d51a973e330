#include "pipeline/accuracy/matrices.h"

#include <algorithm>

#include "base/status.h"
#include "improve/balance/column_groups.h"
#include "improve/layerwise_runner.h"
#include "improve/round/paired_runner.h"
#include "improve/round/round_matrix.h"
#include "improve/split.h"
#include "improve/synthetic_samples.h"
#include "ir/match.h"

namespace qcast {
namespace {

constexpr Allowance kToBalance = {3e11, 4};
constexpr Allowance kToRound = {2.5e12, 16};
// For all samples' copies of one tensor. About ten are alive at a time.
constexpr int64_t kMostTensorBytes = 128 << 20;
constexpr size_t kLeastSamples = 4;
// Rounding more would take minutes, which nobody expects without data.
constexpr int64_t kMostWeightsWithoutData = 400'000'000;
// With this share of the weights rounded here, other techniques have no more to
// gain.
constexpr double kSettledShare = 0.9;

// A matrix that is to have scales by row or by block.
struct Matrix {
  PlannedMatrix planned;
  std::map<Place, int> readers;  // Those of that type, with the input's index.
};

using Matrices = std::map<ConstantKey, Matrix>;

absl::StatusOr<Matrices> FindMatrices(Candidate candidate) {
  candidate.options.searches_scales = false;
  QCAST_ASSIGN_OR_RETURN(const Planned planned, PlanCandidate(candidate));
  Matrices matrices;
  for (int subgraph = 0; subgraph < std::ssize(planned.plan.subgraphs);
       ++subgraph) {
    const Subgraph& graph = planned.model.subgraphs[subgraph];
    for (size_t index = 0; index < graph.operators.size(); ++index) {
      const Operator& op = graph.operators[index];
      const OperatorPlan& step =
          planned.plan.subgraphs[subgraph].operators[index];
      for (int i = 0; i < std::ssize(op.inputs); ++i) {
        const std::optional<UniformType>& type = step.inputs[i];
        if (!type || !step.treatment.weights.is_symmetric ||
            op.outputs.empty() ||
            (type->axis() != 0 && type->block_size() == 0)) {
          continue;
        }
        const Tensor& weights = graph.tensors[op.inputs[i]];
        // Weights that came quantized are exact as they are.
        if (weights.rank() != 2 || weights.grid) continue;
        Matrix& matrix =
            matrices.try_emplace(ConstantKey(weights), Matrix{{weights, *type}})
                .first->second;
        if (matrix.planned.type != *type) continue;
        matrix.readers[{subgraph, op.outputs[0]}] = i;
        if (op.code != OpCode::FULLY_CONNECTED) {
          matrix.planned.is_table = true;
        } else if (step.precision == Precision::kHybrid) {
          matrix.planned.rounds_input = true;
        }
      }
    }
  }
  return matrices;
}

// Takes out those that the stop's layers read.
std::vector<Matrix> TakeMatrices(const Subgraph& graph, const Stop& stop,
                                 Matrices& matrices) {
  std::vector<Matrix> taken;
  for (const int layer : stop.layers) {
    if (auto entry = matrices.extract(MatrixKey(graph, layer))) {
      taken.push_back(std::move(entry.mapped()));
    }
  }
  return taken;
}

// The stops up to the last that has one of the matrices.
std::vector<Stop> StopsFor(const Program& program, int subgraph,
                           const Matrices& matrices) {
  const Subgraph& graph = program.model().subgraphs[subgraph];
  std::vector<Stop> stops = FindStops(program, subgraph);
  while (!stops.empty() &&
         std::ranges::none_of(stops.back().layers, [&](int layer) {
           return matrices.contains(MatrixKey(graph, layer));
         })) {
    stops.pop_back();
  }
  return stops;
}

int64_t WidestInput(const Subgraph& graph) {
  int64_t bytes = 1;
  for (const Operator& op : graph.operators) {
    if (!IsDenseLayer(graph, op)) continue;
    bytes = std::max(bytes, graph.tensors[op.inputs[0]].num_bytes());
  }
  return bytes;
}

int64_t CountWeights(const Subgraph& graph) {
  int64_t count = 0;
  for (const Operator& op : graph.operators) {
    if (IsDenseLayer(graph, op)) {
      count += graph.tensors[op.inputs[1]].num_elements();
    }
  }
  return count;
}

void LogMean(const char* name, const std::vector<double>& gains_db,
             AccuracyLog& log) {
  double sum = 0;
  for (const double gain : gains_db) sum += gain;
  if (gains_db.empty()) return;
  log.steps.push_back(
      {name, sum / static_cast<double>(gains_db.size()), sum > 0});
}

// How much each column of a layer's matrix counts, before it is scaled.
struct ColumnWeights {
  Place layer;
  std::vector<float> energies;
  std::vector<float> lookups;  // Empty for a matrix that is no table.
  const ColumnGroup* group;    // May be null.
};

ConstantKey MatrixKeyAt(const Model& model, const Place& layer) {
  const Subgraph& graph = model.subgraphs[layer.first];
  const auto op =
      std::ranges::find_if(graph.operators, [&](const Operator& op) {
        return !op.outputs.empty() && op.outputs[0] == layer.second;
      });
  return MatrixKey(graph, static_cast<int>(op - graph.operators.begin()));
}

bool IsSettled(const Candidate& candidate) {
  double rounded = 0;
  double all = 0;
  for (int subgraph = 0; subgraph < std::ssize(candidate.model.subgraphs);
       ++subgraph) {
    const Subgraph& graph = candidate.model.subgraphs[subgraph];
    const auto layers = FindLayers(candidate.model, subgraph);
    for (size_t index = 0; index < layers.size(); ++index) {
      if (!layers[index]) continue;
      const auto size = static_cast<double>(layers[index]->outputs *
                                            layers[index]->columns());
      all += size;
      if (candidate.matrices.contains(
              {subgraph, graph.operators[index].outputs[0]})) {
        rounded += size;
      }
    }
  }
  return rounded >= kSettledShare * all;
}

}  // namespace

MatrixSteps::MatrixSteps(Effort effort, Candidate& candidate, AccuracyLog& log)
    : candidate_(candidate), log_(log) {
  const Model& model = candidate.model;
  const Mode mode = candidate.options.mode;
  const bool is_language_model = IsLanguageModel(model);
  applies_ = effort != Effort::kFast &&
             (mode == Mode::kDynamic || mode == Mode::kWeightOnly) &&
             (candidate.options.is_narrow() || is_language_model);
  is_synthetic_ = candidate.calibration.reservoir.samples().empty();
  if (is_synthetic_ && (!applies_ || !is_language_model)) return;
  for (const EntryPoint& entry : EntryPoints(model)) {
    std::vector<Sample> own =
        is_synthetic_
            ? SyntheticSamples(model, entry)
            : SamplesFor(candidate.calibration.reservoir, entry.subgraph);
    // The summary's figure is for the first few.
    if (!is_synthetic_ && own.size() > kLeastSamples) {
      own.erase(own.begin(),
                own.begin() + std::clamp<int64_t>(std::ssize(own) / 8, 1, 8));
    }
    if (!own.empty()) samples_.push_back(std::move(own));
  }
  std::ranges::stable_sort(samples_, std::greater(), [&](const auto& own) {
    return WidestInput(model.subgraphs[own[0].subgraph]) * std::ssize(own);
  });
  if (!applies_ || samples_.empty()) return;
  rounds_ = !is_synthetic_ || effort == Effort::kMax ||
            (candidate.options.is_narrow() &&
             CountWeights(model.subgraphs[samples_[0][0].subgraph]) <=
                 kMostWeightsWithoutData);
}

absl::Status MatrixSteps::Balance() {
  if (!applies_ || samples_.empty()) return absl::OkStatus();
  for (const std::vector<Sample>& samples : samples_) {
    if (!is_synthetic_) candidate_.NoteLearned(samples);
  }
  Model& model = candidate_.model;
  const int threads = candidate_.options.threads;
  QCAST_ASSIGN_OR_RETURN(Matrices open, FindMatrices(candidate_));
  std::vector<ColumnGroup> groups = FindColumnGroups(model);
  // Rows that share a scale have to stay alike.
  std::erase_if(groups, [&](const ColumnGroup& group) {
    return std::ranges::any_of(group.sources,
                               [&](auto& key) { return !open.contains(key); });
  });
  std::vector<ColumnWeights> found;
  std::vector<double> gains_db;
  const Program program(model, Device::kCpu);
  for (const std::vector<Sample>& samples : samples_) {
    const int subgraph = samples[0].subgraph;
    LayerwiseRunner runner(program, Affordable(model, samples, kToBalance),
                           threads);
    for (const Stop& stop : StopsFor(program, subgraph, open)) {
      const absl::Status status = runner.RunUpTo(stop.layers[0]);
      // A model may demand more of its inputs than could be guessed.
      if (is_synthetic_ && !status.ok()) break;
      QCAST_RETURN_IF_ERROR(status);
      const std::vector<Array> values = runner.Values(stop.input);
      const Rows rows = SplitRows(values, stop.columns);
      const std::vector<Matrix> matrices =
          TakeMatrices(model.subgraphs[subgraph], stop, open);
      if (rows.empty() || matrices.empty()) continue;
      const ConstantKey key(matrices[0].planned.weights);
      const auto group =
          std::ranges::find_if(groups, [&](const ColumnGroup& group) {
            return group.matrices.contains(key);
          });
      const std::vector<float> energies = ColumnEnergies(rows);
      std::vector<PlannedMatrix> planned;
      for (const Matrix& matrix : matrices) {
        planned.push_back(matrix.planned);
        // Not a lookup, whose result goes to the MUL that undoes the factors.
        const Subgraph& graph = model.subgraphs[subgraph];
        const int layer = *std::ranges::find(
            stop.layers, ConstantKey(matrix.planned.weights),
            [&](int index) { return MatrixKey(graph, index); });
        found.push_back(
            {{subgraph, graph.operators[layer].outputs[0]},
             energies,
             std::vector(matrix.planned.is_table ? energies.size() : 0,
                         TableEnergy(energies)),
             group != groups.end() ? &*group : nullptr});
      }
      if (group == groups.end() || !group->factors.empty()) continue;
      const qcast::Balance balance = ChooseBalance(planned, rows);
      group->factors = balance.factors;
      gains_db.push_back(balance.gain_db);
    }
  }
  std::ranges::copy(ScaleColumns(groups, threads, model),
                    std::back_inserter(candidate_.scales));
  for (size_t subgraph = 0; subgraph < model.subgraphs.size(); ++subgraph) {
    candidate_.ranges[subgraph].resize(
        model.subgraphs[subgraph].tensors.size());
  }
  for (auto& [layer, energies, lookups, group] : found) {
    for (size_t k = 0; k < energies.size(); ++k) {
      const float square = group != nullptr && !group->factors.empty()
                               ? group->factors[k] * group->factors[k]
                               : 1;
      energies[k] /= square;
      if (!lookups.empty()) energies[k] += lookups[k] /= square;
    }
    const ConstantKey key = MatrixKeyAt(model, layer);
    candidate_.options.importance[key] = energies;
    if (!lookups.empty()) lookup_energies_[key] = lookups;
  }
  LogMean("scaled columns, as predicted at each layer", gains_db, log_);
  return absl::OkStatus();
}

absl::Status MatrixSteps::Round() {
  if (!rounds_) return absl::OkStatus();
  const Model& model = candidate_.model;
  const int threads = candidate_.options.threads;
  QCAST_ASSIGN_OR_RETURN(Matrices open, FindMatrices(candidate_));
  std::vector<std::pair<Tensor, Tensor>> done;
  std::vector<double> gains_db;
  const Program program(model, Device::kCpu);
  for (std::vector<Sample> samples : samples_) {
    const int subgraph = samples[0].subgraph;
    const Subgraph& graph = model.subgraphs[subgraph];
    const std::vector<Stop> stops = StopsFor(program, subgraph, open);
    if (samples.size() < kLeastSamples || stops.empty()) continue;
    samples.resize(std::min(
        samples.size(), std::max<size_t>(kMostTensorBytes / WidestInput(graph),
                                         kLeastSamples)));
    PairedRunner runner(
        program, Affordable(model, std::move(samples), kToRound), threads);
    for (const auto& [weights, rounded] : done) {
      runner.Replace(weights, rounded);
    }
    for (const Stop& stop : stops) {
      QCAST_ASSIGN_OR_RETURN(const bool has_rows, runner.RunTo(stop));
      if (!has_rows) continue;
      const std::vector<Matrix> matrices = TakeMatrices(graph, stop, open);
      if (matrices.empty()) continue;
      std::vector<float> lookups;
      for (const Matrix& matrix : matrices) {
        const auto own =
            lookup_energies_.find(ConstantKey(matrix.planned.weights));
        if (own != lookup_energies_.end()) lookups = own->second;
      }
      const MatrixRounder rounder(runner.rows(),
                                  {.lookups = lookups,
                                   .undoes_drift = !is_synthetic_,
                                   .threads = threads});
      for (const auto& [planned, readers] : matrices) {
        QCAST_ASSIGN_OR_RETURN(const Tensor rounded,
                               runner.Choose(rounder, planned));
        runner.Replace(planned.weights, rounded);
        done.emplace_back(planned.weights, rounded);
        for (const auto& [reader, input] : readers) {
          candidate_.matrices[reader] = {{.weights = input}, rounded};
        }
      }
    }
    std::ranges::copy(runner.gains_db(), std::back_inserter(gains_db));
    log_.held_out_samples += static_cast<int>(runner.held_out());
  }
  LogMean("Hessian-based rounding, at each layer", gains_db, log_);
  candidate_.is_settled = IsSettled(candidate_);
  return absl::OkStatus();
}

}  // namespace qcast
