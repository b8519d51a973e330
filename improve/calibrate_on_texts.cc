// Measures a language model's ranges, once its channels are as they will stay.

#include "calibrate/calibrator.h"
#include "data/text/decoder.h"
#include "improve/algorithm.h"

namespace qcast {
namespace {

constexpr WorkLimit kToCalibrate = {8e11, 4};
constexpr size_t kFirstTokens = 4;

}  // namespace

absl::Status CalibrateOnTexts(const ImproveContext& context,
                              Candidate& candidate, AccuracyLog& /*log*/) {
  const auto split = std::ranges::find_if(context.splits, &Split::has_texts);
  if (candidate.options.mode != Mode::kStatic || split == context.splits.end())
    return absl::OkStatus();
  QCAST_ASSIGN_OR_RETURN(const Decoder decoder, Decoder::Find(candidate.model));
  std::vector<Sample> texts = split->fit;
  std::swap(texts[0], texts[&LongestText(texts) - texts.data()]);
  texts = Affordable(candidate.model, std::move(texts), kToCalibrate);
  // A first token has the largest values, and a short prompt is not prefilled.
  for (size_t i = 0, count = texts.size();
       i < count && !decoder.prefills.empty(); ++i) {
    Sample start = texts[i];
    start.tokens.resize(std::min(start.tokens.size(), kFirstTokens));
    start.prefilled = 0;
    texts.push_back(std::move(start));
  }
  SampleList list(std::move(texts));
  const Estimator estimator = candidate.range_options.estimator;
  QCAST_ASSIGN_OR_RETURN(
      const Calibration seen,
      Observe(Program(candidate.model, context.run.device), list,
              {.with_histograms = estimator != Estimator::kAuto &&
                                  estimator != Estimator::kMinMax,
               .parallel = context.run.parallel}));
  for (const auto& [key, statistics] : seen.tensors) {
    TensorStatistics& own = candidate.calibration.tensors[key];
    // An encoder has had all of its samples.
    const bool is_known = decoder.encoder &&
                          key.subgraph == decoder.encoder->point.subgraph &&
                          !own.range().empty();
    if (!own.pinned && !is_known) own = statistics;
  }
  for (int subgraph = 0; subgraph < std::ssize(candidate.ranges); ++subgraph)
    candidate.ChooseRanges(subgraph);
  return absl::OkStatus();
}

}  // namespace qcast
