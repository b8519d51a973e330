// It starts from every technique at once, because some pay only together, and
// then changes one thing at a time.

#include "pipeline/accuracy/improve.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/interrupt.h"
#include "improve/round/gpu_moments.h"
#include "improve/transform.h"
#include "pipeline/accuracy/judge.h"
#include "pipeline/accuracy/refine.h"

namespace qcast {
namespace {

// A technique that adds operators or widens them has to pay for that.
constexpr double kWorthSlowingDb = 1;
// A smaller loss on the held-out samples may not show on others.
constexpr double kLargeLossDb = 1;
// Equalization fits the samples' peaks, and its many settings are as many
// chances of a lucky score. So it, and each change to it, must gain this much.
constexpr double kClearGainDb = 0.3;
// Channels that grow towards RELU6's cap may pass it on new data. No held-out
// sample shows that, since the bounds hold all the calibration's.
constexpr double kWorthClippingDb = 1;
constexpr double kUnusable = -1000;
// For the ranges of a variant. The one that wins gets all the samples.
constexpr Allowance kToObserve = {3e9, 12};

struct Techniques {
  bool operator==(const Techniques&) const = default;

  TransformOptions transform;
  RoundOptions round;
  bool clips = true;
};

struct Variant {
  Techniques techniques;
  Transformed transformed;
  double sqnr_db = kUnusable;
};

class Improver {
 public:
  Improver(const SampleSplit& samples, const ImproveOptions& options,
           const Candidate& candidate, Judge judge)
      : fit_(samples.fit),
        observed_(Affordable(candidate.model, fit_, kToObserve)),
        options_(options),
        threads_(options.run.parallel.threads),
        base_(candidate),
        subgraph_(fit_[0].subgraph),
        judge_(std::move(judge)) {}

  absl::StatusOr<Candidate> Run() {
    QCAST_ASSIGN_OR_RETURN(plain_, judge_.Measure(base_));
    QCAST_RETURN_IF_ERROR(Measure());
    QCAST_ASSIGN_OR_RETURN(best_, Complete(Start(Everything())));
    if (MayReshape()) QCAST_RETURN_IF_ERROR(ChooseReshaping());
    QCAST_RETURN_IF_ERROR(ObserveTheRest());
    QCAST_RETURN_IF_ERROR(ChooseRounding());
    if (options_.effort == Effort::kMax) QCAST_RETURN_IF_ERROR(Refine());
    const double gain = std::max(best_.sqnr_db - plain_.mean_sqnr_db(), 0.0);
    for (AccuracyLog::Step& step : steps_) {
      step.is_kept = step.is_kept && gain > 0;
    }
    if (!steps_.empty()) steps_.push_back({"all together", gain, gain > 0});
    if (gain == 0) return base_;
    return std::move(best_.transformed.candidate);
  }

  const std::vector<AccuracyLog::Step>& steps() const { return steps_; }

 private:
  using Change = std::function<void(Techniques&)>;

  bool is_int8() const {
    return base_.options.mode == Mode::kStatic &&
           base_.options.activations.bits() == 8;
  }
  bool chooses_ranges() const {
    return is_int8() && base_.range_options.estimator == Estimator::kAuto;
  }

  // The standard error of a difference between two scores. The energy of n
  // normal errors varies by the root of 2 / n.
  double chance_db() const {
    const double values =
        std::reduce(plain_.values.begin(), plain_.values.end());
    return 10 / std::numbers::ln10 * std::sqrt(4 / values);
  }
  double clear_gain_db() const { return std::max(kClearGainDb, chance_db()); }

  bool HasPerTensorWeights() const {
    const auto layers = FindLayers(base_.model, subgraph_);
    for (size_t index = 0; index < layers.size(); ++index) {
      if (!layers[index] || layers[index]->outputs == 1) continue;
      const auto& type = plan_.operators[index].inputs[layers[index]->weights];
      if (type && type->axis()) return false;
    }
    return true;
  }

