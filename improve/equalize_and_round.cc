// Wide operators, equalization, clipped ranges, GPTQ and bias correction. It
// starts from all of them at once, because some pay only together, and then
// changes one thing at a time.

#include <algorithm>

#include "base/interrupt.h"
#include "evaluate/acceptance.h"
#include "evaluate/floor.h"
#include "improve/algorithm.h"
#include "improve/equalize/gate_choice.h"
#include "improve/equalize/transform.h"
#include "improve/gptq/whole_graph.h"
#include "improve/mean_errors.h"
#include "improve/precision/levels.h"
#include "improve/precision/ram_budget.h"
#include "improve/probes.h"
#include "targets/obstacles.h"
#include "targets/timing.h"

namespace qcast {
namespace {

constexpr WorkLimit kToFit = {4e11, 24};
// For a variant's mean errors, histograms and first figures, and for the mean
// errors and histograms of the one that wins.
constexpr WorkLimit kToTry = {1e9, 8};
constexpr WorkLimit kToFinish = {3e9, 16};
constexpr WorkLimit kToSense = {1e10, 8};
constexpr size_t kMostSensed = 64;
// Before a precision search, what RELU6 newly clips counts so many times.
constexpr float kCautiousEmphasis = 100;
// Of gates' time, where accuracy comes first. It still leaves out idle ones.
constexpr double kLowPrice = 1.0 / 32;
// With this share of the weights rounded layer by layer, there is no more to
// gain.
constexpr double kSettledShare = 0.9;

struct Techniques {
  bool operator==(const Techniques&) const = default;

  TransformOptions transform;
  GptqOptions round;
  bool clips = true;
};

struct Variant {
  Techniques techniques;
  Transformed transformed;
  // On the samples that choose, or the first of them. Nothing if the variant is
  // of no use.
  std::optional<Comparison> figures;
  double time = 1;
};

bool IsSettled(const Candidate& candidate, int subgraph) {
  const auto layers = FindLayers(candidate.model, subgraph);
  double rounded = 0;
  double all = 0;
  for (size_t index = 0; index < layers.size(); ++index) {
    if (!layers[index]) continue;
    const auto size =
        static_cast<double>(layers[index]->outputs * layers[index]->columns());
    all += size;
    if (candidate.rounded.contains(
            {subgraph,
             candidate.model.subgraphs[subgraph].operators[index].outputs[0]}))
      rounded += size;
  }
  return !candidate.rounded.empty() &&
         candidate.options.mode != Mode::kStatic &&
         rounded >= kSettledShare * all;
}

// For one entry point.
class Tuner {
 public:
  Tuner(const ImproveContext& context, const Split& split,
        const Candidate& candidate, const Probes& probes)
      : context_(context),
        split_(split),
        subgraph_(split.subgraph),
        threads_(context.run.parallel.threads),
        probes_(probes),
        base_(candidate),
        fit_(Affordable(candidate.model, split.fit, kToFit)),
        observed_(Affordable(candidate.model, fit_, kToTry)),
        first_(Affordable(candidate.model, split.choose, kToTry)),
        evaluator_(probes.MakeEvaluator(candidate.model, context.run)) {
    evaluator_.KeepReferenceResults();
    // The reservoir's samples then stand in for the stream, in its order.
    if (keeps_state()) {
      std::ranges::sort(fit_, {}, &Sample::index);
      first_ = split.choose;
    }
    base_.range_options.ignored_samples.merge(split.HeldOut());
    base_.ChooseRanges(subgraph_);
    // An all-integer model is for hardware on which int16 is no disaster. So
    // the steps pay for it by its work, and not by a delegate's lack of it.
    if (base_.options.integer_only()) base_.options.target.times.clear();
  }

