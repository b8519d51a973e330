// The main job.

#include <algorithm>

#include "calibrate/calibrator.h"
#include "calibrate/ranges_file.h"
#include "model/stored_range.h"
#include "pipeline/mode.h"
#include "pipeline/steps.h"
#include "rewrite/casts.h"
#include "rewrite/passes.h"
#include "rewrite/planner.h"
#include "rewrite/verify.h"

namespace qcast {
namespace {

constexpr size_t kCheckSamples = 32;

class Job {
 public:
  Job(LoadedModel source, const QuantizeOptions& options)
      : source_(std::move(source)),
        options_(options),
        summary_(result_.summary) {}

  absl::StatusOr<Quantized> Run() && {
    GraphOptions graph = options_.graph;
    graph.integer_only = options_.strict;
    QCAST_ASSIGN_OR_RETURN(model_,
                           PrepareGraph(source_.model, graph, options_.stage));
    QCAST_ASSIGN_OR_RETURN(plan_options_, ChoosePlanOptions(model_, options_));
    summary_.mode = plan_options_.mode;
    if (options_.stage >= Stage::kCalibrated) {
      QCAST_RETURN_IF_ERROR(LoadRangesFiles());
      QCAST_RETURN_IF_ERROR(summary_.mode == Mode::kStatic ? Calibrate()
                                                           : PickSamples());
      QCAST_RETURN_IF_ERROR(FindRanges());
    }
    if (options_.stage >= Stage::kCasts) QCAST_RETURN_IF_ERROR(Rewrite());
    // TFLite Micro finds no weights that follow the flatbuffer.
    if (options_.graph.target.runtime == Runtime::kMicro) {
      model_.uses_offset_buffers = false;
    }
    QCAST_RETURN_IF_ERROR(Package(model_, source_, options_.emit, result_));
    if (options_.emit == Emit::kTflite || options_.emit == Emit::kC) {
      QCAST_RETURN_IF_ERROR(
          VerifyOnTarget(model_, options_.graph.target, summary_.warnings));
      AddObstacles(model_, options_.graph.target, summary_.model);
    }
    if (options_.emit != Emit::kMlir) {
      QCAST_RETURN_IF_ERROR(CheckAccuracy(
          source_.model, model_, calibration_.reservoir.samples(kCheckSamples),
          options_.run, summary_));
    }
    return std::move(result_);
  }

 private:
  Estimator estimator() const {
    const bool is_fast = options_.effort == Effort::kFast &&
                         options_.estimator == Estimator::kAuto;
    return is_fast ? Estimator::kMinMax : options_.estimator;
  }

  absl::Status LoadRangesFiles() {
    if (options_.ranges.empty()) return absl::OkStatus();
    const auto hash = ModelHash(source_.file);
    for (const std::string& path : options_.ranges) {
      QCAST_ASSIGN_OR_RETURN(const Calibration part, LoadRanges(path, hash));
      QCAST_RETURN_IF_ERROR(At(calibration_.Merge(part), path));
    }
    return absl::OkStatus();
  }

  absl::Status Calibrate() {
    const Program program = MakeProgram(model_, options_.run);
    if (!options_.run.data.paths.empty()) {
      QCAST_ASSIGN_OR_RETURN(
          const Calibration own,
          CalibrateGraph(program, options_.run, options_.effort,
                         estimator() != Estimator::kMinMax));
      QCAST_RETURN_IF_ERROR(calibration_.Merge(own));
    }
    summary_.samples = calibration_.samples;
    if (summary_.samples > 0) {
      summary_.warnings = CalibrationWarnings(program, calibration_);
    }
    for (int subgraph = 0; subgraph < std::ssize(model_.subgraphs);
         ++subgraph) {
      const bool is_blocked = !program.schedule(subgraph).obstacle.ok();
      plan_options_.gaps.emplace_back(
          summary_.samples == 0 ? "it has no range, and there is no --data"
          : is_blocked ? "it lies after an operator that qcast cannot run"
                       : "");
    }
    const bool lacks_histograms =
        std::ranges::any_of(calibration_.tensors, [](const auto& entry) {
          return entry.second.histogram.empty() && !entry.second.pinned;
        });
    if (lacks_histograms && estimator() != Estimator::kMinMax &&
        estimator() != Estimator::kAuto) {
      summary_.warnings.emplace_back(
          "the ranges were made with --effort fast and have no histograms, so "
          "--estimator falls back to minmax.");
    }
    return absl::OkStatus();
  }

