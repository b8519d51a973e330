// The tokens of MLIR text.

#ifndef QCAST_FORMATS_MLIR_SCANNER_H_
#define QCAST_FORMATS_MLIR_SCANNER_H_

#include <string>
#include <string_view>

#include "base/status.h"

namespace qcast::mlir {

// "line 3, column 14"
std::string PlaceOf(std::string_view text, const char* place);

// The characters of a string literal. Any other token stays as it is.
std::string Unquote(std::string_view token);

// Reads from the front of a text, past spaces and comments. After its first
// failure it is at the end, so callers need only check once.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text), rest_(text) {}

  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }
  void Fail(const std::string& cause, const char* place = nullptr);

  // Where the next token starts, and the text from a place to the last token.
  const char* Here();
  std::string_view Since(const char* start) const;

  char Peek();  // Zero at the end.
  bool AtEnd();
  bool Accept(std::string_view symbols);
  void Expect(std::string_view symbols);

  // A bare identifier, or nothing.
  std::string_view PeekWord();
  bool AcceptWord(std::string_view word);
  std::string_view Word();

  // With its sigil or its quotes.
  std::string_view Name(char sigil);
  std::string_view String();
  std::string_view Number();
  // One size of a shape with its `x`; nothing if there is none.
  std::string_view Dimension();

  // What stands between an opening bracket and its match.
  std::string_view Balanced();

  // Items with commas between them, up to and with `close`.
  template <typename Read>
  void List(std::string_view close, const Read& read) {
    if (Accept(close)) return;
    do {
      read();
    } while (Accept(","));
    Expect(close);
  }

 private:
  std::string_view Take(size_t size);
  void FailToFind(const std::string& expected);

  std::string_view text_;
  std::string_view rest_;
  const char* last_end_ = nullptr;
  absl::Status status_;
};

}  // namespace qcast::mlir

#endif  // QCAST_FORMATS_MLIR_SCANNER_H_