  absl::Status Run(Candidate& candidate, AccuracyLog& log) {
    Variant plain = {.transformed = {base_}};
    // Several outputs are weighed by their sizes, which few samples hardly
    // show.
    QCAST_RETURN_IF_ERROR(
        Evaluate(plain, probes_.ids().size() > 1 ? split_.choose : first_));
    QCAST_RETURN_IF_ERROR(Measure(*plain.figures));
    const std::vector<PrecisionOption> fragile =
        is_int8() && base_.options.recipe == nullptr
            ? FragileOperators(base_, subgraph_, plan_)
            : std::vector<PrecisionOption>();
    Techniques all = Everything(Allocation{fragile}.overrides());
    std::optional<GateChoice> gates;
    if (all.transform.adds_scalers && is_int8() && !HasPerTensorWeights()) {
      gates.emplace(Context(), all.transform, plain.time);
      all.transform.gates = gates->At(context_.effort == Effort::kMax ||
                                              base_.options.integer_only()
                                          ? kLowPrice
                                          : 1);
    }
    QCAST_ASSIGN_OR_RETURN(best_, Complete(Start(all)));
    if (!fragile.empty()) QCAST_RETURN_IF_ERROR(ChooseWideOperators(fragile));
    if (context_.budget_db) QCAST_RETURN_IF_ERROR(EvaluateOnAll(best_));
    is_cautious_ =
        context_.budget_db && best_.figures &&
        best_.figures->worst_sqnr_db() < *context_.budget_db + kAboveFloorDb;
    if (is_cautious_ && MayTransform()) {
      all = best_.techniques;
      all.transform.noise.cap_emphasis = kCautiousEmphasis;
      if (gates) all.transform.gates = gates->At(kLowPrice);
      QCAST_ASSIGN_OR_RETURN(best_, Complete(Start(all)));
    }
    if (gates) QCAST_RETURN_IF_ERROR(ChooseGates(*gates));
    if (MayTransform()) QCAST_RETURN_IF_ERROR(ChooseEqualization());
    QCAST_RETURN_IF_ERROR(ChooseRounding());
    QCAST_ASSIGN_OR_RETURN(const bool is_kept, Withstands(plain));
    for (AccuracyLog::Step& step : steps_)
      step.is_kept = step.is_kept && is_kept;
    if (!steps_.empty() || probes_.detects())
      steps_.push_back(
          {"all together",
           is_kept ? GainDb(*best_.figures, *plain.figures).value : 0,
           is_kept});
    std::ranges::copy(steps_, std::back_inserter(log.steps));
    if (is_kept) QCAST_RETURN_IF_ERROR(TakeInAllSamples(candidate));
    candidate.NoteUsed(fit_);
    candidate.NoteUsed(split_.choose);
    return absl::OkStatus();
  }

 private:
  using Change = std::function<void(Techniques&)>;

  bool is_int8() const {
    return base_.options.mode == Mode::kStatic &&
           base_.options.activations.bits() == 8;
  }

  bool keeps_state() const { return context_.run.data.state.keep; }

  TransformContext Context() const {
    return {base_, subgraph_, plan_, sizes_, sensitivities_, probes_.ids()};
  }

  bool HasPerTensorWeights() const {
    const auto layers = FindLayers(base_.model, subgraph_);
    for (size_t index = 0; index < layers.size(); ++index) {
      if (!layers[index] || layers[index]->outputs == 1) continue;
      const auto& type = plan_.operators[index].inputs[layers[index]->weights];
      if (type && type->axis()) return false;
    }
    return true;
  }

  bool MayTransform() const { return is_int8() || HasPerTensorWeights(); }

  absl::Status Measure(const Comparison& plain) {
    QCAST_ASSIGN_OR_RETURN(Planned planned, PlanCandidate(base_));
    plan_ = std::move(planned.plan.subgraphs[subgraph_]);
    const Program program(base_.model, Device::kCpu);
    ChannelMeter channels(base_.model, subgraph_);
    PeaksTaker take_peaks;
    if (MayTransform())
      take_peaks = [&](const SamplePeaks& peaks) { channels.Add(peaks); };
    QCAST_ASSIGN_OR_RETURN(
        moments_, MeasureAllMoments(program, fit_, context_.run, take_peaks));
    if (!MayTransform()) return absl::OkStatus();
    std::vector<Sample> sensed = Affordable(base_.model, fit_, kToSense);
    sensed.resize(std::min<size_t>(sensed.size(), kMostSensed));
    QCAST_ASSIGN_OR_RETURN(sensitivities_,
                           probes_.Sense(base_.model, sensed, plain,
                                         channels.MeanPeaks(), threads_));
    sizes_ = channels.sizes(sensitivities_);
    return absl::OkStatus();
  }

