#include "improve/holdout.h"

#include <xxhash.h>

#include <algorithm>

#include "data/dataset.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

constexpr WorkLimit kToValidate = {4e11, 32};
// Of a stream, which has to be run from its start.
constexpr int64_t kFewSteps = 1000;

bool Holds(const std::vector<Sample>& samples, int64_t index) {
  return std::ranges::count(samples, index, &Sample::index) > 0;
}

}  // namespace

Holdout::Holdout(const Model& source, Split split, const RunOptions& run,
                 std::string labels, std::optional<MetricOptions> metric,
                 OutputView view)
    : split_(std::move(split)),
      run_(run),
      labels_(std::move(labels)),
      metric_(std::move(metric)),
      for_search_(split_.choose),
      evaluator_(source, split_.subgraph, run, std::move(view)) {
  std::ranges::copy(split_.fit, std::back_inserter(for_search_));
  for_search_ = Affordable(source, std::move(for_search_), kToValidate);
  absl::StatusOr<Dataset> data = Dataset::Open(source, run.data);
  if (!data.ok()) return;
  if (data->KeepFirstEntry().subgraph == split_.subgraph) {
    data_size_ = data->size();
  } else {
    metric_.reset();
  }
}

absl::StatusOr<Comparison> Holdout::Evaluate(Model model,
                                             std::vector<Sample> samples,
                                             bool reads_data,
                                             EvaluateOptions options) {
  QCAST_RETURN_IF_ERROR(MakeRunnable(model));
  // An error in state builds up, which single samples do not show.
  const bool has_state = run_.data.state.any() && !split_.has_texts();
  options.metric = metric_;
  if (reads_data) {
    options.labels = labels_;
  } else {
    options.max_samples = has_state ? kFewSteps : kMostTestSamples;
  }
  QCAST_ASSIGN_OR_RETURN(
      Comparison comparison,
      has_data() && (reads_data || has_state || samples.empty())
          ? evaluator_.OnData(std::move(model), options)
          : evaluator_.OnSamples(std::move(model), std::move(samples),
                                 options));
  if (comparison.samples > 0) return comparison;
  return Unsupported("the accuracy steps have used every sample.");
}

absl::StatusOr<Comparison> Holdout::TestOnFew(const Model& model,
                                              const std::set<int64_t>& used,
                                              size_t count, bool with_layers) {
  std::vector<Sample> samples = split_.test;
  std::ranges::copy(for_search_, std::back_inserter(samples));
  std::erase_if(samples, [&](const Sample& sample) {
    return used.contains(sample.index);
  });
  samples.resize(std::min(samples.size(), count));
  return Evaluate(
      model, std::move(samples), false,
      {.with_layers = with_layers,
       .with_slices = true,
       .counts = [&](int64_t index) { return !used.contains(index); }});
}

absl::StatusOr<Comparison> Holdout::TestOnAll(const Model& model,
                                              const std::set<int64_t>& used,
                                              bool with_layers) {
  if (!has_data()) return TestOnFew(model, used, SIZE_MAX, with_layers);
  return Evaluate(
      model, {}, true,
      {.with_layers = with_layers,
       .with_slices = true,
       .counts = [&](int64_t index) { return !used.contains(index); }});
}

absl::StatusOr<Comparison> Holdout::Validate(const Model& model,
                                             int64_t extra) {
  evaluator_.KeepReferenceResults();
  const uint64_t one_in =
      std::max<int64_t>(data_size_ / std::max<int64_t>(extra, 1), 2);
  return Evaluate(model, for_search_, extra > 0, {.counts = [&](int64_t index) {
                    constexpr int kSeed = 2;  // Not the reservoir's.
                    return !Holds(split_.test, index) &&

                           (Holds(for_search_, index) ||
                            XXH64(&index, sizeof(index), kSeed) % one_in == 0);
                  }});
}

}  // namespace qcast
