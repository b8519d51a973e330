#include "evaluate/metrics/task.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "data/transcripts.h"
#include "evaluate/acceptance.h"
#include "evaluate/metrics/canvas.h"

namespace qcast {
namespace {

using enum MetricKind;

// The jackknife leaves out a group of samples at a time, as each figure takes a
// pass over all of them.
constexpr int64_t kGroups = 64;
constexpr size_t kShown = 6;

struct Task {
  MetricKind kind;
  const char* name;
  const char* title;
  ScorerMaker* make;
  int sign;       // -1 for an error, of which less is better.
  double chance;  // A float model that is worse does not fit its labels.
};

constexpr Task kTasks[] = {
    {kTop1, "top-1"},  // ClassMetric measures it.
    {kMap, "map", "mAP", MakeBoxScorer, 1, 0.02},
    {kMiou, "miou", "mIoU", MakeMaskScorer, 1, 0.05},
    {kKeypoints, "keypoints", "keypoint distance", MakeKeypointScorer, -1, 0.2},
    {kCosine, "cosine", "cosine similarity", MakeCosineScorer, 1, 0.1},
    {kWer, "wer", "word error rate", MakeWordScorer, -1, 0.9}};

const Task& TaskOf(MetricKind kind) {
  return *std::ranges::find(kTasks, kind, &Task::kind);
}

MetricKind MetricOfLabels(const Subgraph& graph, const std::string& path,
                          const std::vector<std::string>& samples,
                          const NamedArrays& arrays) {
  const LabelForm form = FormOf(path, samples, arrays);
  if (form == LabelForm::kClasses) return kTop1;
  if (IsDetector(graph)) return kMap;
  if (IsSegmenter(graph)) return kMiou;
  if (form == LabelForm::kCoco) return kMap;
  // A folder of classes may hold other files too.
  const bool has_only_rows = std::ranges::all_of(
      graph.outputs, [&](TensorId id) { return graph.tensors[id].rank() < 3; });
  if (form == LabelForm::kArray || has_only_rows ||
      LoadLabels(path, samples).ok())
    return kTop1;
  return form == LabelForm::kYolo ? kMap : kMiou;
}

absl::StatusOr<Annotations> LoadAnnotations(
    MetricKind kind, const std::string& path,
    const std::vector<std::string>& samples, const NamedArrays& arrays) {
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(path, ignored);
  if (kind == kWer) return LoadTranscripts(path, samples);
  if (kind == kMiou && is_folder) return FindMasks(path, samples);
  const bool has_objects =
      is_folder || FormOf(path, samples, arrays) == LabelForm::kCoco;
  return kind == kMap || (kind != kCosine && has_objects)
             ? LoadObjects(path, samples)
             : LoadRows(path, samples, arrays);
}

class TaskMetric final : public Metric {
 public:
  TaskMetric(const Task& task, std::unique_ptr<Scorer> scorer,
             const MetricContext& context)
      : task_(task),
        scorer_(std::move(scorer)),
        labels_(context.labels.annotations),
        is_guess_(!NamedMetric(*context.metric)) {
    const absl::StatusOr<Canvas> canvas = Canvas::Of(context);
    if (context.with_pictures && canvas.ok()) canvas_ = *canvas;
  }

  absl::StatusOr<Commit> Add(const Results& results) override {
    absl::StatusOr<Scorer::Scored> scored =
        scorer_->Add(results, LabelOf(results));
    // What nobody asked for stops no job.
    if (!scored.ok() && is_guess_) return [this] { is_misfit_ = true; };
    QCAST_RETURN_IF_ERROR(scored.status());
    return [this, &results, scored = *std::move(scored)] {
      scored.merge();
      ++samples_;
      if (!(scored.difference > 0)) return;
      worst_.emplace(scored.difference, results);
      if (worst_.size() > kShown) worst_.erase(std::prev(worst_.end()));
    };
  }

  absl::Status Report(Comparison& comparison) const override {
    if (is_misfit_ || samples_ == 0) return absl::OkStatus();
    TaskScore score = {.kind = task_.kind,
                       .title = task_.title,
                       .has_labels = labels_ != nullptr};
    QCAST_RETURN_IF_ERROR(scorer_->Conclude(score));
    const Both<double> values = scorer_->Values([](int64_t) { return true; });
    if (!std::isfinite(values[0] + values[1])) {
      if (!is_guess_)
        comparison.warnings.push_back(
            absl::StrCat(task_.title, " is not measured: ",
                         labels_ ? "the labels hold" : "the float model finds",
                         " nothing in these samples."));
      return absl::OkStatus();
    }
    score.of_float = values[0];
    score.of_quantized = values[1];
    AddDrop(score);
    if (labels_) CheckLabels(score, comparison.warnings);
    for (const auto& [difference, results] : worst_) {
      TaskScore::Example& example = score.worst.emplace_back() = {
          results.sample.index, results.sample.name, difference};
      if (canvas_)
        QCAST_RETURN_IF_ERROR(canvas_->Draw(results.sample, example));
      QCAST_RETURN_IF_ERROR(scorer_->Show(results, LabelOf(results), example));
    }
    comparison.task = std::move(score);
    return absl::OkStatus();
  }

