// The library's header has an absl::string_view of its own, so this file may
// include nothing of Abseil.

#include <sentencepiece_processor.h>

#include "data/text/tokenizer.h"

namespace qcast {
namespace {

class SentencePiece final : public Tokenizer {
 public:
  bool Load(std::string_view model) {
    if (model.empty() || !processor_.LoadFromSerializedProto(model).ok())
      return false;
    // A model without a first token, such as T5, marks the end instead.
    if (processor_.bos_id() >= 0) {
      prefix = {processor_.bos_id()};
    } else if (processor_.eos_id() >= 0) {
      suffix = {processor_.eos_id()};
    }
    return true;
  }

  Tokens Encode(std::string_view text) const override {
    return processor_.EncodeAsIds(text);
  }

  std::string Decode(std::span<const int> tokens) const override {
    Tokens known(tokens.begin(), tokens.end());
    std::erase_if(known,
                  [&](int id) { return id >= processor_.GetPieceSize(); });
    return processor_.DecodeIds(known);
  }

  bool Has(const std::string& piece) const override {
    return !processor_.IsUnknown(processor_.PieceToId(piece));
  }

 private:
  sentencepiece::SentencePieceProcessor processor_;
};

}  // namespace

std::unique_ptr<Tokenizer> ParseSentencePiece(std::string_view model) {
  auto tokenizer = std::make_unique<SentencePiece>();
  return tokenizer->Load(model) ? std::move(tokenizer) : nullptr;
}

}  // namespace qcast
