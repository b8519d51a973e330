// Text to token ids and back.

#ifndef QCAST_DATA_TEXT_TOKENIZER_H_
#define QCAST_DATA_TEXT_TOKENIZER_H_

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace qcast {

using Tokens = std::vector<int>;

class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  // Of valid UTF-8, without the prefix and the suffix.
  virtual Tokens Encode(std::string_view text) const = 0;
  virtual std::string Decode(std::span<const int> tokens) const = 0;
  // Whether that text is one token.
  virtual bool Has(const std::string& piece) const = 0;

  // What the model expects around a sequence, such as <s> or [SEP].
  Tokens prefix;
  Tokens suffix;
};

// Null if the bytes are no SentencePiece model.
std::unique_ptr<Tokenizer> ParseSentencePiece(std::string_view model);

}  // namespace qcast

#endif  // QCAST_DATA_TEXT_TOKENIZER_H_
