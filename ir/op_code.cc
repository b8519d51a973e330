#include "ir/op_code.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace qcast {
namespace {

#define QCAST_NAME(name) #name,
constexpr std::string_view kNames[] = {QCAST_OPERATORS(QCAST_NAME)};

// In the order of their codes, which end at -1.
constexpr std::string_view kCustomNames[] = {"AudioSpectrogram",
                                             "Mfcc",
                                             "TFLite_Detection_PostProcess",
                                             "MaxPoolingWithArgmax2D",
                                             "MaxUnpooling2D",
                                             "Landmarks2TransformMatrix",
                                             "TransformLandmarks",
                                             "TransformTensorBilinear"};

}  // namespace

std::string ToString(OpCode code) {
  const auto index = static_cast<int>(code);
  if (index < 0 && index >= -std::ssize(kCustomNames)) {
    return std::string(std::end(kCustomNames)[index]);
  }
  return index >= 0 && index < std::ssize(kNames)
             ? std::string(kNames[index])
             : absl::StrCat("BUILTIN_", index);
}

std::optional<OpCode> FindBuiltin(const std::string& name) {
  const auto* place = std::ranges::find(kNames, name);
  if (place == std::end(kNames)) return std::nullopt;
  return static_cast<OpCode>(place - kNames);
}

std::optional<OpCode> FindCustom(const std::string& name) {
  const auto* place = std::ranges::find(kCustomNames, name);
  if (place == std::end(kCustomNames)) return std::nullopt;
  return static_cast<OpCode>(place - std::end(kCustomNames));
}

}  // namespace qcast
