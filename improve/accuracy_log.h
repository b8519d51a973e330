// What the main job did for accuracy, and what came of it.

#ifndef QCAST_IMPROVE_ACCURACY_LOG_H_
#define QCAST_IMPROVE_ACCURACY_LOG_H_

#include <optional>
#include <string>
#include <vector>

#include "rewrite/treatment.h"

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

  // What was done because the model was below the floor.
  struct Repair {
    // As in: raised 3 operators, with 12% of the work and weights.
    std::string Deeds() const;

    std::string cause;
    bool took_steps = false;       // In spite of --effort fast.
    std::optional<Mode> fallback;  // If the mode had to change.
    int raised_operators = 0;
    double cost = 0;  // As a trial's.
  };

  int held_out_samples = 0;
  std::vector<Step> steps;
  std::vector<Trial> trials;
  std::optional<Repair> repair;
};

}  // namespace qcast

#endif  // QCAST_IMPROVE_ACCURACY_LOG_H_