  Techniques Everything(const Overrides& wide) const {
    const Target& target = base_.options.target;
    // An object shows as rare peaks, whose loss a mean error hardly notices.
    Techniques all = {.round = {.searches_scales = !target.scales.power_of_two},
                      .clips = !probes_.detects()};
    if (!MayTransform()) return all;
    const bool per_tensor = HasPerTensorWeights();
    all.transform.noise = {.weight_bits = base_.options.weights.bits,
                           .per_tensor = per_tensor};
    // A recipe decides each operator's types, and knows of no added ones.
    if (base_.options.recipe != nullptr) return all;
    all.transform.adds_scalers = true;
    if (is_int8()) all.transform.wide = wide;
    return all;
  }

  absl::Status Round(Transformed& transformed,
                     const GptqOptions& options) const {
    transformed.candidate.rounded = base_.rounded;
    if (!options.feeds_errors_back && !options.corrects_bias)
      return absl::OkStatus();
    return RoundAllLayers(moments_, subgraph_, transformed.factors, options,
                          transformed.candidate);
  }

  absl::Status Shift(Candidate& candidate, bool corrects_bias) const {
    candidate.shifts = base_.shifts;
    candidate.shift_samples.erase(subgraph_);
    if (corrects_bias && is_int8() && !keeps_state())
      candidate.shift_samples[subgraph_] = observed_;
    return CorrectMeanErrors(candidate, subgraph_);
  }

  // A variant is of no use if the target would run fewer of its operators.
  absl::Status Evaluate(Variant& variant, std::vector<Sample> samples) {
    QCAST_ASSIGN_OR_RETURN(Model model,
                           probes_.Build(variant.transformed.candidate));
    const Subgraph& graph = model.subgraphs[subgraph_];
    const int64_t obstacles =
        (FitsRam(model, base_.options) ? 0 : 1) +
        std::ranges::count_if(graph.operators, [&](const Operator& op) {
          return FindObstacle(model, graph, op, base_.options.target)
              .has_value();
        });
    variant.time = ModelTime(model, subgraph_, base_.options.target);
    if (!plain_obstacles_) plain_obstacles_ = obstacles;
    if (obstacles > *plain_obstacles_) return absl::OkStatus();
    // The others only build the state up.
    if (keeps_state())
      samples.insert(samples.begin(), fit_.begin(), fit_.end());
    const auto counts = [&](int64_t index) {
      return std::ranges::count(split_.choose, index, &Sample::index) > 0;
    };
    QCAST_ASSIGN_OR_RETURN(
        variant.figures,
        evaluator_.OnSamples(std::move(model), std::move(samples),
                             {.counts = counts, .keeps_state = keeps_state()}));
    return absl::OkStatus();
  }

  absl::Status EvaluateOnAll(Variant& variant) {
    if (!variant.figures || first_.size() == split_.choose.size() ||
        variant.figures->samples == std::ssize(split_.choose))
      return absl::OkStatus();
    return Evaluate(variant, split_.choose);
  }

  // Whether the best variant so far stays. Most others are behind on the first
  // samples, and run on no more.
  absl::StatusOr<bool> Withstands(Variant& other) {
    if (!other.figures || !best_.figures) return best_.figures.has_value();
    const double cost_ratio =
        (other.time + kLeastSaving) / (best_.time + kLeastSaving);
    if (GainDb(*other.figures, *best_.figures).value <= PriceDb(cost_ratio))
      return true;
    QCAST_RETURN_IF_ERROR(EvaluateOnAll(other));
    QCAST_RETURN_IF_ERROR(EvaluateOnAll(best_));
    return !IsBetter(*other.figures, *best_.figures, cost_ratio);
  }

  // Options that do not apply to this model give the same graph.
  bool HasBestGraph(const Transformed& other) const {
    const Transformed& best = best_.transformed;
    return best_.figures && other.factors == best.factors &&
           other.changed == best.changed &&
           other.candidate.options.overrides ==
               best.candidate.options.overrides;
  }

  Variant Start(const Techniques& techniques) const {
    if (best_.figures && techniques.transform == best_.techniques.transform)
      return {techniques, best_.transformed};
    return {techniques, Transform(Context(), techniques.transform)};
  }

