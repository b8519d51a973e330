#include "report/text/columns.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace qcast {

std::string Printable(std::string text) {
  std::ranges::replace_if(
      text, [](char c) { return absl::ascii_iscntrl(c); }, '?');
  return text;
}

std::string Columns(const Rows& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      widths[i] = std::max(widths[i], row[i].size());
    }
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      absl::StrAppendFormat(&line, "  %-*s", widths[i], Printable(row[i]));
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

std::string Shortened(const std::string& name) {
  constexpr size_t kLongest = 60;
  if (name.size() <= kLongest) return name;
  size_t start = name.size() - kLongest + 3;
  // Not inside a character of UTF-8.
  while (start < name.size() && (name[start] & 0xC0) == 0x80) ++start;
  return "..." + name.substr(start);
}

}  // namespace qcast
