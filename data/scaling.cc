#include "data/scaling.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace qcast {
namespace {

std::string Listed(const std::vector<float>& numbers, float absent) {
  if (numbers.empty()) return absl::StrCat(absent);
  return std::ranges::count(numbers, numbers[0]) == std::ssize(numbers)
             ? absl::StrCat(numbers[0])
             : absl::StrJoin(numbers, ",");
}

}  // namespace

// From the standard deviation of photos, about a fifth of 255, to all 8 bits.
bool Normalization::is_for_bytes() const {
  return !std.empty() && std::ranges::all_of(std, [](float x) {
    return x >= 50 && x <= 256;
  }) && std::ranges::all_of(mean, [](float x) { return x <= 255; });
}

std::string Normalization::AsFlags() const {
  const std::string means = Listed(mean, 0);
  return absl::StrCat(means == "0" ? "" : "--mean " + means + " ", "--std ",
                      Listed(std, 1));
}

std::vector<std::string> Scaling::DifferenceFrom(const Scaling& other) const {
  const auto words = [](const Scaling& scaling) {
    return std::vector<std::string>{
        scaling.normalization.AsFlags() + (scaling.bgr ? " --bgr" : ""),
        scaling.sample_rate > 0 ? absl::StrCat(scaling.sample_rate, " Hz") : "",
        scaling.columns.empty()
            ? ""
            : "the columns " + absl::StrJoin(scaling.columns, ", ")};
  };
  const std::vector<std::string> own = words(*this);
  const std::vector<std::string> others = words(other);
  for (size_t i = 0; i < own.size(); ++i) {
    if (own[i] != others[i] && !own[i].empty() && !others[i].empty()) {
      return {own[i], others[i]};
    }
  }
  return {};
}

}  // namespace qcast
