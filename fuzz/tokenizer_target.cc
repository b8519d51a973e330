// Tokenizers, as a bundle or --tokenizer brings them.

#include "data/text/documents.h"
#include "fuzz/support.h"

void qcast::fuzz::Try(std::string_view input) {
  const auto tokenizer =
      LoadTokenizer({.bundled_tokenizer = Buffer::Own(std::string(input))});
  if (!tokenizer.ok()) return;
  (*tokenizer)
      ->Decode((*tokenizer)->Encode("It's 12 caf\u00E9s,\n<s>  \u4F60"));
}
