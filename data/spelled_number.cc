#include "data/spelled_number.h"

#include <re2/re2.h>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"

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
  static const LazyRE2 kGrouped = {R"([-+]?[1-9]\d{0,2}( \d{3})+(\.\d*)?)"};
  if (absl::StrContains(plain, ' ')) {
    if (!RE2::FullMatch(plain, *kGrouped)) return std::nullopt;
    std::erase(plain, ' ');
  }
  return absl::SimpleAtod(plain, &value) ? std::optional(value) : std::nullopt;
}

}  // namespace qcast
