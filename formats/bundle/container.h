// A file that holds models beside other things: a .litertlm or a .task.

#ifndef QCAST_FORMATS_BUNDLE_CONTAINER_H_
#define QCAST_FORMATS_BUNDLE_CONTAINER_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/buffer.h"

namespace qcast {

struct Container {
  enum class Format { kLitertlm, kTask };

  struct Section {
    // What a user may call it, the longest first: its name, and that without
    // its extension or the bundles around it.
    std::vector<std::string> Names() const;

    bool is_model = false;  // A whole .tflite file.
    // In a .litertlm its role, such as tf_lite_embedder, or empty. In a .task
    // its path, such as hand_landmarker.task/hand_detector.tflite.
    std::string name;
    std::vector<Buffer> pieces;
  };

  // Makes the pieces of a file like the original, with these sections.
  using Packer = std::function<absl::StatusOr<std::vector<Buffer>>(
      std::span<const Section>)>;

  // The largest model. ParseContainer makes sure that there is one.
  const Section& main_model() const;
  const char* extension() const {
    return format == Format::kTask ? ".task" : ".litertlm";
  }
  absl::StatusOr<std::vector<Buffer>> Serialize() const {
    return pack(sections);
  }

  Format format = Format::kLitertlm;
  std::vector<Section> sections;
  Buffer
      tokenizer;  // A SentencePiece model or a tokenizer.json, if it has one.
  Packer pack;
  // By how much the padding after a section may grow when its size changes.
  int64_t most_padding = 0;
};

// For messages.
inline std::string Describe(const Container::Section& section) {
  return "section '" + section.name + "'";
}

bool IsContainer(const Buffer& file);

// Each section is one piece.
absl::StatusOr<Container> ParseContainer(const Buffer& file);

}  // namespace qcast

#endif  // QCAST_FORMATS_BUNDLE_CONTAINER_H_
