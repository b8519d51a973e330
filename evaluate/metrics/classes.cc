// Top-1 and top-5, and agreement with the float model, from the first output.

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "evaluate/metric.h"
#include "ir/op_description.h"

namespace qcast {
namespace {

constexpr int kTopFew = 5;

// What a first output of one value is. Without labels, a logit may be any
// number.
enum class LoneValue { kLogit, kProbability, kClass };

// Scores come from a softmax or an index of the largest. So do those of a
// sigmoid and the logits of a lone output, unless they are a mask or a copy of
// an input.
bool EndsInScores(const Subgraph& graph) {
  const Uses uses(graph);
  const int64_t size = graph.tensors[graph.outputs[0]].num_elements();
  const bool is_like_input = std::ranges::any_of(
      graph.inputs,
      [&](TensorId id) { return graph.tensors[id].num_elements() == size; });
  for (TensorId id = graph.outputs[0]; uses.producer(id) != Uses::kNone;) {
    const Operator& op = graph.operators[uses.producer(id)];
    const OpDescription* description = FindDescription(op.code);
    if (description == nullptr) return false;
    if (description->ranks_input) return true;
    if (op.code == OpCode::LOGISTIC) return !is_like_input;
    if (description->has_weights())
      return !is_like_input && graph.outputs.size() == 1;
    std::vector<TensorId> data = InputsWithRole(op, Role::kData);
    std::erase_if(data,
                  [&](TensorId i) { return graph.tensors[i].is_constant(); });
    if (data.size() != 1) return false;
    id = data[0];
  }
  return false;
}

LoneValue KindOfFirstOutput(const Subgraph& graph) {
  using enum LoneValue;
  const Tensor& output = graph.tensors[graph.outputs[0]];
  if (HoldsIds(output)) return kClass;
  const Operator* op = Maker(graph, Uses(graph), graph.outputs[0]);
  return op != nullptr && op->code == OpCode::LOGISTIC ? kProbability : kLogit;
}

class ClassMetric final : public Metric {
 public:
  explicit ClassMetric(const MetricContext& context)
      : lone_value_(KindOfFirstOutput(context.graph())),
        ends_in_scores_(EndsInScores(context.graph())),
        labels_(context.labels) {}

  absl::StatusOr<Commit> Add(const Results& results) override {
    QCAST_RETURN_IF_ERROR(CheckLabel(results.sample, results.expected[0]));
    return [this, &results] {
      Merge(results.sample, results.expected[0], results.actual[0]);
    };
  }

  absl::Status Report(Comparison& comparison) const override {
    if (samples_ == 0) return absl::OkStatus();
    comparison.has_classes = names_class_ || has_labels();
    comparison.is_classifier =
        comparison.has_classes && !comparison.language && ends_in_scores_;
    comparison.top1_agreement = Share::Of(agreed_, samples_).value;
    if (comparison.has_classes) comparison.changes = changes_;
    if (!has_labels()) return absl::OkStatus();
    const auto score = [&](int64_t Hits::* kind) {
      return Comparison::Score{Share::Of(of_float_.*kind, samples_),
                               Share::Of(of_quantized_.*kind, samples_)};
    };
    const int64_t gained = lost_ + of_quantized_.top1 - of_float_.top1;
    comparison.accuracy = {
        .top1 = score(&Hits::top1),
        .top1_drop = Share::OfChange(lost_, gained, samples_),
        .classes = std::max<int64_t>(classes_, 2),
        .changed = lost_ + gained};
    if (classes_ > kTopFew) comparison.accuracy->top5 = score(&Hits::top5);
    if (comparison.accuracy->is_near_chance()) {
      comparison.warnings.emplace_back(
          "the float model is right hardly more often than by chance. Check "
          "the labels' order and numbers, and --mean and --std.");
    }
    const Share& given = comparison.accuracy->top1.of_float;
    const Share shifted =
        Share::Of(std::max(one_higher_, one_lower_), samples_);
    // Mere guesses at a few classes are one off, too, more often than right.
    QCAST_REQUIRE(
        shifted.low <=
            std::max(given.high,
                     2.0 / static_cast<double>(std::max<int64_t>(classes_, 3))),
        absl::StrFormat(
            "the labels are off by one: the float model is right on "
            "%.1f%% of the samples, and would be on %.1f%%. ",
            100 * given.value, 100 * shifted.value),
        one_higher_ > one_lower_
            ? "Its class 0 is probably the background. Add 1 to each label."
            : "The labels probably count a background class, which it lacks. "
              "Take 1 from each.");
    return absl::OkStatus();
  }

