#include "data/lines.h"

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace qcast {

absl::StatusOr<std::vector<std::string>> ReadLines(const std::string& path) {
  QCAST_ASSIGN_OR_RETURN(const Buffer file, ReadText(path));
  const std::string text =
      absl::StrReplaceAll({file.data(), file.size()},
                          {{"\r\n", "\n"}, {"\r", "\n"}, {"\uFEFF", ""}});
  std::vector<std::string> lines = absl::StrSplit(text, '\n');
  if (!lines.empty() && lines.back().empty()) lines.pop_back();
  return lines;
}

}  // namespace qcast
