// Evaluates finished models against the user's, on the right part of the split.

#ifndef QCAST_IMPROVE_HOLDOUT_H_
#define QCAST_IMPROVE_HOLDOUT_H_

#include <set>
#include <string>

#include "evaluate/evaluator.h"
#include "improve/split.h"

namespace qcast {

// For one entry point. Where it takes the reservoir's samples, a ranges file
// gives what the data would. Each call is Unsupported if there is nothing to
// compare, or no sample to do it on.
class Holdout {
 public:
  // `source` is runnable.
  Holdout(const Model& source, Split split, const RunOptions& run,
          std::string labels = "", std::optional<MetricOptions> metric = {},
          OutputView view = {});

  const Split& split() const { return split_; }
  const RunOptions& run() const { return run_; }

  // Whether the data has samples for it, beyond the reservoir's.
  bool has_data() const { return data_size_ > 0; }
  int64_t data_size() const { return data_size_; }
  // Whether it is the entry point that the user's metric is for.
  bool has_metric() const { return metric_.has_value(); }

  // On up to `count` samples that are not among the `used`: those that test,
  // and then any others.
  absl::StatusOr<Comparison> TestOnFew(const Model& model,
                                       const std::set<int64_t>& used,
                                       size_t count = kMostTestSamples,
                                       bool with_layers = false);

  // The same on all of the data, with its labels.
  absl::StatusOr<Comparison> TestOnAll(const Model& model,
                                       const std::set<int64_t>& used,
                                       bool with_layers = false);

  // On the reservoir's samples that do not test, which are those that a search
  // may use. With `extra`, also on about so many others of the data, up to
  // half, and with the labels.
  absl::StatusOr<Comparison> Validate(const Model& model, int64_t extra = 0);

 private:
  // The data takes the place of `samples` if there are none, or if
  // `reads_data`.
  absl::StatusOr<Comparison> Evaluate(Model model, std::vector<Sample> samples,
                                      bool reads_data, EvaluateOptions options);

  Split split_;
  RunOptions run_;
  std::string labels_;
  std::optional<MetricOptions> metric_;
  int64_t data_size_ = 0;
  std::vector<Sample> for_search_;
  Evaluator evaluator_;
};

}  // namespace qcast

#endif  // QCAST_IMPROVE_HOLDOUT_H_