 private:
  struct Hits {
    int64_t top1 = 0;
    int64_t top5 = 0;
  };

  struct Answer {
    int64_t top = 0;
    int64_t label_rank = 0;
  };

  bool has_labels() const { return !labels_.classes.empty(); }

  absl::Status CheckLabel(const Sample& sample, const Tensor& output) const {
    const bool is_lone = output.num_elements() == 1;
    if (!has_labels() || (is_lone && lone_value_ == LoneValue::kClass)) {
      return absl::OkStatus();
    }
    QCAST_REQUIRE(
        output.rank() < 2 || output.shape[0] == 1,
        "--labels needs a batch of one, and the first output has the shape ",
        ToString(output.shape), ". Convert the model with that batch.");
    const int64_t label = labels_.classes[sample.index];
    const int64_t classes = is_lone ? 2 : output.num_elements();
    QCAST_REQUIRE(
        labels_.names == 0 || labels_.names == classes, "the labels name ",
        labels_.names, " classes, and the first output has ", classes,
        labels_.names + 1 == classes
            ? ". If its class 0 is the background, give the classes' "
              "numbers, from 1."
            : ". Check their spelling, or give the classes' numbers.");
    QCAST_REQUIRE(label >= 0 && label < classes, "its label is ", label,
                  ", and the first output has ", classes,
                  " classes. Number the classes from 0.");
    return absl::OkStatus();
  }

  Answer Read(const Tensor& output, int64_t label) const {
    const std::span<const float> scores = output.values<float>();
    if (!has_labels() &&
        (scores.size() != 1 || lone_value_ == LoneValue::kLogit)) {
      return {TopClass(scores)};
    }
    if (scores.size() > 1)
      return {TopClass(scores), RankOfClass(scores, label)};
    const float threshold = lone_value_ == LoneValue::kLogit ? 0 : 0.5F;
    const int64_t top = lone_value_ == LoneValue::kClass
                            ? std::llround(scores[0])
                            : static_cast<int64_t>(scores[0] > threshold);
    return {top, top == label ? 0 : 1};
  }

  void Merge(const Sample& sample, const Tensor& expected,
             const Tensor& actual) {
    const std::optional<int64_t> label =
        has_labels() ? std::optional(labels_.classes[sample.index])
                     : std::nullopt;
    const Answer wanted = Read(expected, label.value_or(0));
    const Answer got = Read(actual, label.value_or(0));
    ++samples_;
    classes_ = expected.num_elements();
    names_class_ =
        names_class_ &&
        (classes_ == 1 ? lone_value_ != LoneValue::kLogit
                       : classes_ > 1 && expected.shape.back() == classes_);
    if (wanted.top == got.top) {
      ++agreed_;
    } else if (names_class_ || label) {
      changes_.push_back(
          {sample.index, sample.name, wanted.top, got.top, label});
    }
    for (const auto& [rank, hits] : {std::pair(wanted.label_rank, &of_float_),
                                     {got.label_rank, &of_quantized_}}) {
      hits->top1 += rank == 0 ? 1 : 0;
      hits->top5 += rank < kTopFew ? 1 : 0;
    }
    if (wanted.label_rank == 0 && got.label_rank > 0) ++lost_;
    if (label && wanted.top == *label + 1) ++one_higher_;
    if (label && wanted.top == *label - 1) ++one_lower_;
  }

  LoneValue lone_value_;
  bool ends_in_scores_;
  const Labels& labels_;
  int64_t samples_ = 0;
  int64_t classes_ = 0;
  bool names_class_ = true;
  int64_t agreed_ = 0;
  Hits of_float_;
  Hits of_quantized_;
  int64_t lost_ = 0;
  // How often the float model names the class after the label, or before it.
  int64_t one_higher_ = 0;
  int64_t one_lower_ = 0;
  std::vector<Comparison::Change> changes_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Metric>> MakeClassMetric(
    const MetricContext& context) {
  if (context.entry.outputs.empty()) return nullptr;
  return std::make_unique<ClassMetric>(context);
}

}  // namespace qcast
