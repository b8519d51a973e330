// The main job.

#include <algorithm>

#include "calibrate/calibrator.h"
#include "calibrate/ranges_file.h"
#include "compare/labels.h"
#include "model/stored_range.h"
#include "pipeline/accuracy/seek.h"
#include "pipeline/check.h"
#include "pipeline/mode.h"
#include "pipeline/steps.h"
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
    summary_.may_use_float = !plan_options_.integer_only();
    summary_.may_use_int16 = plan_options_.target.Has(Form::kInt16);
    QCAST_RETURN_IF_ERROR(CheckLabels());
    if (options_.stage >= Stage::kCalibrated) {
      QCAST_RETURN_IF_ERROR(LoadRangesFiles());
      QCAST_RETURN_IF_ERROR(summary_.mode == Mode::kStatic ? Calibrate()
                                                           : TakeSamples());
      QCAST_RETURN_IF_ERROR(FindRanges());
    }
    if (options_.stage == Stage::kCalibrated) StoreRanges();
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
    if (options_.emit != Emit::kMlir) QCAST_RETURN_IF_ERROR(Check());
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

  // The other modes use data only for the weights, and to check the result.
  absl::Status TakeSamples() {
    if (options_.run.data.paths.empty()) return absl::OkStatus();
    const bool only_checks =
        options_.effort == Effort::kFast || summary_.mode == Mode::kFloat16;
    QCAST_ASSIGN_OR_RETURN(
        calibration_.reservoir,
        PickSamples(
            model_, options_.run,
            ReservoirCapacity(
                model_, only_checks
                            ? kCheckSamples
                            : CalibratorOptions().max_reservoir_samples)));
    return absl::OkStatus();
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
    draft_.ranges.resize(model_.subgraphs.size());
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
    RangeOptions& settings = draft_.range_options;
    settings = {.estimator = estimator(),
                .steps = static_cast<int>(storage.max() - storage.min())};
    for (const WildSample& wild : FindWildSamples(model_, calibration_)) {
      if (estimator() != Estimator::kMinMax) {
        settings.wild_samples.insert(wild.index);
      }
    }
    calibration_.reservoir.Remove(settings.wild_samples);
    for (int subgraph = 0; subgraph < std::ssize(draft_.ranges); ++subgraph) {
      draft_.ChooseRanges(subgraph);
    }
    return absl::OkStatus();
  }

  // For --stage calibrated to show.
  void StoreRanges() {
    for (size_t subgraph = 0; subgraph < draft_.ranges.size(); ++subgraph) {
      for (size_t id = 0; id < draft_.ranges[subgraph].size(); ++id) {
        Tensor& tensor = model_.subgraphs[subgraph].tensors[id];
        if (tensor.is_float() && !tensor.is_constant()) {
          SetStoredRange(tensor, draft_.ranges[subgraph][id].chosen);
        }
      }
    }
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
    QCAST_RETURN_IF_ERROR(
        SeekAccuracy(source_.model, options_, draft_, summary_));
    QCAST_ASSIGN_OR_RETURN(Planned planned, PlanDraft(draft_));
    WarnOf(planned.plan);
    const CastForm form = options_.stage != Stage::kFused ? CastForm::kInserted
                          : options_.emit == Emit::kQdq   ? CastForm::kFolded
                                                          : CastForm::kFused;
    QCAST_ASSIGN_OR_RETURN(model_, CarryOut(std::move(planned), form));
    return absl::OkStatus();
  }

  // Reads the labels, so that wrong ones stop the job before it does any work.
  absl::Status CheckLabels() const {
    if (options_.labels.empty()) return absl::OkStatus();
    QCAST_ASSIGN_OR_RETURN(const Dataset data,
                           Dataset::Open(model_, options_.run.data));
    return LoadLabels(options_.labels, data.SampleNames()).status();
  }

  absl::Status Check() {
    const ModelPair models = {source_.model, model_};
    if (!options_.run.data.paths.empty() &&
        (options_.report || !options_.labels.empty() ||
         options_.has_budget())) {
      return AddCheck(CompareOnData(models, {options_.run, options_.labels},
                                    options_.report),
                      summary_);
    }
    std::vector<Sample> samples = calibration_.reservoir.samples(kCheckSamples);
    if (samples.empty()) return absl::OkStatus();
    const int subgraph = std::ranges::min(samples, {}, &Sample::index).subgraph;
    std::erase_if(samples, [&](const Sample& sample) {
      return sample.subgraph != subgraph;
    });
    SampleList list(std::move(samples));
    return AddCheck(CompareOnSamples(models, subgraph, list, options_.run,
                                     {.with_layers = options_.report}),
                    summary_);
  }

  LoadedModel source_;
  const QuantizeOptions& options_;
  Quantized result_;
  Summary& summary_;
  Draft draft_;
  Model& model_ = draft_.model;
  Calibration& calibration_ = draft_.calibration;
  PlanOptions& plan_options_ = draft_.options;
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
  if (options.report && options.emit == Emit::kMlir) {
    return UsageError("--report does not go with --emit mlir");
  }
  if (options.max_drop && options.labels.empty()) {
    return UsageError(
        "--max-drop needs the samples' classes. Give them with --labels.");
  }
  if (!options.labels.empty() && options.run.data.paths.empty()) {
    return UsageError(
        "--labels needs the samples that they are of. Give them with --data.");
  }
  QCAST_ASSIGN_OR_RETURN(LoadedModel source, ReadRunnableModel(path));
  return Job(std::move(source), options).Run();
}

}  // namespace qcast