  // The other modes use data only to check the result.
  absl::Status PickSamples() {
    if (options_.run.data.paths.empty()) return absl::OkStatus();
    DataOptions few = options_.run.data;
    if (few.max_samples == 0) few.max_samples = kCheckSamples;
    QCAST_ASSIGN_OR_RETURN(Dataset data, Dataset::Open(model_, few));
    calibration_.reservoir = Reservoir(kCheckSamples);
    return ForEachSample(
        data, {.threads = options_.run.parallel.threads}, [&]() -> Worker {
          return [&](const Sample& sample) {
            return [this, sample] { calibration_.reservoir.Add(sample); };
          };
        });
  }

  // An edited name that matches nothing would otherwise change nothing,
  // silently.
  void WarnOfStrayRanges() {
    std::set<TensorKey> known;
    for (int subgraph = 0; subgraph < std::ssize(model_.subgraphs);
         ++subgraph) {
      for (TensorKey& key : TensorKeys(model_, subgraph)) {
        known.insert(std::move(key));
      }
    }
    for (const auto& [key, statistics] : calibration_.tensors) {
      if (!statistics.pinned || known.contains(key)) continue;
      summary_.warnings.push_back(
          absl::StrCat("the ranges file lists '", key.name,
                       "', which the model does not have."));
    }
  }

  void NoteInputRanges() {
    const EntryPoint entry = EntryPoints(model_).front();
    const std::vector<TensorKey> keys = TensorKeys(model_, entry.subgraph);
    const Subgraph& graph = model_.subgraphs[entry.subgraph];
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      const auto seen = calibration_.tensors.find(keys[graph.inputs[i]]);
      if (seen != calibration_.tensors.end() && !seen->second.range().empty()) {
        summary_.input_ranges.push_back(
            {entry.inputs[i], seen->second.range()});
      }
    }
  }

  absl::Status PinInput(const InputPlace& place, const Range& range) {
    const Subgraph& graph = model_.subgraphs[place.subgraph];
    const TensorId id = graph.inputs[place.position];
    if (!graph.tensors[id].is_float() || !CalibratedType::Create(range).ok() ||
        range.min == range.max) {
      return UsageError(
          "--input-range needs a float input, and finite numbers with LO below "
          "HI");
    }
    TensorStatistics& statistics =
        calibration_.tensors[TensorKeys(model_, place.subgraph)[id]];
    statistics.pinned = range;
    const Range seen = statistics.range();
    const float slack = (range.max - range.min) / 100;
    if (seen.min < range.min - slack || seen.max > range.max + slack) {
      summary_.warnings.push_back(absl::StrCat(
          "the samples of input '", graph.tensors[id].name, "' span ", seen.min,
          " to ", seen.max, ", so --input-range clips them."));
    }
    if (range.min > 0 || range.max < 0) {
      summary_.warnings.emplace_back(
          "--input-range is widened to hold zero, as every quantized range "
          "must.");
    }
    return absl::OkStatus();
  }

