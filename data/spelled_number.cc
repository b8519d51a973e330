#include "data/spelled_number.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "base/pattern.h"

namespace qcast {

std::optional<double> ParseNumber(const std::string& text, char decimal) {
  double value = 0;
  if ((decimal == '.' || !absl::StrContains(text, '.')) &&
      absl::SimpleAtod(text, &value)) {
    return value;
  }
  if (absl::EqualsIgnoreCase(text, "true")) return 1;
  if (absl::EqualsIgnoreCase(text, "false")) return 0;
  // The other mark, a space or an apostrophe may part the thousands.
  std::string plain =
      absl::StrReplaceAll(text, {{decimal == '.' ? "," : ".", " "},
                                 {decimal == '.' ? "." : ",", "."},
                                 {"\u00A0", " "},
                                 {"\u202F", " "},
                                 {"'", " "},
                                 {"\u2019", " "},
                                 {"\u2212", "-"}});
  static const Pattern& grouped =
      Pattern::Constant(R"([-+]?[1-9]\d{0,2}( \d{3})+(\.\d*)?)");
  if (absl::StrContains(plain, ' ')) {
    if (!grouped.Match(plain, Pattern::Extent::kWhole)) return std::nullopt;
    std::erase(plain, ' ');
  }
  return absl::SimpleAtod(plain, &value) ? std::optional(value) : std::nullopt;
}

}  // namespace qcast
