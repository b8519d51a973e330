#include <bit>
#include <cmath>

#include "quant/choose.h"
#include "quant/dense.h"
#include "quant/float16.h"
#include "quant/type_text.h"
#include "tests/test_util.h"

namespace qcast {
namespace {

TEST(TypeTextTest, RoundTripsInMlirSpelling) {
  for (const char* text : {"!quant.uniform<i8:f32, 0.0125:-24>",
                           "!quant.uniform<i8<-127:127>:f32:3, {0.075,0.073}>",
                           "!quant.uniform<u8:f32:0, {1.0:128,2.5E-7:3}>",
                           "!quant.uniform<i32:f32, 3.9370078740157481E-9>"}) {
    EXPECT_EQ(ToString(ParseUniformType(text).value()), text);
  }
  const char* calibrated = "!quant.calibrated<f32<-4.0:4.0>>";
  EXPECT_EQ(ToString(ParseCalibratedType(calibrated).value()), calibrated);
  EXPECT_EQ(ParseUniformType("!quant.uniform< i8 : f32 , 1.250000e-02 : -24 >")
                .value(),
            UniformType::PerTensor(StorageType::Int8(), 0.0125, -24).value());
}

TEST(TypeTextTest, RefusesWhatIsNoValidType) {
  for (const auto& [text, cause] :
       {std::pair("i8:f32, 0.0>", "scale 0"),
        {"i8:f32, nan>", "scale nan"},
        {"i8:f32, 1.0E-40>", "normal float32"},
        {"i8:f32, 1.0:128>", "zero point 128"},
        {"i8<-200:5>:f32, 1.0>", "does not fit 8 bits"},
        {"i33:f32, 1.0>", "33 bits"},
        {"i8:f32:-1, {1.0}>", "negative"},
        {"i8:f32:0, {}>", "expected a number"},
        {"i8:f32, 1.0> x", "expected the end"},
        {"i8", "column 18"}}) {
    EXPECT_TRUE(FailsWith(
        ParseUniformType(std::string("!quant.uniform<") + text).status(),
        cause));
  }
  EXPECT_TRUE(FailsWith(
      ParseCalibratedType("!quant.calibrated<f32<4.0:-4.0>>").status(),
      "lower end first"));
}

TEST(UniformTypeTest, RoundsTiesToEvenAndSaturates) {
  const UniformType type =
      *UniformType::PerTensor(StorageType::Int8().Narrow(), 0.5, 3);
  for (const auto& [real, code] : {std::pair(0.25F, 3),
                                   {0.75F, 5},
                                   {-0.25F, 3},
                                   {1e9F, 127},
                                   {-INFINITY, -127}}) {
    EXPECT_EQ(type.Quantize(real), code) << real;
  }
  for (int code = -127; code <= 127; ++code) {
    EXPECT_EQ(type.Quantize(type.Dequantize(code)), code);
  }
  EXPECT_EQ(
      UniformType::PerTensor(StorageType::Int32(), 3, 0)->Quantize(0x1p30F),
      357913941);
}

TEST(DenseTest, EqualsTheScalarFunctionsOnEveryAxis) {
  Random random(1);
  const Shape shape = {3, 3, 37};
  std::vector<float> values = random.Normal(NumElements(shape), 4);
  values[5] = NAN;
  values[6] = INFINITY;
  for (int axis = 0; axis < 3; ++axis) {
    std::vector<double> scales;
    std::vector<int64_t> zero_points;
    for (int c = 0; c < shape[axis]; ++c) {
      scales.push_back(0.01 * (c + 1));
      zero_points.push_back(random.Between(-100, 100));
    }
    const UniformType type =
        *UniformType::PerAxis(StorageType::Int8(), axis, scales, zero_points);
    std::vector<int8_t> codes(values.size());
    std::vector<float> back(values.size());
    QuantizeDense(values.data(), shape, type, codes.data());
    DequantizeDense(codes.data(), shape, type, back.data());
    for (int i = 0; i < std::ssize(values); ++i) {
      const int64_t channel = i / StridesOf(shape)[axis] % shape[axis];
      ASSERT_EQ(codes[i], type.Quantize(values[i], channel));
      ASSERT_EQ(back[i], type.Dequantize(codes[i], channel));
    }
  }
}

TEST(DenseTest, ExtremesLeaveOutNanAndSentinelsAnywhere) {
  for (size_t position = 2; position < 150; ++position) {
    for (const float odd : {NAN, -INFINITY, -3e38F, 0.0F}) {
      std::vector<float> values(150, 1);
      values[0] = -2;
      values[1] = 5;
      values[position] = odd;
      const Extremes found = FindExtremes(values);
      ASSERT_EQ(found.range, (Range{-2, 5}));
      ASSERT_EQ(found.has_nan, std::isnan(odd));
      ASSERT_EQ(found.has_sentinel, odd < 0);
    }
  }
}

TEST(ChooseTest, ActivationsHoldZeroExactly) {
  EXPECT_EQ(ToString(*ChooseActivationType({10, 255}, StorageType::Int8())),
            "!quant.uniform<i8:f32, 1.0:-128>");
  EXPECT_EQ(ToString(*ChooseActivationType({-50, 77.5}, StorageType::UInt8())),
            "!quant.uniform<u8:f32, 0.5:100>");
  EXPECT_EQ(ToString(*ChooseActivationType({-32767, 1}, StorageType::Int16())),
            "!quant.uniform<i16:f32, 1.0>");
  EXPECT_GT(ChooseActivationType({0, 0}, StorageType::Int8())->scale(),
            0x1p-26);
}

TEST(ChooseTest, WeightsAreSymmetricAndMakeRoomForTheirBias) {
  const std::vector<float> weights = {0, 0, -254, 1};
  const Shape shape = {2, 2};
  EXPECT_EQ(ToString(*ChooseWeightType(weights, shape, {.axis = 0})),
            "!quant.uniform<i8<-127:127>:f32:0, {3.9370078740157481E-9,2.0}>");
  const std::vector<float> bias = {1, 1};
  const UniformType input =
      *UniformType::PerTensor(StorageType::Int8(), 0.01, 0);
  const UniformType type = *ChooseWeightType(
      weights, shape, {.axis = 0, .bias = bias, .input_scale = input.scale()});
  const UniformType bias_type = *BiasType(input, type);
  EXPECT_FLOAT_EQ(bias_type.Dequantize(bias_type.Quantize(1, 0), 0), 1);
  EXPECT_EQ(type.scale(1), 2);
  EXPECT_TRUE(FailsWith(
      ChooseWeightType(std::vector{NAN}, Shape{1}, {}).status(), "NaN"));
}

TEST(Float16Test, RoundTripsEveryCodeAndRoundsTiesToEven) {
  for (uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
    if (const float value = FromFloat16(bits); !std::isnan(value)) {
      ASSERT_EQ(ToFloat16(value), bits);
    }
  }
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    ASSERT_EQ(ToFloat16((FromFloat16(bits) + FromFloat16(bits + 1)) / 2),
              bits + bits % 2);
  }
  EXPECT_EQ(FromFloat16(0x3C00), 1);
  EXPECT_EQ(FromFloat16(ToFloat16(-1e6F)), -65504);
}

}  // namespace
}  // namespace qcast
