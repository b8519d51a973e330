// Block-wise reconstruction (Li et al., 2021). From the input on, each block
// learns its roundings, biases and scales, so that it makes the float model's
// results from what the rounded blocks before it give.

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <utility>

#include "base/interrupt.h"
#include "base/status.h"
#include "evaluate/acceptance.h"
#include "evaluate/cut.h"
#include "improve/algorithm.h"
#include "improve/linear_layer.h"
#include "improve/planned_weights.h"
#include "improve/probes.h"
#include "improve/reconstruct/block_runner.h"
#include "ir/control_flow.h"
#include "ir/edit.h"
#include "ir/op_description.h"
#include "quant/choose.h"
#include "targets/cost.h"

namespace qcast {
namespace {

constexpr int kBatch = 4;
constexpr int kMostSteps = 128;
constexpr int kLeastSteps = 32;
// For the forward passes of all steps.
constexpr double kMostMacs = 4e11;
constexpr WorkLimit kToSenseBlocks = {2e10, 8};
// For both models' values between two blocks.
constexpr int64_t kMostBytes = 512 << 20;
constexpr int kLeastLayers = 3;
constexpr int kMostLayers = 12;

// The layers whose weights can be learned, by operator.
std::map<int, LinearLayer> MakeStudent(const Candidate& candidate, int subgraph,
                                       Student& student) {
  Subgraph& graph = student.model.subgraphs[subgraph];
  const auto found = FindLayers(candidate.model, subgraph);
  std::map<int, LinearLayer> layers;
  for (int index = 0; index < std::ssize(found); ++index) {
    Operator& op = graph.operators[index];
    if (!found[index] || found[index]->is_shared) continue;
    const std::optional<UniformType>& grid =
        graph.tensors[op.inputs[found[index]->weights]].grid;
    if (!grid || grid->block_size() > 0 ||
        std::ranges::any_of(grid->zero_points(),
                            [](int64_t zero) { return zero != 0; }))
      continue;
    layers[index] = *found[index];
    for (const int input : {found[index]->weights, found[index]->bias}) {
      if (op.input(input) == kNoTensor) continue;
      const Tensor constant = graph.tensors[op.inputs[input]];
      op.inputs[input] = AddTensor(graph, ActivationLike(constant, ""));
      graph.inputs.push_back(op.inputs[input]);
      student.constants[op.inputs[input]] = constant;
    }
  }
  student.rounding.resize(graph.tensors.size());
  return layers;
}

class Reconstructor {
 public:
  Reconstructor(const Candidate& candidate, Model exact, int subgraph,
                FakeQuantized fake, const Sensitivities& gains, int steps)
      : result_(candidate),
        subgraph_(subgraph),
        steps_(steps),
        gains_(gains),
        student_{std::move(fake.model), std::move(fake.rounding)},
        layers_(MakeStudent(candidate, subgraph, student_)),
        program_(std::move(exact), Device::kCpu),
        teacher_(program_, subgraph),
        fake_(student_.model, subgraph, {}),
        graph_(fake_.graph()),
        uses_(teacher_.graph()) {}

  // The last `checked` samples only decide whether a block keeps what it
  // learned.
  absl::StatusOr<Candidate> Run(const std::vector<Sample>& samples,
                                size_t checked) && {
    fitted_ = std::ssize(samples) - static_cast<int64_t>(checked);
    for (const Sample& sample : samples) {
      Carried& own = carried_.emplace_back();
      for (size_t i = 0; i < sample.inputs.size(); ++i) {
        const TensorId id = graph_.inputs[i];
        own.exact[id] = own.rounded[id] = Array::Of(sample.inputs[i]);
        if (student_.rounding[id])
          own.rounded[id] = Rounded(own.exact[id], *student_.rounding[id]);
      }
    }
    for (int first = 0; first < std::ssize(graph_.operators);) {
      LearnedBlock block = NextBlock(first);
      QCAST_RETURN_IF_ERROR(Advance(block, true));
      QCAST_RETURN_IF_ERROR(Learn(block));
      QCAST_RETURN_IF_ERROR(Advance(block, false));
      first = block.end;
      for (Carried& own : carried_) {
        for (auto* values : {&own.exact, &own.rounded})
          std::erase_if(*values, [&](const auto& entry) {
            return !IsNeeded(entry.first, first);
          });
      }
    }
    return std::move(result_);
  }

 private:
  bool IsNeeded(TensorId id, int from) const {
    return uses_.is_output(id) ||
           (!uses_.consumers(id).empty() && uses_.consumers(id).back() >= from);
  }