  bool MayReshape() const { return is_int8() || HasPerTensorWeights(); }

  absl::Status Measure() {
    QCAST_ASSIGN_OR_RETURN(Planned planned, PlanCandidate(base_));
    plan_ = std::move(planned.plan.subgraphs[subgraph_]);
    const Program program(base_.model, Device::kCpu);
    ChannelMeter channels(base_.model, subgraph_);
    ObserverFactory make_observer;
    if (MayReshape()) make_observer = [&] { return channels.ObserveSample(); };
    QCAST_ASSIGN_OR_RETURN(
        moments_, MeasureMoments(program, fit_, threads_,
                                 options_.run.gpu.get(), make_observer));
    if (!MayReshape()) return absl::OkStatus();
    sizes_ = channels.sizes();
    // The channels' extremes cannot leave out a wild sample.
    if (base_.range_options.wild_samples.empty()) {
      CoverCalibration(base_.model, subgraph_, base_.calibration, sizes_);
    }
    return absl::OkStatus();
  }

  Techniques Everything() const {
    const Target& target = base_.options.target;
    Techniques all = {
        .round = {.searches_scales = !target.scales.power_of_two}};
    if (!MayReshape()) return all;
    const bool per_tensor = HasPerTensorWeights();
    all.transform.equalize = {
        .capped_strength = options_.may_clip ? 1.0F : 0.0F,
        .per_tensor = per_tensor};
    // A recipe decides each operator's types, and knows of no added ones.
    if (base_.options.recipe != nullptr) return all;
    all.transform.adds_scalers = true;
    if (!is_int8()) return all;
    all.transform.widening = Widening::kBetweenProducts;
    all.transform.splits_gates =
        !per_tensor && target.Allows(OpCode::MUL, Form::kInt8) &&
        target.AllowsPerAxis(OpCode::DEPTHWISE_CONV_2D, Form::kInt8);
    return all;
  }

  absl::Status Round(Transformed& transformed,
                     const RoundOptions& options) const {
    return RoundCandidate({subgraph_, moments_, transformed.factors}, options,
                          threads_, transformed.candidate);
  }

  absl::StatusOr<double> Score(const Candidate& candidate) const {
    QCAST_ASSIGN_OR_RETURN(const Judge::Verdict verdict,
                           judge_.Measure(candidate));
    return verdict.obstacles > plain_.obstacles ? kUnusable
                                                : verdict.mean_sqnr_db();
  }

  // Options that do not apply to this model give the same graph.
  bool HasBestGraph(const Transformed& other) const {
    const Transformed& best = best_.transformed;
    return best_.sqnr_db > kUnusable && other.factors == best.factors &&
           other.changed == best.changed &&
           other.candidate.options.overrides ==
               best.candidate.options.overrides;
  }

  Variant Start(const Techniques& techniques) const {
    if (best_.sqnr_db > kUnusable &&
        techniques.transform == best_.techniques.transform) {
      return {techniques, best_.transformed};
    }
    return {techniques,
            Transform({base_, subgraph_, plan_, sizes_, judge_.probes()},
                      techniques.transform)};
  }

  absl::Status Build(Variant& variant) const {
    auto& [wanted, transformed, sqnr_db] = variant;
    const bool is_new = !HasBestGraph(transformed);
    transformed.candidate.range_options.clips = wanted.clips;
    if (is_new || wanted.clips != best_.techniques.clips) {
      QCAST_RETURN_IF_ERROR(ObserveChanges(
          transformed, is_new ? observed_ : std::vector<Sample>(), threads_));
    }
    if (is_new || wanted.round != best_.techniques.round) {
      QCAST_RETURN_IF_ERROR(Round(transformed, wanted.round));
    }
    QCAST_ASSIGN_OR_RETURN(sqnr_db, Score(transformed.candidate));
    return absl::OkStatus();
  }

