// The .litertlm container: a header, then sections that hold models, tokenizers
// and settings.

#ifndef QCAST_FORMATS_BUNDLE_LITERTLM_H_
#define QCAST_FORMATS_BUNDLE_LITERTLM_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/buffer.h"

namespace qcast {

struct Container {
  struct Section {
    bool is_model = false;   // A whole .tflite file.
    std::string model_type;  // Its role, such as tf_lite_embedder; or empty.
    std::vector<Buffer> pieces;
  };

  // The largest model. ParseContainer makes sure that there is one.
  const Section& main_model() const;

  Buffer header;
  std::vector<Section> sections;
  std::vector<Buffer> leftovers;  // Bytes that lie in no section.
};

bool IsContainer(const Buffer& file);

// Each section is one piece of the file.
absl::StatusOr<Container> ParseContainer(const Buffer& file);

// The pieces of the file, with the header's offsets brought up to date.
std::vector<Buffer> SerializeContainer(const Container& container);

}  // namespace qcast

#endif  // QCAST_FORMATS_BUNDLE_LITERTLM_H_
