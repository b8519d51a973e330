#include "data/source.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "ir/convert.h"
#include "quant/dense.h"

namespace qcast {
namespace {

absl::StatusOr<Tensor> Normalize(Tensor array,
                                 const Normalization& normalization) {
  const size_t channels =
      std::max(normalization.mean.size(), normalization.std.size());
  if (channels == 0) return array;
  std::optional<int> axis;
  if (channels > 1) {
    // The channels are last, or else first after the batch, if there is one.
    for (const int candidate : {0, 1, array.rank() - 1}) {
      if (candidate == 0 && array.rank() != 3) continue;
      if (candidate >= 0 && candidate < array.rank() &&
          std::cmp_equal(array.shape[candidate], channels)) {
        axis = candidate;
      }
    }
    QCAST_REQUIRE(axis, "--mean and --std give ", channels,
                  " channels, which the shape ", ToString(array.shape),
                  " does not have. Give one number, or one per channel.");
  }
  const auto pick = [](const std::vector<float>& list, size_t channel,
                       float absent) {
    return list.empty() ? absent : list[channel % list.size()];
  };
  const ChannelLayout layout(array.shape, axis);
  const std::span<const float> given = array.values<float>();
  std::vector<float> values(given.size());
  for (int64_t channel = 0; channel < layout.channels; ++channel) {
    const float mean = pick(normalization.mean, channel, 0);
    const float deviation = pick(normalization.std, channel, 1);
    for (int64_t repeat = 0; repeat < layout.repeats; ++repeat) {
      const int64_t start = (repeat * layout.channels + channel) * layout.run;
      for (int64_t i = start; i < start + layout.run; ++i) {
        values[i] = (given[i] - mean) / deviation;
      }
    }
  }
  array.data = Buffer::Own(std::move(values));
  return array;
}

// Minus infinity is let through: it is how attention masks are written.
absl::Status CheckNumbers(std::span<const float> values) {
  const Extremes extremes = FindExtremes(values);
  if (!extremes.has_nan && !extremes.has_sentinel) return absl::OkStatus();
  const auto bad = std::ranges::find_if(
      values, [](float x) { return !(x < Range::kInfinity); });
  QCAST_REQUIRE(bad == values.end(), "element ", bad - values.begin(), " is ",
                std::isnan(*bad) ? "NaN" : "infinite",
                ". Repair or remove that sample.");
  return absl::OkStatus();
}

// For ids, masks and the like, which must arrive exactly.
absl::StatusOr<Tensor> CastExactly(Tensor array, ElementType type) {
  if (array.type == ElementType::FLOAT16) {
    QCAST_ASSIGN_OR_RETURN(array, ToFloat32(array));
  }
  std::vector<long double> values;
  VisitElementType(array.type, [&]<typename T>(T) {
    values.assign(array.values<T>().begin(), array.values<T>().end());
  });
  bool fits = false;
  VisitElementType(type, [&]<typename T>(T) {
    using Limits = std::numeric_limits<T>;
    const long double highest = type == ElementType::BOOL ? 1 : Limits::max();
    fits = std::ranges::all_of(values, [&](long double value) {
      return value >= Limits::lowest() && value <= highest &&
             (!Limits::is_integer || value == std::floor(value));
    });
    if (fits) {
      array.data = Buffer::Own(std::vector<T>(values.begin(), values.end()));
    }
  });
  QCAST_REQUIRE(fits, "it holds a value that the input's type, ",
                ToString(type), ", cannot. Give data of that type.");
  array.type = type;
  return array;
}

}  // namespace

absl::Status Source::ScalePixels() {
  const Tensor& input = to.input;
  Normalization& normalization = to.scaling.normalization;
  // A uint8 input takes pixels as they are, whatever the metadata says.
  if (!normalization.empty() || !to.is_scaled() ||
      input.type == ElementType::UINT8) {
    return absl::OkStatus();
  }
  QCAST_REQUIRE(to.metadata.ok(), to.metadata.status().message(),
                ", so the pixels' scale is unknown. Give it with --mean and "
                "--std.");
  normalization = to.metadata->normalization;
  if (!normalization.empty()) {
    notes.push_back(absl::StrCat(
        "the pixels for input '", input.name, "' get ", normalization.AsFlags(),
        " from the model's TFLITE_METADATA. Give either flag to override."));
  }
  // A quantized input that reaches so far is made for pixels as they are.
  lacks_scale = normalization.empty() &&
                !(input.quantization && input.quantization->range().max > 128);
  return absl::OkStatus();
}

std::optional<Shape> FitShape(const Shape& given, const Tensor& input) {
  for (const auto& [before, after] :
       {std::pair(1, 0), {0, 0}, {1, 1}, {0, 1}}) {
    Shape shape = given;
    shape.insert(shape.begin(), before, 1);
    shape.insert(shape.end(), after, 1);
    if (std::ranges::equal(shape, input.open_shape(), [](int size, int wanted) {
          return size == wanted || wanted < 0;
        })) {
      return shape;
    }
  }
  const auto squeezed = [](Shape shape) {
    std::erase(shape, 1);
    return shape;
  };
  if (squeezed(given) == squeezed(input.shape)) return input.shape;
  return std::nullopt;
}

absl::Status WrongShape(const std::string& given, const Tensor& input) {
  Shape wanted = input.open_shape();
  if (!wanted.empty() && std::abs(wanted[0]) == 1) wanted.erase(wanted.begin());
  return Invalid("the shape ", given, " does not fit input '", input.name,
                 "' of shape ", ToString(input.open_shape()),
                 ". Give N samples as an array of shape [N",
                 wanted.empty() ? "" : ", ", absl::StrJoin(wanted, ", "), "].");
}

absl::StatusOr<Tensor> AdaptToInput(Tensor array, const Tensor& input,
                                    const Normalization& normalization) {
  const std::optional<Shape> shape = FitShape(array.shape, input);
  if (!shape) return WrongShape(ToString(array.shape), input);
  array.shape = *shape;
  if (!input.is_float() && !input.quantization) {
    return array.type == input.type ? array
                                    : CastExactly(std::move(array), input.type);
  }
  if (input.quantization && array.type == input.type && normalization.empty() &&
      !array.quantization) {
    array.quantization = input.quantization;  // Raw codes.
    return array;
  }
  QCAST_ASSIGN_OR_RETURN(array, ToFloat32(array));
  QCAST_ASSIGN_OR_RETURN(array, Normalize(std::move(array), normalization));
  QCAST_RETURN_IF_ERROR(CheckNumbers(array.values<float>()));
  return input.quantization ? Quantize(array, *input.quantization) : array;
}

}  // namespace qcast
