#include "base/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <map>
#include <mutex>
#include <new>

#include "base/status.h"

namespace qcast {
namespace {

PCRE2_SPTR Bytes(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

auto NewMatch(const pcre2_code* code) {
  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create_from_pattern(code, nullptr),
      pcre2_match_data_free);
  if (match == nullptr) throw std::bad_alloc();
  return match;
}

}  // namespace

absl::StatusOr<Pattern> Pattern::CompileForSearch(const std::string& text) {
  return Compile(text, PCRE2_UTF | PCRE2_UCP);
}

absl::StatusOr<Pattern> Pattern::Compile(const std::string& text) {
  return Compile(text, PCRE2_UTF | PCRE2_UCP | PCRE2_MATCH_INVALID_UTF);
}

const Pattern& Pattern::Constant(const std::string& text) {
  static auto* const known = new std::map<std::string, Pattern>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (!known->contains(text)) known->emplace(text, Compile(text, 0).value());
  return known->at(text);
}

absl::StatusOr<Pattern> Pattern::Compile(const std::string& text,
                                         uint32_t flags) {
  int error = 0;
  PCRE2_SIZE place = 0;
  pcre2_code* code =
      pcre2_compile(Bytes(text), text.size(), flags, &error, &place, nullptr);
  if (code == nullptr) {
    std::array<PCRE2_UCHAR, 256> message{};
    pcre2_get_error_message(error, message.data(), message.size());
    return Invalid("'", text, "' is no regular expression (",
                   reinterpret_cast<const char*>(message.data()), ")");
  }
  Pattern pattern;
  pattern.text_ = text;
  pattern.code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  return pattern;
}

std::optional<Pattern::Groups> Pattern::Match(std::string_view subject,
                                              Extent extent) const {
  const auto* code = static_cast<const pcre2_code*>(code_.get());
  const auto match = NewMatch(code);
  const uint32_t flags = (extent != Extent::kAnywhere ? PCRE2_ANCHORED : 0) |
                         (extent == Extent::kWhole ? PCRE2_ENDANCHORED : 0);
  const int count = pcre2_match(code, Bytes(subject), subject.size(), 0, flags,
                                match.get(), nullptr);
  if (count < 0) return std::nullopt;
  Groups groups(pcre2_get_ovector_count(match.get()));
  const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(match.get());
  for (int i = 0; i < count; ++i, ends += 2) {
    if (ends[0] != PCRE2_UNSET)
      groups[i] = subject.substr(ends[0], ends[1] - ends[0]);
  }
  return groups;
}

std::vector<std::string_view> Pattern::FindAll(std::string_view subject) const {
  const auto* code = static_cast<const pcre2_code*>(code_.get());
  const auto match = NewMatch(code);
  const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(match.get());
  std::vector<std::string_view> found;
  // The first call checks the whole subject, which each other would do again.
  for (size_t start = 0;
       pcre2_match(code, Bytes(subject), subject.size(), start,
                   PCRE2_NOTEMPTY | (start > 0 ? PCRE2_NO_UTF_CHECK : 0),
                   match.get(), nullptr) >= 0 &&
       ends[0] >= start && ends[1] > ends[0];
       start = ends[1]) {
    found.push_back(subject.substr(ends[0], ends[1] - ends[0]));
  }
  return found;
}

}  // namespace qcast
