// The C++ interface follows a target's arithmetic, as the program does.

#include "data/npy.h"
#include "formats/tflite/writer.h"
#include "pipeline/pipeline.h"
#include "targets/profile.h"
#include "tests/test_util.h"

namespace qcast {
namespace {

// A layer with one scale, whose sums Micro and LiteRT round differently.
class MicroTarget : public testing::Test {
 protected:
  void SetUp() override {
    Random random(1);
    Builder b;
    const TensorId y =
        b.Add(OpCode::FULLY_CONNECTED,
              {b.Input({1, 4}), b.Constant(random.Array({2048, 4}))});
    Tensor samples = random.Array({8, 4});
    samples.name = "x";
    EXPECT_OK(
        WriteFiles({{source_, *SerializeModel(b.Finish({y}))},
                    {options_.run.data.paths[0], *EncodeNpz({samples})}}));
  }

  Summary Quantize() {
    const Quantized made = QuantizeModel(source_, options_).value();
    EXPECT_OK(WriteFiles({{result_, made.pieces}}));
    return made.summary;
  }

  std::string source_ = TestPath("float.tflite");
  std::string result_ = TestPath("micro.tflite");
  QuantizeOptions options_ = {
      .run = {.data = {.paths = {TestPath("data.npz")}}},
      .graph = {.target = *LoadTarget("micro")},
      .effort = Effort::kFast,
      .weights = {.granularity = Granularity::kTensor}};
};

TEST_F(MicroTarget, TheSummaryIsInMicrosArithmetic) {
  options_.run.device = Device::kReference;
  const Summary summary = Quantize();
  const auto noise_in = [&](Runtime runtime) {
    options_.run.runtime = runtime;
    const auto compared = CompareModels(source_, result_, {options_.run});
    return compared->check->outputs[0].error.noise;
  };
  ASSERT_NE(noise_in(Runtime::kMicro), noise_in(Runtime::kLiteRt));
  EXPECT_NEAR(summary.check->outputs[0].error.noise, noise_in(Runtime::kMicro),
              1e-9);
}

TEST_F(MicroTarget, RunTakesTheExactKernels) {
  Quantize();
  RunOptions run = options_.run;
  run.runtime = Runtime::kMicro;
  const Buffer by_default = RunModel(result_, run)->front().data;
  run.keeps_device = true;
  EXPECT_FALSE(RunModel(result_, run)->front().data == by_default);
  run.device = Device::kReference;
  EXPECT_TRUE(RunModel(result_, run)->front().data == by_default);
}

}  // namespace
}  // namespace qcast
