#include "pipeline/calibration.h"

#include <algorithm>
#include <utility>

#include "calibrate/calibrator.h"
#include "calibrate/gpu/observe.h"
#include "calibrate/ranges_file.h"
#include "improve/split.h"
#include "pipeline/heads.h"
#include "pipeline/ports.h"
#include "pipeline/steps.h"

namespace qcast {
namespace {

// More than any data set has samples.
constexpr int64_t kDataSetStride = int64_t{1} << 40;

// Shards with the same total are of one data set. Whole runs are told apart by
// their extremes.
using DataSetKey = std::pair<int64_t, std::vector<std::pair<float, float>>>;

DataSetKey KeyOf(const Calibration& part) {
  DataSetKey key = {part.shards.empty() ? 0 : part.shards.begin()->first, {}};
  for (const auto& [name, statistics] : part.tensors) {
    if (part.is_whole_run())
      key.second.emplace_back(statistics.range().min, statistics.range().max);
  }
  return key;
}

// Up to `count` samples of each signature, spread over the data.
absl::StatusOr<Reservoir> PickSamples(const Model& model,
                                      const RunOptions& options, size_t count) {
  DataOptions few = options.data;
  QCAST_ASSIGN_OR_RETURN(Dataset data, Dataset::Open(model, few));
  count = ReservoirCapacity(
      model, count,
      std::ranges::none_of(data.sources(), [](const Source* source) {
        return IsCache(source->to.input.name);
      }));
  if (few.max_samples == 0) {
    few.max_samples =
        std::min(static_cast<int64_t>(count),
                 HasTexts(model, few) ? few.max_texts : INT64_MAX);
    QCAST_ASSIGN_OR_RETURN(data, Dataset::Open(model, few));
  }
  Reservoir reservoir(count);
  QCAST_RETURN_IF_ERROR(ForEachSample(
      data, {.threads = options.parallel.threads}, [&]() -> Worker {
        return [&](const Sample& sample) {
          return [&reservoir, sample] { reservoir.Add(sample); };
        };
      }));
  return reservoir;
}

absl::StatusOr<std::vector<NamedCalibration>> LoadRangesFiles(
    const CalibrationStep& step, const LoadedModel& source,
    const Model& model) {
  std::vector<NamedCalibration> parts;
  const std::string hash = step.ranges.empty() ? "" : source.Hash();
  for (const std::string& path : step.ranges) {
    QCAST_ASSIGN_OR_RETURN(Calibration part,
                           LoadRanges(path, hash, step.contents));
    QCAST_RETURN_IF_ERROR(At(CheckRangesFit(part, model), path));
    QCAST_REQUIRE(!part.is_whole_run() ||
                      std::ranges::none_of(
                          parts,
                          [&](const NamedCalibration& other) {
                            return other.calibration.is_whole_run() &&
                                   other.calibration.tensors == part.tensors;
                          }),
                  path, ": its samples are given twice. Give each file once.");
    parts.push_back({path, std::move(part)});
  }
  return parts;
}

// An edited name that matches nothing would otherwise change nothing, silently.
void WarnOfStrayRanges(const Candidate& candidate, Summary& summary) {
  std::set<TensorKey> known;
  for (int subgraph = 0; subgraph < std::ssize(candidate.model.subgraphs);
       ++subgraph) {
    for (TensorKey& key : TensorKeys(candidate.model, subgraph)) {
      known.insert(std::move(key));
    }
  }
  for (const auto& [key, statistics] : candidate.calibration.tensors) {
    if (!statistics.pinned || known.contains(key)) continue;
    summary.warnings.push_back(
        absl::StrCat("the ranges file lists '", key.name,
                     "', which the model does not have."));
  }
}

// Says why some tensors may have no range, or a plainer one than was asked for.
void NoteGaps(const Program& program, Estimator estimator, Candidate& candidate,
              Summary& summary) {
  summary.samples = candidate.calibration.samples;
  if (summary.samples > 0) {
    summary.warnings = CalibrationWarnings(program, candidate.calibration);
  }
  for (int subgraph = 0; subgraph < std::ssize(candidate.model.subgraphs);
       ++subgraph) {
    const bool is_blocked = !program.schedule(subgraph).obstacle.ok();
    candidate.options.gaps.emplace_back(
        summary.samples == 0 ? "it has no range, and there is no --data"
        : is_blocked         ? kUnmeasurable
                             : "");
  }
  const bool lacks_histograms =
      std::ranges::any_of(candidate.calibration.tensors, [](const auto& entry) {
        return entry.second.histogram.empty() && !entry.second.pinned;
      });
  if (lacks_histograms && estimator != Estimator::kMinMax &&
      estimator != Estimator::kAuto) {
    summary.warnings.emplace_back(
        "the ranges were made with --effort fast and have no histograms, so "
        "--estimator falls back to minmax.");
  }
}

}  // namespace

absl::StatusOr<Calibration> CalibrateGraph(const Program& program,
                                           const RunOptions& options,
                                           Effort effort,
                                           bool with_histograms) {
  QCAST_ASSIGN_OR_RETURN(Dataset data,
                         Dataset::Open(program.model(), options.data));
  CalibratorOptions settings = {.with_histograms = with_histograms,
                                .with_channels = effort != Effort::kFast,
                                .state = options.data.state,
                                .parallel = options.parallel};
  if (effort == Effort::kFast) {
    settings.max_reservoir_samples = kMostTestSamples;
  }
  std::optional<Calibration> calibration;
  if (options.gpu != nullptr && !data.has_texts()) {
    QCAST_ASSIGN_OR_RETURN(
        calibration,
        gpu::TryToObserve(*options.gpu, program,
                          gpu::OpenerOf(program.model(), options.data),
                          settings));
  }
  if (!calibration) {
    QCAST_ASSIGN_OR_RETURN(calibration, Observe(program, data, settings));
  }
  calibration->shards[data.chosen_size()] = {options.data.shard};
  calibration->scalings = data.Scalings();
  const std::vector<Feedback>& feedback = options.data.state.feedback;
  calibration->feedback = {feedback.begin(), feedback.end()};
  return *std::move(calibration);
}

std::vector<std::string> CalibrationWarnings(const Program& program,
                                             const Calibration& calibration) {
  std::vector<std::string> warnings;
  for (const EntryPoint& entry : EntryPoints(program.model())) {
    const absl::Status& obstacle = program.schedule(entry.subgraph).obstacle;
    if (!obstacle.ok()) {
      warnings.push_back(absl::StrCat(
          obstacle.message(), ". What depends on it is not calibrated."));
    }
  }
  for (const WildSample& wild : FindWildSamples(program.model(), calibration)) {
    warnings.push_back(absl::StrCat(
        "sample ", wild.index % kDataSetStride, " is wild: input '", wild.input,
        "' reaches ", wild.magnitude, ", and the others ", wild.usual_magnitude,
        ". It sets no range unless you give --estimator minmax; check that it "
        "is real."));
  }
  return warnings;
}

absl::StatusOr<Calibration> MergeCalibrations(
    std::vector<NamedCalibration> parts) {
  std::vector<DataSetKey> sets;
  sets.reserve(parts.size());
  for (const NamedCalibration& part : parts)
    sets.push_back(KeyOf(part.calibration));
  std::ranges::sort(sets);
  const auto data = std::ranges::find(parts, true, &NamedCalibration::is_data);
  if (data != parts.end()) sets.insert(sets.begin(), KeyOf(data->calibration));
  Calibration whole;
  for (auto& [name, part, is_data] : parts) {
    const int64_t set = std::ranges::find(sets, KeyOf(part)) - sets.begin();
    if (set > 0) part.Renumber(set * kDataSetStride);
    QCAST_RETURN_IF_ERROR(At(whole.Merge(std::exchange(part, {})), name));
  }
  QCAST_RETURN_IF_ERROR(whole.CheckWhole());
  return whole;
}

absl::Status CalibrateCandidate(const CalibrationStep& step,
                                const LoadedModel& source, Candidate& candidate,
                                Summary& summary) {
  const Model& model = candidate.model;
  Calibration& calibration = candidate.calibration;
  const bool is_fast = step.effort == Effort::kFast;
  const bool is_static = candidate.options.mode == Mode::kStatic;
  const bool has_data = !step.run.data.paths.empty();
  const Estimator estimator = is_fast && step.estimator == Estimator::kAuto
                                  ? Estimator::kMinMax
                                  : step.estimator;
  candidate.ranges.resize(model.subgraphs.size());
  QCAST_ASSIGN_OR_RETURN(std::vector<NamedCalibration> parts,
                         LoadRangesFiles(step, source, model));
  if (!is_static) {
    QCAST_ASSIGN_OR_RETURN(calibration, MergeCalibrations(std::move(parts)));
    if (has_data) {
      const bool only_tests =
          is_fast || candidate.options.mode == Mode::kFloat16;
      QCAST_ASSIGN_OR_RETURN(
          calibration.reservoir,
          PickSamples(model, step.run,
                      only_tests ? kMostTestSamples
                                 : CalibratorOptions().max_reservoir_samples));
    }
    return CheckSamplesDiffer(calibration);
  }
  const Program program = MakeProgram(model, step.run);
  if (!step.own_texts.empty() || HasTexts(model, step.run.data)) {
    // CalibrateOnTexts measures the ranges that count. The first text shows
    // enough to plan with.
    Reservoir texts(CalibratorOptions().max_reservoir_samples);
    for (const Sample& text : step.own_texts) texts.Add(text);
    if (has_data) {
      QCAST_ASSIGN_OR_RETURN(texts,
                             PickSamples(model, step.run, texts.capacity()));
    }
    SampleList first({LongestText(texts.samples())});
    QCAST_ASSIGN_OR_RETURN(
        Calibration own,
        Observe(program, first,
                {.with_histograms = estimator != Estimator::kMinMax}));
    own.reservoir = texts;
    own.samples = std::ssize(texts.samples());
    parts.push_back({"--data", std::move(own), true});
  } else if (has_data) {
    QCAST_ASSIGN_OR_RETURN(Calibration own,
                           CalibrateGraph(program, step.run, step.effort,
                                          estimator != Estimator::kMinMax));
    parts.push_back({"--data", std::move(own), true});
  }
  QCAST_ASSIGN_OR_RETURN(calibration, MergeCalibrations(std::move(parts)));
  QCAST_RETURN_IF_ERROR(CheckSamplesDiffer(calibration));
  NoteGaps(program, estimator, candidate, summary);
  WarnOfStrayRanges(candidate, summary);
  summary.input_ranges = SeenInputRanges(candidate);
  QCAST_RETURN_IF_ERROR(SettlePorts(step.run.data, step.input_ranges, candidate,
                                    summary.warnings));
  QCAST_RETURN_IF_ERROR(
      SettleHeads(step.output_ranges, candidate, summary.warnings));
  const StorageType& storage = candidate.options.activations;
  RangeOptions& ranges = candidate.range_options;
  ranges = {.estimator = estimator,
            .steps = static_cast<int>(storage.max() - storage.min())};
  for (const WildSample& wild : FindWildSamples(model, calibration)) {
    if (step.estimator != Estimator::kMinMax)
      ranges.ignored_samples.insert(wild.index);
  }
  calibration.reservoir.Remove(ranges.ignored_samples);
  for (int subgraph = 0; subgraph < std::ssize(candidate.ranges); ++subgraph)
    candidate.ChooseRanges(subgraph);
  return absl::OkStatus();
}

}  // namespace qcast