  // It ends where one tensor carries all of its work, as after a residual.
  LearnedBlock NextBlock(int first) const {
    LearnedBlock block = {first, first};
    int layers = 0;
    const auto is_open = [&] {
      if (block.results.size() > 1) return true;
      return std::ranges::count_if(carried_[0].exact,
                                   [&](const auto& entry) {
                                     return !uses_.is_output(entry.first) &&
                                            IsNeeded(entry.first, block.end);
                                   }) +
                 1 >
             std::max<int64_t>(std::ssize(carried_[0].exact), 1);
    };
    while (block.end < std::ssize(graph_.operators) &&
           (layers < kLeastLayers || (layers < kMostLayers && is_open()))) {
      const Operator& op = graph_.operators[block.end];
      if (layers_.contains(block.end)) {
        ++layers;
        AddLayer(op, layers_.at(block.end), block);
      }
      if (HasOwnRange(op))
        block.ranges.emplace(op.outputs[0], *student_.rounding[op.outputs[0]]);
      ++block.end;
      std::ranges::copy(op.outputs, std::back_inserter(block.results));
      std::erase_if(block.results,
                    [&](TensorId id) { return !IsNeeded(id, block.end); });
    }
    return block;
  }

  void AddLayer(const Operator& op, const LinearLayer& layer,
                LearnedBlock& block) const {
    const TensorId weights = op.inputs[layer.weights];
    block.weights.emplace(
        weights, LearnedWeights(student_.constants.at(weights),
                                !result_.options.target.scales.power_of_two));
    const TensorId bias = op.input(layer.bias);
    if (const std::optional<UniformType>& type =
            student_.rounding[op.outputs[0]];
        type && bias != kNoTensor) {
      block.biases.emplace(
          bias, LearnedBias(student_.constants.at(bias), type->scale()));
    }
  }

  // Whether its result's 8-bit type is free, and follows from its own range.
  bool HasOwnRange(const Operator& op) const {
    if (op.outputs.size() != 1) return false;
    const TensorId id = op.outputs[0];
    const std::optional<UniformType>& type = student_.rounding[id];
    const OpDescription* description = FindDescription(op.code);
    const RangeOptions& options = result_.range_options;
    return type && type->storage().bits() == 8 && description != nullptr &&
           description->scale_rule == ScaleRule::kFree &&
           options.estimator == Estimator::kAuto && options.clips &&
           options.fitted.contains({subgraph_, id}) &&
           options.fitted.at({subgraph_, id}) ==
               result_.ranges[subgraph_][id].chosen &&
           ChooseActivationType(options.fitted.at({subgraph_, id}),
                                type->storage())
                   .value_or(*type) == *type;
  }

  absl::Status ForEach(
      int64_t count,
      const std::function<absl::Status(BlockRunner&, int64_t)>& work) {
    size_t workers = 0;
    return ForEachIndex(count, result_.options.threads, [&]() -> IndexWorker {
      if (workers == runners_.size())
        runners_.emplace_back(teacher_, fake_, student_, gains_);
      return [&, &runner = runners_[workers++]](int64_t i) {
        return work(runner, i);
      };
    });
  }

  absl::Status Advance(const LearnedBlock& block, bool is_exact) {
    return ForEach(std::ssize(carried_), [&](BlockRunner& runner, int64_t i) {
      return runner.Forward(block, is_exact,
                            is_exact ? carried_[i].exact : carried_[i].rounded);
    });
  }

  // On `count` samples from `first` on. Those that fit go round.
  absl::StatusOr<std::vector<BlockPass>> Study(const LearnedBlock& block,
                                               int64_t first, int64_t count,
                                               bool fits) {
    std::vector<BlockPass> passes(count);
    QCAST_RETURN_IF_ERROR(
        ForEach(count, [&](BlockRunner& runner, int64_t i) -> absl::Status {
          QCAST_ASSIGN_OR_RETURN(
              passes[i],
              runner.Study(block,
                           carried_[fits ? (first + i) % fitted_ : first + i],
                           fits));
          return absl::OkStatus();
        }));
    return passes;
  }

  absl::StatusOr<double> CheckedLoss(const LearnedBlock& block) {
    QCAST_ASSIGN_OR_RETURN(
        const auto passes,
        Study(block, fitted_, std::ssize(carried_) - fitted_, false));
    double loss = 0;
    for (const BlockPass& pass : passes) loss += pass.loss;
    return loss;
  }

  void Show(const LearnedBlock& block) {
    for (const auto& [id, weights] : block.weights)
      student_.constants[id] = weights.Current();
    for (const auto& [id, bias] : block.biases)
      student_.constants[id] = bias.Current();
    for (const auto& [id, range] : block.ranges)
      student_.rounding[id] = range.Current();
  }

  static void Step(const std::vector<BlockPass>& passes, float pace,
                   LearnedBlock& block) {
    const auto step = [&](auto& all) {
      for (auto& [id, learned] : all) {
        if (!passes[0].gradients.contains(id)) continue;
        const Array sum = Array::Zeros(passes[0].gradients.at(id).shape);
        for (const BlockPass& pass : passes) {
          if (pass.gradients.contains(id))
            std::ranges::transform(pass.gradients.at(id).floats(), sum.floats(),
                                   sum.as<float>(), std::plus());
        }
        learned.Step(sum, pace);
      }
    };
    step(block.weights);
    step(block.biases);
    for (auto& [id, range] : block.ranges) {
      float slope = 0;
      for (const BlockPass& pass : passes)
        slope += pass.slopes.contains(id) ? pass.slopes.at(id) : 0;
      range.Step(slope, pace);
    }
  }

