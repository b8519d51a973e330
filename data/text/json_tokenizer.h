// Hugging Face's tokenizer.json. Its own library is Rust, with no packaged C
// interface.

#ifndef QCAST_DATA_TEXT_JSON_TOKENIZER_H_
#define QCAST_DATA_TEXT_JSON_TOKENIZER_H_

#include <memory>
#include <string_view>

#include "base/status.h"
#include "data/text/tokenizer.h"

namespace qcast {

absl::StatusOr<std::unique_ptr<Tokenizer>> ParseJsonTokenizer(
    std::string_view text);

}  // namespace qcast

#endif  // QCAST_DATA_TEXT_JSON_TOKENIZER_H_
