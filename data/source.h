// The values of one input, from one file or folder.

#ifndef QCAST_DATA_SOURCE_H_
#define QCAST_DATA_SOURCE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/os/file.h"
#include "base/status.h"
#include "data/scaling.h"
#include "ir/tensor.h"

namespace qcast {

// How a picture comes to the input's size.
enum class Resize {
  kStretch,
  kCrop,       // Its middle fills the input.
  kLetterbox,  // All of it lies between black bars.
};

// What files do not say of themselves. Each is named as its flag is.
struct FormatOptions {
  Resize resize = Resize::kStretch;
  bool bgr = false;
  std::optional<ElementType> raw_type;  // Of .bin files; else the input's.
  // Of a table: headings, numbers from 1, or ranges such as 2-5.
  std::vector<std::string> columns;
  std::optional<char> decimal;  // '.' or ','; else the table must show it.
  int sample_rate = 0;          // The model's; else its metadata's.
};

// What a model's metadata says of an input. Each part may be empty.
struct InputMetadata {
  Normalization normalization;
  int sample_rate = 0;
};

// An input, and how values are to reach it.
struct Destination {
  // Ids and masks arrive as they are.
  bool is_scaled() const { return input.is_float() || input.quantization; }

  Tensor input;
  Scaling scaling;  // As the flags say, until the source has added its part.
  FormatOptions format;
  absl::StatusOr<InputMetadata> metadata = InputMetadata();
  bool is_streamed = false;  // State passes from sample to sample.
};

class Source {
 public:
  enum class Kind { kArrays, kRaw, kTable, kPictures, kSounds, kText };

  // The part of loading that threads can do side by side: decoding, converting.
  // It gives a constant of the input's type.
  using Finish = std::function<absl::StatusOr<Tensor>()>;

  Source(Kind kind, std::string path, Destination to)
      : kind(kind), path(std::move(path)), to(std::move(to)) {}
  virtual ~Source() = default;

  virtual int64_t size() const = 0;

  // How an error names a sample.
  virtual std::string Place(int64_t index) const {
    return absl::StrCat("sample ", index, " of ", path);
  }
  // How results do, which people share: without the folders above the data.
  virtual std::string Name(int64_t index) const {
    return absl::StrCat("sample ", index, " of ", BaseName(path));
  }

  // The first sample of the recording that this one is a step of.
  virtual int64_t StreamStart(int64_t /*index*/) const { return 0; }

  // Does the part that must happen in order. Indices only rise.
  virtual absl::StatusOr<Finish> Take(int64_t index) = 0;

  // Whether each sample is a file, whose path is its place. Any thread may then
  // take any sample.
  virtual bool has_files() const { return false; }

  // For a source of pixels. Where no flag gives their scale, this takes the
  // metadata's, or else sets `lacks_scale`.
  absl::Status ScalePixels();

  Kind kind;
  std::string path;
  Destination to;
  bool lacks_scale = false;
  bool is_deep = false;  // Its pixels have 16 bits.
  // The samples in which a value is marked as missing.
  std::vector<int64_t> incomplete;
  // What the user should know of how it is read.
  std::vector<std::string> notes;
};

// The shape in which the input takes an array that may lack axes of size one.
std::optional<Shape> FitShape(const Shape& given, const Tensor& input);

absl::Status WrongShape(const std::string& given, const Tensor& input);

// Gives one sample's array the shape and type of `input`, or says why it
// cannot.
absl::StatusOr<Tensor> AdaptToInput(Tensor array, const Tensor& input,
                                    const Normalization& normalization = {});

}  // namespace qcast

#endif  // QCAST_DATA_SOURCE_H_
