// How both models do by the metric of their task, such as mAP.

#ifndef QCAST_EVALUATE_TASK_SCORE_H_
#define QCAST_EVALUATE_TASK_SCORE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "data/coordinates.h"
#include "evaluate/error_sums.h"
#include "evaluate/metric_options.h"

namespace qcast {

// Figures are shares: one point is 0.01.
struct TaskScore {
  // What a model or a label says of a sample. Coordinates are shares of the
  // input's width and height.
  struct Answer {
    std::vector<Detection> boxes;
    std::string mask;  // A PNG that covers the input.
    std::vector<Point> points;
    std::string text;
  };

  struct Example {
    int64_t index = 0;
    std::string sample;
    double difference = 0;  // Between the models, on this sample alone.
    // A PNG of the input, and its size. Only a report needs it.
    std::string picture;
    int width = 0;
    int height = 0;
    Answer of_float;
    Answer of_quantized;
    std::optional<Answer> of_labels;
  };

  MetricKind kind = MetricKind::kMap;
  std::string title;    // Such as mAP.
  std::string reading;  // How the outputs and the labels were understood.
  // Without them, the float model's answers are the truth.
  bool has_labels = false;
  double of_float = 0;
  double of_quantized = 0;
  Share drop;  // Positive if the quantized model is worse.
  // What as many other samples will keep to, 39 times in 40.
  double most_drop = 0;
  bool is_near_chance = false;                 // The float model is.
  std::vector<Example> worst;                  // The worst first.
  std::map<int64_t, std::string> class_names;  // Where the labels have them.
};

}  // namespace qcast

#endif  // QCAST_EVALUATE_TASK_SCORE_H_
