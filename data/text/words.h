// The stages of a tokenizer.json that turn text into words.

#ifndef QCAST_DATA_TEXT_WORDS_H_
#define QCAST_DATA_TEXT_WORDS_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace qcast {

constexpr std::string_view kMetaspace = "\u2581";

// `is_first` is whether the words start the text.
using WordStage =
    std::function<void(std::vector<std::string>& words, bool is_first)>;

// Adds those of a normalizer or a pre-tokenizer. Throws what the JSON library
// does.
absl::Status ReadWordStages(const json::Json& spec,
                            std::vector<WordStage>& stages);

// The character that stands for a byte in a byte-level vocabulary.
const std::string& ByteCharacter(unsigned char byte);

std::vector<std::string_view> Characters(std::string_view text);

}  // namespace qcast

#endif  // QCAST_DATA_TEXT_WORDS_H_
