// How a quantized model differs from its float original, as data.

#ifndef QCAST_EVALUATE_COMPARISON_H_
#define QCAST_EVALUATE_COMPARISON_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "calibrate/histogram.h"
#include "evaluate/error_sums.h"
#include "evaluate/pairing.h"
#include "evaluate/task_score.h"

namespace qcast {

struct Comparison {
  // The values of a tensor that have one index along one axis.
  struct Slice {
    int axis = 0;
    int64_t index = 0;
    double sqnr_db = 0;
  };

  struct Energy {
    double signal = 0;
    double noise = 0;
  };

  struct Output {
    std::string name;
    ErrorSums error;
    // The standard error of its SQNR, from how the samples differ.
    double sqnr_error_db = 0;
    // Nothing for an output of one value, or of changing shape.
    std::optional<Slice> worst_slice;
    // The share of the float output's energy that differs between samples.
    double variation = 1;
    // For an output of ids or truths: the share of its values that are equal.
    std::optional<double> equal_share;
    bool is_cache = false;
    int64_t values = 0;  // Over all samples.
    std::vector<Energy> by_sample;
    bool is_probability = false;
  };

  // An input, or an operator's result.
  struct Layer {
    // The share of the type's range that the values never reach.
    double unused_share() const;

    std::string name;
    std::string op;
    Arithmetic arithmetic = Arithmetic::kFloat;
    std::string precision;
    ErrorSums error;                     // All that has built up.
    std::optional<ErrorSums> own_error;  // When its inputs are exact.
    std::optional<double> blame;         // Its share of all layers' noise.
    // That share in two parts. See Blame.
    double weight_blame = 0;
    double rounding_blame = 0;
    TensorId tensor = kNoTensor;  // In the float model.

    // The float values, with their channels scaled as the quantized model's.
    Range observed;
    Histogram histogram;
    // Those of the lowest and the highest code; empty if it is not rounded.
    Range range;
    double clipped_share = 0;
  };

  // The rest takes the first output for the scores of classes.
  struct Score {
    Share of_float;
    Share of_quantized;
  };
  struct Accuracy {
    Score top1;
    std::optional<Score> top5;  // With more than five classes.
    Share top1_drop;
    int64_t classes = 0;
    int64_t changed = 0;  // The samples that only one of the two gets right.

    // Whether the float model is right hardly more often than a guess.
    bool is_near_chance() const;
  };
  struct Change {
    int64_t index = 0;
    std::string sample;
    int64_t float_class = 0;
    int64_t quantized_class = 0;
    std::optional<int64_t> label;
  };

  // Of a model that maps tokens to the logits of the next ones.
  struct Language {
    int64_t tokens = 0;
    // Nothing if no sample has a token that follows another.
    std::optional<double> float_perplexity;
    std::optional<double> quantized_perplexity;
    double kl_divergence = 0;  // In nats for each token, from the float model.
    double top_token_agreement = 0;
    std::vector<double> divergence_by_sample;
    bool is_of_texts = false;  // Through prefill and decode.
  };

  // What each model writes after a prompt, if it always takes the top token.
  struct Continuation {
    std::string prompt;
    std::string of_float;
    std::string of_quantized;
  };

  double worst_sqnr_db() const;
  // Whether the labels show a loss beyond what chance explains.
  bool loses_accuracy() const;
  // The layers that have any blame, the worst first.
  std::vector<const Layer*> LayersByBlame() const;

  int64_t samples = 0;
  std::vector<int64_t> indices;  // Of those samples.
  int64_t blame_samples = 0;
  std::vector<Output> outputs;
  // The outputs behind an operator that cannot run, and that operator's inputs.
  // Those show nothing of the outputs, unless they are poor themselves.
  std::vector<std::string> unmeasured;
  std::vector<Output> stand_ins;
  std::vector<Layer> layers;
  // Whether the first output could name a class: it is one row of several
  // values, a probability or an index. And whether the graph suggests so.
  bool has_classes = false;
  bool is_classifier = false;
  double top1_agreement = 0;
  bool has_first_output = true;  // Else the three above say nothing.
  std::optional<Accuracy> accuracy;
  std::optional<Language> language;
  std::vector<Change> changes;  // With classes or labels.
  std::vector<std::string> warnings;
  std::optional<TaskScore> task;
  std::optional<Continuation> continuation;
};

}  // namespace qcast

#endif  // QCAST_EVALUATE_COMPARISON_H_
