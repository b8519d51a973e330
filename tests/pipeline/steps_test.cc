// Each step of the main job, called alone.

#include "pipeline/steps.h"

#include <algorithm>

#include "formats/tflite/writer.h"
#include "pipeline/accuracy.h"
#include "pipeline/calibration.h"
#include "pipeline/command.h"
#include "pipeline/mode.h"
#include "pipeline/option_table.h"
#include "pipeline/repair.h"
#include "tests/test_util.h"

namespace qcast {
namespace {

using enum OpCode;

class Steps : public testing::Test {
 protected:
  // Two layers. An offset between them, which the second ignores, takes up the
  // steps of 8 bits.
  void Make(float offset) {
    Builder b;
    TensorId x =
        b.Add(FULLY_CONNECTED,
              {b.Input({1, 16}), b.Constant(random_.Array({16, 16}, 0.25F)),
               b.Floats({16}, std::vector(16, offset))});
    std::vector<float> weights = random_.Normal(int64_t{64} * 16);
    for (size_t i = 0; i < weights.size(); i += 2) weights[i + 1] = -weights[i];
    x = b.Add(FULLY_CONNECTED, {x, b.Floats({64, 16}, weights)});
    const std::vector<Buffer> pieces =
        *SerializeModel(b.Finish({b.Add(RELU, {x})}));
    std::string file;
    for (const Buffer& piece : pieces) file += piece.view();
    source_ = ParseRunnableModel(Buffer::Own(file), "model").value();
    run_ = Data(100);
  }

  RunOptions Data(int count) {
    RunOptions run;
    run.data.paths = {"<samples>"};
    // A sample's values have a part in common, as real ones do.
    std::vector<float> values;
    for (const float common : random_.Normal(count)) {
      for (const float own : random_.Normal(16, 0.5F))
        values.push_back(common + own);
    }
    run.data.arrays["<samples>"] =
        MakeConstant("", ElementType::FLOAT32, {count, 16}, values);
    return run;
  }

  Calibration Observed(const RunOptions& run) const {
    return CalibrateGraph(Program(source_.model, Device::kCpu), run,
                          Effort::kDefault, true)
        .value();
  }

  // The steps up to the split.
  Attempt Calibrated() {
    Attempt attempt;
    Candidate& candidate = attempt.candidate;
    candidate.model = PrepareGraph(source_.model, {}).value();
    candidate.options =
        ChoosePlanOptions(candidate.model, {.run = run_}).value();
    EXPECT_OK(CalibrateCandidate({run_}, source_, candidate, attempt.summary));
    splits_ = SplitSamples(candidate.model, candidate.calibration.reservoir);
    holdouts_.emplace_back(source_.model, splits_.at(0), run_);
    return attempt;
  }

  double SqnrOnOtherData(const Candidate& candidate) {
    Holdout other(source_.model, {}, Data(300));
    return other
        .TestOnAll(FinishCandidate(candidate, source_.model).value(), {})
        .value()
        .worst_sqnr_db();
  }

