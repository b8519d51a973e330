// The values of one input, from one file or folder.

#ifndef QCAST_CALIBRATE_SOURCE_H_
#define QCAST_CALIBRATE_SOURCE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "calibrate/npy.h"
#include "model/tensor.h"

namespace qcast {

// input = (value - mean) / std, with one number or one for each channel.
struct Normalization {
  std::vector<float> mean;
  std::vector<float> std;
};

class Source {
 public:
  // The part of loading that threads can do side by side: decoding, converting.
  // It gives a constant of the input's type.
  using Finish = std::function<absl::StatusOr<Tensor>()>;

  virtual ~Source() = default;

  virtual int64_t size() const = 0;

  // How a message names a sample.
  virtual std::string Name(int64_t index) const = 0;

  // Does the part that must happen in order. Indices only rise.
  virtual absl::StatusOr<Finish> Take(int64_t index) = 0;
};

// Samples along the first axis of an array.
absl::StatusOr<std::unique_ptr<Source>> ArraySource(
    const std::string& path, NpyReader array, const Tensor& input,
    const Normalization& normalization);

// A sample from each picture or .npy file below a folder, in sorted order.
absl::StatusOr<std::unique_ptr<Source>> FolderSource(
    const std::string& path, const Tensor& input,
    const Normalization& normalization);

// Gives one sample's array the shape and type of `input`, or says why it
// cannot.
absl::StatusOr<Tensor> AdaptToInput(Tensor array, const Tensor& input,
                                    const Normalization& normalization = {});

}  // namespace qcast

#endif  // QCAST_CALIBRATE_SOURCE_H_