  absl::Status FindRanges() {
    ranges_.resize(model_.subgraphs.size());
    if (summary_.mode != Mode::kStatic) return absl::OkStatus();
    WarnOfStrayRanges();
    NoteInputRanges();
    for (const auto& [name, range] : options_.input_ranges) {
      QCAST_ASSIGN_OR_RETURN(const auto places,
                             FindInputs(model_, name, "--input-range"));
      for (const InputPlace& place : places) {
        QCAST_RETURN_IF_ERROR(PinInput(place, range));
      }
    }
    const StorageType& storage = options_.graph.activations;
    RangeOptions settings = {
        .estimator = estimator(),
        .steps = static_cast<int>(storage.max() - storage.min())};
    for (const WildSample& wild : FindWildSamples(model_, calibration_)) {
      if (estimator() != Estimator::kMinMax) {
        settings.wild_samples.insert(wild.index);
      }
    }
    calibration_.reservoir.Remove(settings.wild_samples);
    for (int subgraph = 0; subgraph < std::ssize(ranges_); ++subgraph) {
      ranges_[subgraph] =
          ChooseRanges(model_, subgraph, calibration_, settings);
      if (options_.stage != Stage::kCalibrated) continue;
      for (size_t id = 0; id < ranges_[subgraph].size(); ++id) {
        Tensor& tensor = model_.subgraphs[subgraph].tensors[id];
        if (tensor.is_float() && !tensor.is_constant()) {
          SetStoredRange(tensor, ranges_[subgraph][id].chosen);
        }
      }
    }
    return absl::OkStatus();
  }

  void WarnOf(const Plan& plan) {
    summary_.warnings.insert(summary_.warnings.end(), plan.warnings.begin(),
                             plan.warnings.end());
    if (std::ranges::all_of(plan.subgraphs, [](const SubgraphPlan& steps) {
          return std::ranges::count(steps.operators, Precision::kAsGiven,
                                    &OperatorPlan::precision) ==
                 std::ssize(steps.operators);
        })) {
      summary_.warnings.emplace_back(
          "nothing was quantized: the model is quantized already, or has "
          "nothing that this mode can take.");
    }
    if (plan_options_.io &&
        std::ranges::count(model_.metadata, "TFLITE_METADATA",
                           &Metadata::name) > 0) {
      summary_.warnings.emplace_back(
          "with an integer --io, the normalization in TFLITE_METADATA is "
          "stale. Write the metadata again.");
    }
  }

  absl::Status Rewrite() {
    QCAST_ASSIGN_OR_RETURN(Plan plan, MakePlan(model_, ranges_, plan_options_));
    WarnOf(plan);
    for (int subgraph = 0; subgraph < std::ssize(plan.subgraphs); ++subgraph) {
      Subgraph& graph = model_.subgraphs[subgraph];

      const bool fuses =
          options_.emit != Emit::kQdq && options_.stage == Stage::kFused;
      SubgraphPlan& steps = plan.subgraphs[subgraph];
      // Until it is fused, a call hands float values to its subgraph.
      if (!fuses && !IsEntryPoint(model_, subgraph)) {
        steps.inputs = steps.outputs = {};
      }
      InsertCasts(graph, steps);
      if (fuses) {
        FuseCasts(graph);
      } else {
        for (Operator& op : graph.operators) op.precision = Precision::kAsGiven;
      }
      if (options_.stage == Stage::kFused) {
        QCAST_RETURN_IF_ERROR(FoldConstantCasts(graph));
      }
      if (fuses) SimplifyCasts(graph);
    }
    return absl::OkStatus();
  }

  LoadedModel source_;
  const QuantizeOptions& options_;
  Quantized result_;
  Summary& summary_;
  Model model_;
  Calibration calibration_;
  PlanOptions plan_options_;
  std::vector<GraphRanges> ranges_;
};

}  // namespace

absl::StatusOr<Quantized> QuantizeModel(const std::string& path,
                                        const QuantizeOptions& options) {
  for (const std::string& pattern : options.keep_float) {
    if (const absl::Status status = CheckPattern(pattern); !status.ok()) {
      return UsageError(status.message());
    }
  }
  if (options.stage != Stage::kFused && options.emit != Emit::kMlir) {
    return UsageError("--stage goes only with --emit mlir");
  }
  QCAST_ASSIGN_OR_RETURN(LoadedModel source, ReadRunnableModel(path));
  return Job(std::move(source), options).Run();
}

}  // namespace qcast