 private:
  const Annotation* LabelOf(const Results& results) const {
    return labels_ ? &labels_->samples[results.sample.index] : nullptr;
  }

  void AddDrop(TaskScore& score) const {
    const int64_t groups = std::min(samples_, kGroups);
    const auto [drop, error] = Jackknife(groups, [&](int64_t left_out) {
      const auto [before, after] = scorer_->Values(
          [&](int64_t place) { return place % groups != left_out; });
      return task_.sign * (before - after) + 0.0;  // Never minus zero.
    });
    // One group that holds all there is to score shows nothing of others.
    const double known = groups > 1 && std::isfinite(error) ? error : 1;
    const auto n = static_cast<double>(groups);
    const double margin = std::min(StudentQuantile(1.96, n) * known, 1.0);
    score.drop = {drop, drop - margin, drop + margin};
    score.most_drop = drop + ErrorsToPredict(n) * known;
  }

  void CheckLabels(TaskScore& score, std::vector<std::string>& warnings) const {
    score.class_names = labels_->categories;
    score.is_near_chance = task_.sign * (score.of_float - task_.chance) < 0;
    if (score.is_near_chance) {
      warnings.push_back(absl::StrFormat(
          "the float model's %s is %.1f%%, so it does not fit the labels. "
          "Check them, and --mean and --std.",
          task_.title, 100 * score.of_float));
    }
    // Data sets have up to a tenth of pictures without objects.
    if (5 * labels_->unlisted > std::ssize(labels_->samples)) {
      warnings.push_back(
          absl::StrCat(labels_->unlisted, " of the ", labels_->samples.size(),
                       " pictures have no label file, and so count as empty."));
    }
  }

  const Task& task_;
  std::unique_ptr<Scorer> scorer_;
  std::shared_ptr<const Annotations> labels_;
  std::optional<Canvas> canvas_;
  bool is_guess_;
  bool is_misfit_ = false;
  int64_t samples_ = 0;
  std::multimap<double, Results, std::greater<>> worst_;
};

}  // namespace

const char* ToString(MetricKind kind) { return TaskOf(kind).name; }

Both<double> MeanScorer::Values(const Counts& counts) const {
  Sums total;
  for (int64_t i = 0; i < std::ssize(sums_); ++i) {
    if (!counts(i)) continue;
    total.values[0] += sums_[i].values[0];
    total.values[1] += sums_[i].values[1];
    total.weight += sums_[i].weight;
  }
  return {total.values[0] / total.weight, total.values[1] / total.weight};
}

std::optional<MetricKind> NamedMetric(const MetricOptions& metric) {
  if (metric.kind) return metric.kind;
  if (!metric.vocabulary.empty()) return kWer;
  if (!metric.anchors.empty()) return kMap;
  return std::nullopt;
}

std::optional<MetricKind> MetricWithoutLabels(const Subgraph& graph,
                                              const MetricOptions& metric) {
  if (NamedMetric(metric)) return NamedMetric(metric);
  if (IsDetector(graph)) return kMap;
  if (IsSegmenter(graph)) return kMiou;
  return std::nullopt;
}

absl::StatusOr<Labels> LoadLabelsFor(const Subgraph& graph,
                                     const std::string& path,
                                     const std::vector<std::string>& samples,
                                     const NamedArrays& arrays,
                                     MetricOptions& metric) {
  metric.kind = NamedMetric(metric);
  if (!metric.kind) metric.kind = MetricOfLabels(graph, path, samples, arrays);
  if (metric.kind == kTop1) return LoadLabels(path, samples, arrays);
  QCAST_ASSIGN_OR_RETURN(Annotations labels,
                         LoadAnnotations(*metric.kind, path, samples, arrays));
  return Labels{.annotations =
                    std::make_shared<const Annotations>(std::move(labels))};
}

std::string ShapesOf(const std::vector<Tensor>& outputs) {
  return absl::StrJoin(outputs, " and ",
                       [](std::string* out, const Tensor& output) {
                         *out += ToString(output.shape);
                       });
}

absl::StatusOr<std::unique_ptr<Metric>> MakeTaskMetric(
    const MetricContext& context) {
  if (!context.metric) return nullptr;
  const MetricOptions& metric = *context.metric;
  const MetricKind kind =
      MetricWithoutLabels(context.graph(), metric).value_or(kTop1);
  if (!metric.vocabulary.empty() && kind != kWer)
    return UsageError("--vocabulary goes only with --metric wer");
  if (!metric.anchors.empty() && kind != kMap)
    return UsageError("--anchors goes only with --metric map");
  if (kind == kTop1) return nullptr;
  QCAST_ASSIGN_OR_RETURN(std::unique_ptr<Scorer> scorer,
                         TaskOf(kind).make(context));
  return std::make_unique<TaskMetric>(TaskOf(kind), std::move(scorer), context);
}

}  // namespace qcast
