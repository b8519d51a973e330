#include "pipeline/option_value.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace qcast {
namespace {

// NaN for what is no number.
std::vector<double> Parse(const OptionValue& value, char separator = ',') {
  if (!value.numbers.empty()) return value.numbers;
  std::vector<double> numbers;
  for (const auto part : absl::StrSplit(value.text, separator)) {
    if (!absl::SimpleAtod(part, &numbers.emplace_back())) numbers.back() = NAN;
  }
  return numbers;
}

}  // namespace

OptionValue OptionValue::Named() const {
  const size_t equals = text.rfind('=');
  if (!name.empty() || equals == std::string::npos) return *this;
  return {text.substr(0, equals), text.substr(equals + 1)};
}

template <typename T>
absl::StatusOr<std::vector<T>> OptionValue::Numbers(char separator) const {
  const std::vector<std::string> parts = absl::StrSplit(text, separator);
  std::vector<T> values;
  for (const double number : Parse(*this, separator)) {
    QCAST_REQUIRE(
        std::abs(number) <= std::numeric_limits<T>::max() &&
            (std::is_floating_point_v<T> || number == std::floor(number)),
        "'", numbers.empty() ? parts[values.size()] : absl::StrCat(number),
        "' is not a valid number");
    values.push_back(static_cast<T>(number));
  }
  return values;
}

template absl::StatusOr<std::vector<int>> OptionValue::Numbers(char) const;
template absl::StatusOr<std::vector<float>> OptionValue::Numbers(char) const;

absl::StatusOr<double> OptionValue::Amount() const {
  const std::vector<double> amounts = Parse(*this);
  QCAST_REQUIRE(
      amounts.size() == 1 && std::isfinite(amounts[0]) && amounts[0] >= 0,
      "give a number, zero or more");
  return amounts[0];
}

absl::StatusOr<double> OptionValue::Size() const {
  constexpr std::pair<const char*, double> kUnits[] = {
      {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}, {"kb", 1e3},
      {"mb", 1e6},     {"gb", 1e9},     {"k", 1e3},      {"m", 1e6},
      {"g", 1e9},      {"b", 1},        {"%", 0.01},     {"", 1}};
  const std::string lower = absl::AsciiStrToLower(text);
  const auto& [unit, factor] = *std::ranges::find_if(
      kUnits, [&](const auto& entry) { return lower.ends_with(entry.first); });
  const OptionValue bare = {"", std::string(absl::StripSuffix(lower, unit)),
                            numbers};
  const double size = factor * bare.Amount().value_or(0);
  const bool is_share = size <= 1;
  QCAST_REQUIRE(
      std::isfinite(size) && size > 0 &&
          (lower.ends_with('%') ? is_share : !is_share || *unit == 0),
      "give a size such as 90MB, or a share of the source such as 0.17");
  return size;
}

}  // namespace qcast
