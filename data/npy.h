// NumPy's .npy and .npz files, read as streams and written.

#ifndef QCAST_DATA_NPY_H_
#define QCAST_DATA_NPY_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/status.h"
#include "data/stored_bytes.h"
#include "ir/tensor.h"

namespace qcast {

// One array, read piece by piece so that memory stays bounded.
class NpyReader {
 public:
  // Reads the header.
  static absl::StatusOr<NpyReader> Open(StoredBytes bytes);

  // For bytes that have no header, and are all of such an array.
  static NpyReader Raw(StoredBytes bytes, ElementType type,
                       std::vector<int64_t> shape);

  // Its key in an .npz; empty for a .npy.
  const std::string& name() const { return bytes_.name; }
  ElementType type() const { return type_; }
  const std::vector<int64_t>& shape() const { return shape_; }

  // Fails unless it holds real numbers. An array that does not still opens, so
  // that an .npz may have such things as file names beside its samples.
  const absl::Status& type_status() const { return type_status_; }

  // The elements from `first` on, in row-major order, as a constant of `shape`.
  absl::StatusOr<Tensor> Read(int64_t first, const Shape& shape);
  absl::StatusOr<Tensor> ReadAll();

 private:
  absl::Status ParseHeader(const std::string& header);
  absl::Status ParseType(const std::string& header);
  absl::Status ReadColumnMajor(int64_t first, int64_t count, char* to);

  StoredBytes bytes_;
  uint64_t start_ = 0;  // Of the elements.
  ElementType type_ = ElementType::FLOAT32;
  absl::Status type_status_;
  int width_ = 1;  // Of a stored element. A long double's exceeds its type's.
  std::vector<int64_t> shape_;
  bool is_big_endian_ = false;
  bool is_column_major_ = false;
  // Some rows of a column-major array, reordered, and their first element.
  std::string window_;
  int64_t window_first_ = 0;
};

// The one array of a .npy, or all of an .npz. The content tells which it is.
absl::StatusOr<std::vector<NpyReader>> OpenArrays(const InputFile& input);

// Arrays that the caller holds in memory, by the names that stand for them
// where a path could.
using NamedArrays = std::map<std::string, Tensor>;
absl::StatusOr<std::vector<NpyReader>> OpenArrays(const std::string& path,
                                                  const NamedArrays& arrays);

// An uncompressed .npz of constants, under their names.
absl::StatusOr<std::vector<Buffer>> EncodeNpz(
    const std::vector<Tensor>& arrays);

}  // namespace qcast

#endif  // QCAST_DATA_NPY_H_