  // A technique may lead to a model that cannot be planned, as with scales
  // beyond a target's. That only rules it out.
  absl::StatusOr<Variant> Complete(Variant variant) const {
    const absl::Status status = Build(variant);
    if (EndsJob(status)) return status;
    return variant;
  }

  // Nothing if the change makes no difference to this model.
  absl::StatusOr<std::optional<Variant>> Vary(const Change& change) const {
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

  absl::Status Tune(const Change& change,
                    std::optional<double> least_gain_db = {}) {
    QCAST_ASSIGN_OR_RETURN(std::optional<Variant> other, Vary(change));
    if (other && other->sqnr_db - best_.sqnr_db >
                     least_gain_db.value_or(clear_gain_db())) {
      best_ = *std::move(other);
    }
    return absl::OkStatus();
  }

  // Keeps a technique if leaving it out loses more than `price_db`.
  absl::Status Justify(const char* name, double price_db,
                       const Change& leave_out) {
    QCAST_ASSIGN_OR_RETURN(std::optional<Variant> without, Vary(leave_out));
    if (!without) {
      leave_out(best_.techniques);
      return absl::OkStatus();
    }
    const double gain = best_.sqnr_db - without->sqnr_db;
    if (gain != 0 && std::min(best_.sqnr_db, without->sqnr_db) > kUnusable) {
      steps_.push_back({name, gain, gain > price_db});
    }
    if (gain <= price_db) best_ = *std::move(without);
    return absl::OkStatus();
  }

  absl::Status TuneEqualization() {
    QCAST_RETURN_IF_ERROR(
        Tune([](Techniques& t) { t.transform.equalize->capped_strength = 0; },
             -kWorthClippingDb));
    for (const float strength : {0.5F, 1.0F}) {
      QCAST_RETURN_IF_ERROR(Tune(
          [&](Techniques& t) { t.transform.equalize->strength = strength; }));
      // If less is better, more is not.
      if (best_.techniques.transform.equalize->strength == strength) break;
    }
    QCAST_RETURN_IF_ERROR(
        Tune([](Techniques& t) { t.transform.equalize->per_tensor = false; }));
    return Tune(
        [](Techniques& t) { t.transform.equalize->capped_strength *= 0.6F; });
  }

  absl::Status ChooseReshaping() {
    QCAST_RETURN_IF_ERROR(
        Justify(base_.options.integer_only() ? "int16 between matrix products"
                                             : "float between matrix products",
                kWorthSlowingDb, [](Techniques& t) {
                  t.transform.widening =
                      std::min(t.transform.widening, Widening::kHazards);
                }));
    if (best_.techniques.transform.widening == Widening::kHazards) {
      QCAST_RETURN_IF_ERROR(Justify(
          "int16 for fragile operators", kWorthSlowingDb,
          [](Techniques& t) { t.transform.widening = Widening::kNone; }));
    }
    QCAST_RETURN_IF_ERROR(
        Justify("a convolution for each gate", kWorthSlowingDb,
                [](Techniques& t) { t.transform.splits_gates = false; }));
    QCAST_RETURN_IF_ERROR(TuneEqualization());
    return Justify("equalization", kClearGainDb,
                   [](Techniques& t) { t.transform.equalize.reset(); });
  }

  absl::Status ObserveTheRest() {
    if (observed_.size() == fit_.size() || best_.transformed.changed.empty() ||
        best_.sqnr_db == kUnusable) {
      return absl::OkStatus();
    }
    Transformed wider = best_.transformed;
    QCAST_RETURN_IF_ERROR(ObserveChanges(
        wider, {fit_.begin() + std::ssize(observed_), fit_.end()}, threads_));
    // Some models swing with any change of their ranges.
    if (const absl::StatusOr<double> sqnr_db = Score(wider.candidate);
        sqnr_db.ok() && *sqnr_db > best_.sqnr_db - kLargeLossDb - chance_db()) {
      best_ = {best_.techniques, std::move(wider), *sqnr_db};
    }
    return absl::OkStatus();
  }

  absl::Status ChooseRounding() {
    if (chooses_ranges()) {
      QCAST_RETURN_IF_ERROR(
          Justify("clipped ranges", 0, [](Techniques& t) { t.clips = false; }));
    }
    if (moments_.empty()) return absl::OkStatus();
    // These two are fitted to far more values than judge them, so only a loss
    // beyond chance speaks against them.
    const double price_db = -2 * chance_db();
    // The activations' noise may drown a gain that raised layers would show.
    QCAST_RETURN_IF_ERROR(Justify(
        "Hessian-based rounding",
        options_.expects_raises ? std::min(price_db, -kLargeLossDb) : price_db,
        [](Techniques& t) { t.round.feeds_errors_back = false; }));
    return Justify("bias correction", price_db,
                   [](Techniques& t) { t.round.corrects_bias = false; });
  }

  absl::Status Offer(const char* name, absl::StatusOr<Candidate> candidate) {
    const absl::StatusOr<double> sqnr_db =
        candidate.ok() ? Score(*candidate) : candidate.status();
    if (EndsJob(sqnr_db.status())) return sqnr_db.status();
    if (!sqnr_db.ok() || *sqnr_db == kUnusable) return absl::OkStatus();
    steps_.push_back(
        {name, *sqnr_db - best_.sqnr_db, *sqnr_db > best_.sqnr_db});
    if (*sqnr_db > best_.sqnr_db) {
      best_.sqnr_db = *sqnr_db;
      best_.transformed.candidate = *std::move(candidate);
    }
    return absl::OkStatus();
  }

  absl::Status Refine() {
    if (best_.sqnr_db == kUnusable) return absl::OkStatus();
    const Candidate& candidate = best_.transformed.candidate;
    if (chooses_ranges()) {
      QCAST_RETURN_IF_ERROR(Offer("a search over ranges",
                                  SearchRanges(candidate, fit_, options_.run)));
    }
    if (moments_.empty()) return absl::OkStatus();
    RoundOptions round = Everything().round;
    round.polishes = true;
    Transformed polished = best_.transformed;
    QCAST_RETURN_IF_ERROR(Round(polished, round));
    QCAST_RETURN_IF_ERROR(
        Offer("learned rounding", std::move(polished.candidate)));
    return Offer("a refit on quantized inputs",
                 Refit(candidate, fit_, round, threads_));
  }

  const std::vector<Sample>& fit_;
  std::vector<Sample> observed_;
  const ImproveOptions& options_;
  int threads_;
  const Candidate& base_;
  int subgraph_;
  Judge judge_;

  // Of the candidate as it came.
  Judge::Verdict plain_;
  SubgraphPlan plan_;
  ChannelSizes sizes_;
  GraphMoments moments_;

  Variant best_;
  std::vector<AccuracyLog::Step> steps_;
};

}  // namespace

absl::Status Improve(const SampleSplit& samples, const ImproveOptions& options,
                     Candidate& candidate, AccuracyLog& log) {
  // State that carries over reaches values that the reservoir does not show.
  if (samples.fit.empty() || options.run.data.state.keep) {
    return absl::OkStatus();
  }
  QCAST_ASSIGN_OR_RETURN(Judge judge,
                         Judge::Create(candidate.model, Judge::Probes::kLogits,
                                       samples.held_out, options.run));
  if (judge.probes().empty()) return absl::OkStatus();
  Improver improver(samples, options, candidate, std::move(judge));
  QCAST_ASSIGN_OR_RETURN(Candidate improved, improver.Run());
  candidate = std::move(improved);
  candidate.NoteLearned(samples.fit);
  std::ranges::copy(improver.steps(), std::back_inserter(log.steps));
  log.held_out_samples += static_cast<int>(samples.held_out.size());
  return absl::OkStatus();
}

}  // namespace qcast