  absl::Status Build(Variant& variant) {
    auto& [wanted, transformed, figures, time] = variant;
    const bool is_new =
        !best_.figures || wanted.transform != best_.techniques.transform;
    transformed.candidate.range_options.clips = wanted.clips;
    if (is_new || wanted.clips != best_.techniques.clips) {
      QCAST_RETURN_IF_ERROR(ObserveChanges(
          transformed, is_new ? observed_ : std::vector<Sample>(), threads_));
    }
    if (is_new || wanted.round != best_.techniques.round)
      QCAST_RETURN_IF_ERROR(Round(transformed, wanted.round));
    // The activations' mean errors hardly depend on the weights' rounding.
    if (!is_new && wanted.clips == best_.techniques.clips &&
        wanted.round.corrects_bias == best_.techniques.round.corrects_bias)
      return absl::OkStatus();
    return Shift(transformed.candidate, wanted.round.corrects_bias);
  }

  // A technique may lead to a model that cannot be planned, as with scales
  // beyond a target's. That only rules it out.
  absl::StatusOr<Variant> Complete(Variant variant) {
    absl::Status status = Build(variant);
    if (status.ok()) status = Evaluate(variant, first_);
    if (EndsJob(status)) return status;
    return variant;
  }

  // Nothing if the change makes no difference to this model.
  absl::StatusOr<std::optional<Variant>> Vary(const Change& change) {
    Techniques other = best_.techniques;
    change(other);
    if (other == best_.techniques) return std::nullopt;
    Variant variant = Start(other);
    if (other.transform != best_.techniques.transform &&
        HasBestGraph(variant.transformed)) {
      return std::nullopt;
    }
    return Complete(std::move(variant));
  }

  absl::Status Tune(const Change& change) {
    QCAST_ASSIGN_OR_RETURN(std::optional<Variant> other, Vary(change));
    if (!other || !other->figures) return absl::OkStatus();
    QCAST_ASSIGN_OR_RETURN(const bool stays, Withstands(*other));
    if (!stays) best_ = *std::move(other);
    return absl::OkStatus();
  }

  // Tunes by leaving a technique out, and logs what it gains.
  absl::Status Decide(const char* name, const Change& leave_out) {
    // Most of a detector's logits are background. Over a letterbox's bars their
    // errors are all alike, and swing by 5 dB with the luck of one rounding.
    if (probes_.detects() && best_.figures) return absl::OkStatus();
    QCAST_ASSIGN_OR_RETURN(std::optional<Variant> without, Vary(leave_out));
    if (!without) {
      leave_out(best_.techniques);
      return absl::OkStatus();
    }
    QCAST_ASSIGN_OR_RETURN(const bool is_kept, Withstands(*without));
    const double gain_db = best_.figures && without->figures
                               ? GainDb(*best_.figures, *without->figures).value
                               : 0;
    if (gain_db != 0) steps_.push_back({name, gain_db, is_kept});
    if (!is_kept) best_ = *std::move(without);
    return absl::OkStatus();
  }

  absl::Status ChooseWideOperators(
      const std::vector<PrecisionOption>& fragile) {
    std::vector<Variant> tried;
    const auto measure =
        [&](const Overrides& wide) -> absl::StatusOr<Measurement> {
      QCAST_ASSIGN_OR_RETURN(
          const std::optional<Variant> other,
          Vary([&](Techniques& t) { t.transform.wide = wide; }));
      Variant& variant = tried.emplace_back(other.value_or(best_));
      variant.techniques.transform.wide = wide;
      QCAST_RETURN_IF_ERROR(EvaluateOnAll(variant));
      return Measurement{.comparison = variant.figures.value_or(Comparison()),
                         .is_met = variant.figures.has_value()};
    };
    QCAST_ASSIGN_OR_RETURN(
        const Allocation chosen,
        SearchPrecision({.measure = measure,
                         .removals = static_cast<int>(fragile.size()) + 1},
                        fragile));
    std::ranges::copy_if(chosen.steps, std::back_inserter(steps_),
                         [](const auto& step) { return step.gain_db != 0; });
    best_ = std::move(*std::ranges::find(
        tried, chosen.overrides(),
        [](const Variant& one) { return one.techniques.transform.wide; }));
    return absl::OkStatus();
  }