  Random random_{5};
  LoadedModel source_;
  RunOptions run_;
  std::vector<Split> splits_;
  std::vector<Holdout> holdouts_;
};

TEST_F(Steps, SimplifyFusesTheActivation) {
  Make(0);
  EXPECT_EQ(PrepareGraph(source_.model, {}, Stage::kNormalized)
                ->subgraphs[0]
                .operators.size(),
            3);
  const std::vector<Operator> operators =
      PrepareGraph(source_.model, {})->subgraphs[0].operators;
  ASSERT_EQ(operators.size(), 2);
  EXPECT_EQ(operators[1].attributes.activation, Activation::RELU);
}

TEST_F(Steps, CalibrateObservesEverySample) {
  Make(0);
  const Attempt attempt = Calibrated();
  EXPECT_EQ(attempt.summary.samples, 100);
  const auto [low, high] =
      std::ranges::minmax(run_.data.arrays["<samples>"].values<float>());
  EXPECT_EQ(attempt.candidate
                .ranges[0][attempt.candidate.model.subgraphs[0].inputs[0]]
                .observed,
            (Range{low, high}));
}

TEST_F(Steps, MergingKeepsTheSamplesOfEachDataSetInAnyOrder) {
  Make(0);
  const NamedCalibration a = {"a", Observed(Data(30))};
  const NamedCalibration b = {"b", Observed(Data(30))};
  const std::vector<Sample> one =
      MergeCalibrations({a, b})->reservoir.samples();
  const std::vector<Sample> other =
      MergeCalibrations({b, a})->reservoir.samples();
  EXPECT_EQ(one.size(), 60);
  EXPECT_TRUE(
      std::ranges::equal(one, other, [](const Sample& x, const Sample& y) {
        return x.index == y.index && x.inputs[0].data == y.inputs[0].data;
      }));
  // The same samples would otherwise be fitted to and tested on.
  EXPECT_EQ(MergeCalibrations({a, {"data", a.calibration, true}})
                ->reservoir.samples()
                .size(),
            30);
}

TEST_F(Steps, TheSplitPutsEachSampleInOnePart) {
  Make(0);
  for (const int count : {1, 3, 4, 100}) {
    const Split split =
        SplitSamples(source_.model, Observed(Data(count)).reservoir).at(0);
    std::set<int64_t> all = split.HeldOut();
    for (const Sample& sample : split.fit)
      EXPECT_TRUE(all.insert(sample.index).second);
    EXPECT_EQ(all.size(), count);
    EXPECT_EQ(split.choose.size(), count == 100 ? 20 : count / 4);
    EXPECT_EQ(split.test.size(), count == 100 ? 20 : std::min(count - 1, 1));
  }
}

TEST_F(Steps, ImprovingGainsAndLeavesTheTestSamplesUnused) {
  Make(0);
  Candidate candidate = Calibrated().candidate;
  AccuracyLog log;
  candidate.options.weights.bits = 4;
  const double plain_db = SqnrOnOtherData(candidate);
  EXPECT_OK(
      SeekAccuracy({{splits_, run_}}, source_.model, holdouts_, candidate, log)
          .status());
  EXPECT_FALSE(candidate.rounded.empty());
  EXPECT_GT(SqnrOnOtherData(candidate), plain_db);
  EXPECT_EQ(candidate.used.size(), 80);
  const Comparison figures =
      holdouts_[0]
          .TestOnAll(*FinishCandidate(candidate, source_.model), candidate.used)
          .value();
  EXPECT_EQ(figures.samples, 20);
  for (const Sample& sample : splits_[0].test)
    EXPECT_EQ(std::ranges::count(figures.indices, sample.index), 1);
}

TEST_F(Steps, ABudgetHoldsOnOtherDataAndLeavesTheTestSamplesUnused) {
  Make(100);
  Attempt attempt = Calibrated();
  ASSERT_LT(SqnrOnOtherData(attempt.candidate), 25);
  EXPECT_OK(SeekAccuracy({{splits_, run_}, Budget{.min_sqnr_db = 30}},
                         source_.model, holdouts_, attempt.candidate,
                         attempt.summary.accuracy)
                .status());
  EXPECT_GT(SqnrOnOtherData(attempt.candidate), 30);
  for (const Sample& sample : splits_[0].test)
    EXPECT_FALSE(attempt.candidate.used.contains(sample.index));
}

TEST_F(Steps, ExportWritesIntegersWithinItsSize) {
  Make(0);
  const Attempt attempt = Calibrated();
  const Finished finished =
      Finish(source_, {}, attempt.candidate, attempt.summary).value();
  EXPECT_EQ(std::ranges::count(finished.result.summary.model.operators, true,
                               &ModelInfo::Op::is_float),
            0);
  const auto size = static_cast<int64_t>(TotalSize(finished.result.pieces));
  EXPECT_OK(
      Finish(source_, {.max_bytes = size}, attempt.candidate, {}).status());
  EXPECT_TRUE(FailsWith(
      Finish(source_, {.max_bytes = size - 1}, attempt.candidate, {}).status(),
      "--max-size"));
}

TEST_F(Steps, TheFloorRepairsAPoorModelUnlessToldNotTo) {
  Make(1000);
  Attempt attempt = Calibrated();
  attempt.finished =
      Finish(source_, {}, attempt.candidate, attempt.summary).value();
  EXPECT_TRUE(HoldFloor({.repairs = false}, source_, holdouts_, attempt)
                  ->gap.is_ruined);
  const Attempt repaired = HoldFloor({}, source_, holdouts_, attempt).value();
  EXPECT_FALSE(repaired.gap.is_below());
  EXPECT_GT(SqnrOnOtherData(repaired.candidate), kPoorSqnrDb);
}

TEST_F(Steps, ARequestInMemoryReturnsItsResult) {
  Make(0);
  Request request = {
      .model = "<model>",
      .options = {.run = run_, .contents = {{"<model>", source_.file}}}};
  const std::vector<Option> options = OptionsFor(request);
  const auto set = [&](const char* name, const OptionValue& value) {
    return std::ranges::find(options, name, &Option::name)->set(value);
  };
  EXPECT_OK(set("io", {.text = "int8"}));
  EXPECT_OK(set("input-range", {.numbers = {-128, 127}}));
  EXPECT_OK(set("min-sqnr", {.text = "0"}));
  EXPECT_TRUE(FailsWith(set("block", {.numbers = {1.5}}),
                        "--block: give a whole number"));
  const Outcome outcome = RunCommand(request).value();
  EXPECT_EQ(outcome.summary->model.inputs[0].quantization->scale(), 1);
  EXPECT_EQ(TotalSize(outcome.products.at(0).pieces),
            outcome.summary->model.size_bytes);
}

}  // namespace
}  // namespace qcast
