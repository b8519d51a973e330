#include "improve/precision/search.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/test_util.h"

namespace qcast {
namespace {

// Layers whose noises add up, and go when they are raised.
class Search : public testing::Test {
 protected:
  SearchProblem Problem(double most_noise) {
    const auto options = [this](const Overrides& taken, double, int) {
      std::vector<PrecisionOption> offers;
      for (int i = 0; i < std::ssize(noises_); ++i) {
        if (!taken.contains({0, i}))
          offers.push_back({{{{0, i}, {Level::kFloat}}},
                            predicted_[i] / Noise(taken),
                            costs_[i]});
      }
      std::ranges::sort(
          offers, std::greater(),
          [](const PrecisionOption& offer) { return offer.gain / offer.cost; });
      return offers;
    };
    const auto measure = [this, most_noise](const Overrides& taken) {
      const double noise = Noise(taken);
      return Measurement{
          .shortfall_db = std::max(10 * std::log10(noise / most_noise), 0.0),
          .is_met = noise <= most_noise};
    };
    return {.options = options, .measure = measure, .removals = 8};
  }

  static std::vector<int> Raised(const SearchProblem& problem) {
    std::vector<int> layers;
    for (const auto& [place, wanted] : SearchPrecision(problem)->overrides())
      layers.push_back(place.second);
    return layers;
  }

  double Noise(const Overrides& taken) const {
    double sum = 1;
    for (int i = 0; i < std::ssize(noises_); ++i)
      sum += taken.contains({0, i}) ? 0 : noises_[i];
    return sum;
  }

  std::vector<double> noises_ = {40, 30, 20, 0.001};
  std::vector<double> predicted_ = noises_;
  std::vector<double> costs_ = {0.8, 0.1, 0.1, 0.5};
};

TEST_F(Search, AGoalThatIsMetCostsNothing) {
  EXPECT_EQ(Raised(Problem(100)), std::vector<int>());
}

TEST_F(Search, TakesTheMostGainForTheCost) {
  EXPECT_EQ(Raised(Problem(45)), (std::vector{1, 2}));
}

TEST_F(Search, TakesBackWhatAWrongPredictionAdded) {
  predicted_[3] = 500;
  EXPECT_EQ(Raised(Problem(45)), (std::vector{1, 2}));
}

TEST_F(Search, AGoalOutOfReachKeepsOnlyWhatIsWorthItsCost) {
  EXPECT_EQ(Raised(Problem(0.5)), (std::vector{0, 1, 2}));
  EXPECT_FALSE(SearchPrecision(Problem(0.5))->measurement.is_met);
}

TEST_F(Search, ALimitOnTheCostIsFilledByPrediction) {
  SearchProblem problem = Problem(0);
  problem.measure = nullptr;
  problem.max_cost = 0.75;
  EXPECT_EQ(Raised(problem), (std::vector{1, 2, 3}));
}

}  // namespace
}  // namespace qcast
