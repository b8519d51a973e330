// Which of the user's data to read, and how.

#ifndef QCAST_DATA_DATA_OPTIONS_H_
#define QCAST_DATA_DATA_OPTIONS_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "data/source.h"

namespace qcast {

// One of `count` equal, consecutive parts of the samples.
struct Shard {
  int index = 0;
  int count = 1;

  auto operator<=>(const Shard&) const = default;
};

// An output whose value becomes an input of the next sample.
struct Feedback {
  std::string output;
  std::string input;

  auto operator<=>(const Feedback&) const = default;
};

// What passes from one sample to the next. By default nothing does.
struct StateOptions {
  bool any() const { return keep || !feedback.empty(); }

  bool keep = false;  // Variables and recurrent state.
  std::vector<Feedback> feedback;
};

struct DataOptions {
  bool has_tokenizer() const {
    return !tokenizer.empty() || bundled_tokenizer.has_value();
  }

  // Each is [SIGNATURE:][INPUT=]PATH. Several for one input follow each other.
  std::vector<std::string> paths;
  // They stand in for .npy files of those names, here and as labels.
  std::map<std::string, Tensor> arrays;
  Normalization normalization;
  // For the inputs that it names, each list in place of that above.
  std::map<std::string, Normalization> input_normalizations;
  // At most this many for each signature, spread over all. Zero for no limit.
  int64_t max_samples = 0;
  Shard shard;
  StateOptions state;
  FormatOptions format;
  // The places of samples that are left out. The others keep their indices, so
  // labels stay aligned and shards agree.
  std::set<std::string> skipped;
  bool skip_unreadable = false;  // SurveyData then adds to `skipped`.
  std::string tokenizer;         // A path. It takes the place of the bundle's.
  Buffer bundled_tokenizer;
  // For a Decoder's texts, where there is no `max_samples`.
  int64_t max_texts = 64;
  // Whether a Decoder gets the texts that it writes for its encoder's samples.
  bool generates = false;
};

// A value for one input. The name may be empty if the model has one input.
template <typename T>
struct ForInput {
  std::string input;
  T value;
};

}  // namespace qcast

#endif  // QCAST_DATA_DATA_OPTIONS_H_
