#include "formats/mlir/scanner.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"

namespace qcast::mlir {
namespace {

bool IsInWord(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '$' || c == '.';
}

template <typename Predicate>
size_t SpanOf(std::string_view text, size_t from, const Predicate& holds) {
  while (from < text.size() && holds(text[from])) ++from;
  return from;
}

}  // namespace

std::string PlaceOf(std::string_view text, const char* place) {
  const std::string_view before = text.substr(0, place - text.data());
  return absl::StrCat("line ", std::ranges::count(before, '\n') + 1,
                      ", column ", before.size() - before.rfind('\n'));
}

std::string Unquote(std::string_view token) {
  if (token.size() < 2 || token[0] != '"') return std::string(token);
  std::string text;
  for (size_t i = 1; i + 1 < token.size(); ++i) {
    if (token[i] != '\\') {
      text += token[i];
      continue;
    }
    const char* digits = &token[++i];
    uint8_t byte = 0;
    if (i + 2 < token.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      text += static_cast<char>(byte);
      ++i;
    } else {
      text += *digits == 'n' ? '\n' : *digits == 't' ? '\t' : *digits;
    }
  }
  return text;
}

void Scanner::Fail(const std::string& cause, const char* place) {
  if (!ok()) return;
  status_ =
      Invalid(PlaceOf(text_, place != nullptr ? place : Here()), ": ", cause);
  rest_.remove_prefix(rest_.size());
}

void Scanner::FailToFind(const std::string& expected) {
  Fail("expected " + expected + (AtEnd() ? ", but the text ends" : ""));
}

const char* Scanner::Here() {
  while (true) {
    rest_.remove_prefix(SpanOf(rest_, 0, absl::ascii_isspace));
    if (!rest_.starts_with("//")) return rest_.data();
    rest_.remove_prefix(std::min(rest_.find_first_of("\r\n"), rest_.size()));
  }
}

std::string_view Scanner::Since(const char* start) const {
  if (last_end_ == nullptr || last_end_ < start) return {start, start};
  return {start, last_end_};
}

std::string_view Scanner::Take(size_t size) {
  const std::string_view token = rest_.substr(0, size);
  rest_.remove_prefix(token.size());
  last_end_ = rest_.data();
  return token;
}

bool Scanner::AtEnd() {
  Here();
  return rest_.empty();
}

char Scanner::Peek() { return AtEnd() ? '\0' : rest_[0]; }

bool Scanner::Accept(std::string_view symbols) {
  if (AtEnd() || !rest_.starts_with(symbols)) return false;
  Take(symbols.size());
  return true;
}

void Scanner::Expect(std::string_view symbols) {
  if (!Accept(symbols)) FailToFind("'" + std::string(symbols) + "'");
}

std::string_view Scanner::PeekWord() {
  if (!absl::ascii_isalpha(Peek()) && Peek() != '_') return rest_.substr(0, 0);
  return rest_.substr(0, SpanOf(rest_, 0, IsInWord));
}

bool Scanner::AcceptWord(std::string_view word) {
  return PeekWord() == word && Accept(word);
}

std::string_view Scanner::Word() {
  const size_t size = PeekWord().size();
  if (size == 0) FailToFind("a name");
  return Take(size);
}

std::string_view Scanner::Name(char sigil) {
  const char* start = Here();
  Expect({&sigil, 1});
  if (rest_.starts_with('"')) {
    String();
  } else if (Take(SpanOf(rest_, 0, [](char c) {
               return IsInWord(c) || c == '-';
             })).empty()) {
    FailToFind("a name");
  }
  return Since(start);
}

std::string_view Scanner::String() {
  if (Peek() != '"') FailToFind("a string");
  for (size_t end = rest_.find('"', 1); end != std::string_view::npos;
       end = rest_.find('"', end + 1)) {
    // An odd number of backslashes escapes it.
    if ((end - rest_.find_last_not_of('\\', end - 1)) % 2 == 1) {
      return Take(end + 1);
    }
  }
  Fail("this string does not end");
  return rest_;
}

std::string_view Scanner::Number() {
  size_t end = Peek() == '-' ? 1 : 0;
  if (end >= rest_.size() || !absl::ascii_isdigit(rest_[end])) {
    FailToFind("a number");
    return rest_;
  }
  if (rest_.substr(end).starts_with("0x")) {
    return Take(SpanOf(rest_, end + 2, absl::ascii_isxdigit));
  }
  end = SpanOf(rest_, end,
               [](char c) { return absl::ascii_isdigit(c) || c == '.'; });
  if (end + 1 < rest_.size() && absl::ascii_tolower(rest_[end]) == 'e') {
    end = SpanOf(rest_, end + 2, absl::ascii_isdigit);
  }
  return Take(end);
}

std::string_view Scanner::Dimension() {
  const char first = Peek();
  const std::string_view size = Take(
      first == '?' || first == '*' ? 1 : SpanOf(rest_, 0, absl::ascii_isdigit));
  if (!size.empty()) Expect("x");
  return size;
}

std::string_view Scanner::Balanced() {
  const char* start = Here();
  int64_t depth = 0;
  do {
    if (Peek() == '"') {
      String();
    } else if (AtEnd()) {
      Fail("this bracket is not closed", start);
    } else if (!Accept("->")) {
      const char c = Take(1)[0];
      if (c == '<' || c == '(' || c == '[' || c == '{') ++depth;
      if (c == '>' || c == ')' || c == ']' || c == '}') --depth;
    }
  } while (depth > 0 && ok());
  const std::string_view whole = Since(start);
  return ok() && whole.size() >= 2 ? whole.substr(1, whole.size() - 2) : rest_;
}

}  // namespace qcast::mlir
