// Regular expressions as Python has them, by PCRE2.

#ifndef QCAST_BASE_PATTERN_H_
#define QCAST_BASE_PATTERN_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace qcast {

class Pattern {
 public:
  // The whole match, and then each group. One that took no part is empty.
  using Groups = std::vector<std::string_view>;
  enum class Extent { kAnywhere, kStart, kWhole };

  // A user's pattern, which reads UTF-8.
  static absl::StatusOr<Pattern> Compile(const std::string& text);
  // The same for FindAll, whose subjects must be valid UTF-8.
  static absl::StatusOr<Pattern> CompileForSearch(const std::string& text);
  // One of the program's own, which reads bytes. It lasts as long as the
  // program.
  static const Pattern& Constant(const std::string& text);

  std::optional<Groups> Match(std::string_view subject,
                              Extent extent = Extent::kAnywhere) const;

  // The matches that are not empty, in order.
  std::vector<std::string_view> FindAll(std::string_view subject) const;

  const std::string& text() const { return text_; }

 private:
  static absl::StatusOr<Pattern> Compile(const std::string& text,
                                         uint32_t flags);

  std::string text_;
  std::shared_ptr<void> code_;
};

}  // namespace qcast

#endif  // QCAST_BASE_PATTERN_H_
