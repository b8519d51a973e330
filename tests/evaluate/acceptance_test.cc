#include "evaluate/acceptance.h"

#include <cmath>

#include "tests/test_util.h"

namespace qcast {
namespace {

// One output, with those energies by sample.
Comparison With(const std::vector<Comparison::Energy>& energies,
                int64_t values_each = 1000) {
  Comparison comparison = {.samples = std::ssize(energies)};
  Comparison::Output& output = comparison.outputs.emplace_back();
  output.by_sample = energies;
  output.values = values_each * comparison.samples;
  for (const auto& [signal, noise] : energies)
    output.error.Merge({signal, noise});
  return comparison;
}

Comparison Noises(const std::vector<double>& noises) {
  std::vector<Comparison::Energy> energies;
  energies.reserve(noises.size());
  for (const double noise : noises) energies.push_back({1000, noise});
  return With(energies);
}

TEST(Acceptance, ASmallGainCountsIfEverySampleShowsIt) {
  const Comparison before = Noises({1, 50, 7, 0.2, 20});
  const Comparison after = Noises({0.98, 49, 6.86, 0.196, 19.6});
  EXPECT_NEAR(GainDb(after, before).value, 0.0877, 1e-4);
  EXPECT_TRUE(IsBetter(after, before));
  EXPECT_FALSE(IsBetter(before, after));
  EXPECT_FALSE(IsBetter(before, before));
}

TEST(Acceptance, ALargerGainFromOneSampleDoesNot) {
  const Comparison before = Noises({1, 1, 1, 1, 5});
  const Comparison after = Noises({1.2, 1.2, 1.2, 1.2, 1});
  EXPECT_GT(GainDb(after, before).value, 1.5);
  EXPECT_FALSE(IsBetter(after, before));
}

TEST(Acceptance, OnlyTheSamplesThatBothRanCount) {
  const Comparison all = Noises({1, 4, 2, 900, 0});
  const Comparison first = Noises({10, 40, 20});
  EXPECT_NEAR(GainDb(all, first).value, 10, 1e-9);
  EXPECT_NEAR(GainDb(first, all).value, -10, 1e-9);
  EXPECT_NEAR(GainDb(first, all).error, 0, 1e-6);
}

TEST(Acceptance, TwiceTheCostMustHalveTheNoise) {
  const Comparison before = Noises({1, 1, 1});
  EXPECT_TRUE(IsBetter(Noises({0.49, 0.49, 0.49}), before, 2));
  EXPECT_FALSE(IsBetter(Noises({0.51, 0.51, 0.51}), before, 2));
  EXPECT_TRUE(IsBetter(before, before, 0.9));
}

TEST(Acceptance, AModelThatGivesNanLoses) {
  EXPECT_TRUE(IsBetter(Noises({1, 1, 1}), Noises({NAN, NAN, NAN})));
  EXPECT_FALSE(IsBetter(Noises({1, NAN, 1}), Noises({1, 1, 1})));
}

TEST(Acceptance, StudentsQuantile) {
  EXPECT_NEAR(StudentQuantile(1.96, 6), 2.571, 0.03);
  EXPECT_NEAR(StudentQuantile(1.96, 31), 2.042, 0.001);
}

Comparison GaussianScalar(Random& random) {
  std::vector<Comparison::Energy> energies;
  for (const float value : random.Normal(100))
    energies.push_back(
        {value * value, std::pow(random.Normal(1, 0.01F)[0], 2)});
  return With(energies, 1);
}

TEST(Acceptance, AGaussianScalarGetsAModestMarginThatHolds) {
  Random random(1);
  int misses = 0;
  for (int i = 0; i < 400; ++i) {
    const Comparison seen = GaussianScalar(random);
    const double bound = LeastSqnrDb(seen.outputs[0]);
    EXPECT_LT(seen.worst_sqnr_db() - bound, 4);
    if (GaussianScalar(random).worst_sqnr_db() < bound) ++misses;
  }
  EXPECT_LE(misses, 20);
}

TEST(Acceptance, AnOutputWhoseSignalIsInOneSampleGetsAWideMargin) {
  std::vector<Comparison::Energy> energies(100, {0.001, 1e-5});
  energies[0] = {1, 1e-5};
  const Comparison seen = With(energies, 1);
  // The other samples alone have 20 dB.
  EXPECT_GT(seen.worst_sqnr_db(), 30);
  EXPECT_LT(LeastSqnrDb(seen.outputs[0]), 20);
}

TEST(Acceptance, ChangesThatCancelStillWidenTheBoundOnTheDrop) {
  Comparison seen = {.samples = 200, .accuracy = Comparison::Accuracy()};
  EXPECT_EQ(MostTop1Drop(seen), 0);
  seen.accuracy->changed = 8;
  EXPECT_NEAR(MostTop1Drop(seen), 0.0395, 0.001);
}

}  // namespace
}  // namespace qcast
