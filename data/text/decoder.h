// A model that writes text in many calls: how its signatures hand on their
// caches, and what their other inputs are for.

#ifndef QCAST_DATA_TEXT_DECODER_H_
#define QCAST_DATA_TEXT_DECODER_H_

#include <optional>
#include <string>
#include <vector>

#include "data/text/text_inputs.h"
#include "ir/graph.h"

namespace qcast {

struct Decoder {
  static constexpr int kNone = -1;

  // Each has one of the three.
  struct Input {
    std::optional<TextInput> kind;
    int state = kNone;
    int encoder_input = kNone;  // The one that it repeats.
  };

  struct Entry {
    EntryPoint point;
    int length = 0;  // The tokens of one call.
    std::vector<Input> inputs;
    std::vector<int> states;  // By output.
  };

  // A signature that gives logits, and has a cache or an encoder. The error
  // says what is missing.
  static absl::StatusOr<Decoder> Find(const Model& model);

  // Without a cache, it takes the whole text in each call.
  Entry decode;
  std::vector<Entry> prefills;  // The longest first.
  std::optional<Entry> encoder;
  int logits = 0;  // Among the outputs of `decode`.
  int vocabulary = 0;
  int context = 0;  // The most tokens of a text.
  bool has_cache = false;
  // What passes from call to call, by the name of the input that takes it.
  std::vector<std::string> states;
};

}  // namespace qcast

#endif  // QCAST_DATA_TEXT_DECODER_H_
