// What the main job did for accuracy, and what came of it.

#ifndef QCAST_PIPELINE_ACCURACY_LOG_H_
#define QCAST_PIPELINE_ACCURACY_LOG_H_

#include <string>
#include <vector>

namespace qcast {

struct AccuracyLog {
  // A technique, as it did on samples that were held out of it.
  struct Step {
    std::string name;
    double gain_db = 0;
    bool is_kept = false;
  };

  // A model that the search for an accuracy budget has tried.
  struct Trial {
    // The mean of the shares of the multiply-accumulates and of the weights
    // that were raised.
    double cost = 0;
    double sqnr_db = 0;  // Of the worst output.
    int raised_operators = 0;
    bool is_chosen = false;
  };

  int held_out_samples = 0;
  std::vector<Step> steps;
  std::vector<Trial> trials;
};

}  // namespace qcast

#endif  // QCAST_PIPELINE_ACCURACY_LOG_H_
