// NumPy's .npy and .npz files, read as streams and written.

#ifndef QCAST_CALIBRATE_NPY_H_
#define QCAST_CALIBRATE_NPY_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "model/tensor.h"

namespace qcast {

// One array, read from front to back so that memory stays bounded.
class NpyReader {
 public:
  // Fills the whole of its buffer with the next bytes, or fails.
  using ReadBytes = std::function<absl::Status(char*, size_t)>;

  // Reads the header of a file of `file_size` bytes.
  static absl::StatusOr<NpyReader> Open(std::string name, ReadBytes read,
                                        uint64_t file_size);

  // Its key in an .npz; empty for a .npy.
  const std::string& name() const { return name_; }
  ElementType type() const { return type_; }
  const std::vector<int64_t>& shape() const { return shape_; }

  // The elements from `first` on, in row-major order, as a constant of `shape`.
  // They must lie after all that were read before.
  absl::StatusOr<Tensor> Read(int64_t first, const Shape& shape);
  absl::StatusOr<Tensor> ReadAll();

 private:
  absl::Status ParseHeader(const std::string& header, uint64_t data_size);
  absl::Status LoadColumnMajor();

  std::string name_;
  ReadBytes read_;
  ElementType type_ = ElementType::FLOAT32;
  std::vector<int64_t> shape_;
  bool is_big_endian_ = false;
  int64_t position_ = 0;
};

// The one array of a .npy, or all of an .npz. The content tells which it is.
absl::StatusOr<std::vector<NpyReader>> OpenArrays(const std::string& path);

// An uncompressed .npz of constants, under their names.
absl::StatusOr<Buffer> EncodeNpz(const std::vector<Tensor>& arrays);

}  // namespace qcast

#endif  // QCAST_CALIBRATE_NPY_H_