  absl::Status Learn(LearnedBlock& block) {
    if (block.weights.empty()) return absl::OkStatus();
    const LearnedBlock start = block;
    QCAST_ASSIGN_OR_RETURN(const double before, CheckedLoss(block));
    for (int64_t step = 0; step < steps_; ++step) {
      QCAST_ASSIGN_OR_RETURN(const auto passes,
                             Study(block, step * kBatch, kBatch, true));
      Step(passes, 1 - static_cast<float>(step) / static_cast<float>(steps_),
           block);
      Show(block);
    }
    QCAST_ASSIGN_OR_RETURN(const double after, CheckedLoss(block));
    if (after < before) {
      Keep(block);
    } else {
      Show(start);
    }
    return absl::OkStatus();
  }

  void Keep(const LearnedBlock& block) {
    for (auto layer = layers_.lower_bound(block.first);
         layer != layers_.lower_bound(block.end); ++layer) {
      const Operator& op = graph_.operators[layer->first];
      const Place place = {subgraph_, op.outputs[0]};
      RoundedLayer& rounded = result_.rounded[place];
      for (const int input : {layer->second.weights, layer->second.bias}) {
        if (op.input(input) != kNoTensor)
          rounded.constants[input] = student_.constants.at(op.inputs[input]);
      }
      rounded.bits =
          rounded.constants.at(layer->second.weights).grid->storage().bits();
      // The bias has taken it in.
      result_.shifts.erase(place);
    }
    for (const auto& [id, range] : block.ranges) {
      result_.ranges[subgraph_][id].chosen =
          result_.range_options.fitted[{subgraph_, id}] =
              range.Current().range();
    }
  }

  Candidate result_;
  int subgraph_;
  int steps_;
  const Sensitivities& gains_;
  Student student_;
  std::map<int, LinearLayer> layers_;
  Program program_;
  Simulation teacher_;
  Simulation fake_;
  const Subgraph& graph_;
  Uses uses_;
  std::deque<BlockRunner> runners_;  // By thread.
  std::vector<Carried> carried_;     // By sample.
  int64_t fitted_ = 0;
};

absl::Status Reconstruct(const ImproveContext& context, const Split& split,
                         Candidate& candidate, AccuracyLog& log) {
  const int subgraph = split.subgraph;
  const Probes probes(candidate, subgraph, Probes::Kind::kLogits);
  const auto steps = static_cast<int>(std::min<double>(
      kMostSteps,
      kMostMacs / kBatch / WorkOf(candidate.model.subgraphs[subgraph])));
  std::vector<Sample> samples = split.fit;
  samples.resize(std::min<size_t>(
      samples.size(),
      kMostBytes / (2 * PeakActivationBytes(candidate.model, subgraph) + 1)));
  if (split.choose.empty() || probes.ids().empty() || steps < kLeastSteps ||
      samples.size() < size_t{2} * kBatch)
    return absl::OkStatus();
  QCAST_RETURN_IF_ERROR(
      Program(candidate.model, Device::kCpu).schedule(subgraph).obstacle);
  Evaluator evaluator = probes.MakeEvaluator(candidate.model, context.run);
  evaluator.KeepReferenceResults();
  const auto evaluate =
      [&](const Candidate& one) -> absl::StatusOr<Comparison> {
    QCAST_ASSIGN_OR_RETURN(Model model, probes.Build(one));
    return evaluator.OnSamples(std::move(model), split.choose);
  };
  QCAST_ASSIGN_OR_RETURN(const Comparison without, evaluate(candidate));
  QCAST_ASSIGN_OR_RETURN(
      const Sensitivities gains,
      probes.Sense(candidate.model,
                   Affordable(candidate.model, samples, kToSenseBlocks),
                   without, {}, candidate.options.threads));
  QCAST_ASSIGN_OR_RETURN(FakeQuantized fake, FakeQuantize(candidate, subgraph));
  Model exact = candidate.model;
  SetOutputs(probes.ids(), subgraph, exact);
  QCAST_ASSIGN_OR_RETURN(Candidate learned,
                         Reconstructor(candidate, std::move(exact), subgraph,
                                       std::move(fake), gains, steps)
                             .Run(samples, samples.size() / 5));
  QCAST_ASSIGN_OR_RETURN(const Comparison with, evaluate(learned));
  const bool is_kept = IsBetter(with, without);
  log.steps.push_back(
      {"block-wise reconstruction", GainDb(with, without).value, is_kept});
  if (is_kept) candidate = std::move(learned);
  candidate.NoteUsed(samples);
  candidate.NoteUsed(split.choose);
  return absl::OkStatus();
}

}  // namespace

absl::Status ReconstructBlocks(const ImproveContext& context,
                               Candidate& candidate, AccuracyLog& log) {
  if (context.run.data.state.keep || AccessesVariables(candidate.model) ||
      !context.may_evaluate)
    return absl::OkStatus();
  for (const Split& split : context.splits) {
    const absl::Status status = Reconstruct(context, split, candidate, log);
    if (EndsJob(status)) return status;
  }
  return absl::OkStatus();
}

}  // namespace qcast