  // A split gate takes less time than what the floor would raise.
  absl::Status ChooseGates(const GateChoice& gates) {
    for (const double price : {0.5, 0.25, kLowPrice}) {
      if (!context_.has_floor) break;
      const std::set<TensorId> more = gates.At(price);
      if (more.size() <= best_.techniques.transform.gates.size()) continue;
      QCAST_RETURN_IF_ERROR(EvaluateOnAll(best_));
      if (best_.figures && !FindFloorGap(*best_.figures, 2).is_below()) break;
      QCAST_RETURN_IF_ERROR(
          Tune([&](Techniques& t) { t.transform.gates = more; }));
    }
    return Decide("a convolution for each gate",
                  [](Techniques& t) { t.transform.gates.clear(); });
  }

  absl::Status ChooseEqualization() {
    if (context_.effort == Effort::kMax) {
      for (const float emphasis : {4.0F, 0.25F}) {
        QCAST_RETURN_IF_ERROR(Tune([&](Techniques& t) {
          t.transform.noise.weight_emphasis = emphasis;
        }));
      }
    }
    return Decide("equalization", [](Techniques& t) {
      t.transform.noise.equalizes = false;
      t.transform.gates.clear();
    });
  }

  // Once the choices are made, the ranges of tensors and of channels take in
  // all samples.
  absl::Status TakeInAllSamples(Candidate& candidate) {
    const std::set<int64_t> wild = candidate.range_options.ignored_samples;
    Variant chosen = std::exchange(best_, {});
    if (MayTransform()) {
      CoverCalibration(base_.model, subgraph_, base_.calibration, wild,
                       !is_cautious_, sizes_);
      base_.range_options.ignored_samples = wild;
      observed_ = Affordable(base_.model, fit_, kToFinish);
      Variant last = Start(chosen.techniques);
      const absl::Status status = Build(last);
      if (EndsJob(status)) return status;
      if (status.ok()) chosen = std::move(last);
    }
    chosen.transformed.candidate.options.target = candidate.options.target;
    candidate = std::move(chosen.transformed.candidate);
    candidate.range_options.ignored_samples = wild;
    candidate.ChooseRanges(subgraph_);
    return absl::OkStatus();
  }

  absl::Status ChooseRounding() {
    if (is_int8() && base_.range_options.estimator == Estimator::kAuto) {
      QCAST_RETURN_IF_ERROR(
          Decide("clipped ranges", [](Techniques& t) { t.clips = false; }));
    }
    if (moments_.empty()) return absl::OkStatus();
    QCAST_RETURN_IF_ERROR(Decide("Hessian-based rounding", [](Techniques& t) {
      t.round.feeds_errors_back = false;
    }));
    return Decide("bias correction",
                  [](Techniques& t) { t.round.corrects_bias = false; });
  }

  const ImproveContext& context_;
  const Split& split_;
  int subgraph_;
  int threads_;
  const Probes& probes_;
  Candidate base_;  // Its ranges are those of the samples that fit.
  std::vector<Sample> fit_;
  std::vector<Sample> observed_;
  std::vector<Sample> first_;  // Of those that choose.
  Evaluator evaluator_;

  // Of the candidate as it came.
  std::optional<int64_t> plain_obstacles_;
  SubgraphPlan plan_;
  ChannelSizes sizes_;
  Sensitivities sensitivities_;
  ModelMoments moments_;

  bool is_cautious_ = false;
  Variant best_;
  std::vector<AccuracyLog::Step> steps_;
};

}  // namespace

absl::Status EqualizeAndRound(const ImproveContext& context,
                              Candidate& candidate, AccuracyLog& log) {
  for (const Split& split : context.splits) {
    const Probes probes(candidate, split.subgraph, Probes::Kind::kLogits);
    if (split.choose.empty() || probes.ids().empty() ||
        IsSettled(candidate, split.subgraph))
      continue;
    const absl::Status status =
        Tuner(context, split, candidate, probes).Run(candidate, log);
    // What qcast cannot run, it cannot evaluate. The summary warns of that.
    if (!absl::IsUnimplemented(status)) QCAST_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

}  // namespace qcast
