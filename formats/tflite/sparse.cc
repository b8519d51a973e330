#include "formats/tflite/sparse.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "formats/tflite/table.h"

namespace qcast {
namespace {

absl::Status Corrupt() {
  return Invalid("its sparse indices are corrupt. Convert the model again.");
}

Table::Ints Indices(const Table& level, std::string_view field) {
  for (const Table& list : level.Get<Table::Tables>(field)) {
    if (const auto* bytes = list.Find<Buffer>("values")) {
      return {bytes->As<uint8_t>().begin(), bytes->As<uint8_t>().end()};
    }
    return list.Get<Table::Ints>("values");
  }
  return {};
}

// The values are the leaves of a tree with a level for each axis, and then for
// each axis of a block. A level has all its children, or lists those it has.
struct Level {
  int64_t size = 0;
  int64_t stride = 0;  // In the dense array.
  bool is_dense = true;
  Table::Ints segments;
  Table::Ints indices;
};

absl::StatusOr<std::vector<Level>> ReadLevels(const Table& sparsity,
                                              const Shape& shape) {
  const auto order = sparsity.Get<Table::Ints>("traversal_order");
  const auto blocked_axes = sparsity.Get<Table::Ints>("block_map");
  const auto stored = sparsity.Get<Table::Tables>("dim_metadata");
  std::vector<int64_t> sizes(shape.begin(), shape.end());
  Strides strides = StridesOf(shape);
  if (order.size() != shape.size() + blocked_axes.size() ||
      stored.size() != order.size() || blocked_axes.size() > shape.size()) {
    return Corrupt();
  }
  for (const int64_t axis : blocked_axes) {
    const auto level = std::ranges::find(order, std::ssize(sizes));
    if (level == order.end() || axis < 0 || axis >= std::ssize(shape)) {
      return Corrupt();
    }
    const int block = stored[level - order.begin()].Int("dense_size");
    if (block <= 0 || sizes[axis] % block != 0) return Corrupt();
    sizes[axis] /= block;
    sizes.push_back(block);
    strides.push_back(std::exchange(strides[axis], strides[axis] * block));
  }
  std::vector<Level> levels;
  for (size_t i = 0; i < order.size(); ++i) {
    if (order[i] < 0 || order[i] >= std::ssize(sizes) ||
        std::ranges::count(order, order[i]) != 1) {
      return Corrupt();
    }
    levels.push_back({sizes[order[i]], strides[order[i]],
                      stored[i].Int("format") == 0,
                      Indices(stored[i], "array_segments"),
                      Indices(stored[i], "array_indices")});
  }
  return levels;
}

// Calls place(value's index, dense offset) for each leaf below a node.
template <typename Place>
bool WalkLevels(std::span<const Level> levels, int64_t node, int64_t offset,
                const Place& place) {
  if (levels.empty()) return place(node, offset);
  const Level& level = levels.front();
  if (!level.is_dense && node + 1 >= std::ssize(level.segments)) return false;
  const int64_t first =
      level.is_dense ? node * level.size : level.segments[node];
  const int64_t last =
      level.is_dense ? first + level.size : level.segments[node + 1];
  if (!level.is_dense && (first < 0 || last > std::ssize(level.indices) ||
                          last - first > level.size)) {
    return false;
  }
  for (int64_t child = first; child < last; ++child) {
    const int64_t index = level.is_dense ? child - first : level.indices[child];
    if (index < 0 || index >= level.size ||
        !WalkLevels(levels.subspan(1), child, offset + index * level.stride,
                    place)) {
      return false;
    }
  }
  return true;
}

}  // namespace

absl::StatusOr<Tensor> Densify(const Tensor& tensor) {
  Tensor dense = tensor;
  dense.is_sparse = false;
  const Table sparsity =
      tensor.extras.As<Table>()->Get<Table::Tables>("sparsity").at(0);
  const int64_t width = ByteWidth(tensor.type);
  if (width == 0) {
    return Unsupported("it is sparse and of type ", ToString(tensor.type));
  }
  QCAST_ASSIGN_OR_RETURN(const std::vector<Level> levels,
                         ReadLevels(sparsity, tensor.shape));
  std::vector<char> bytes(tensor.num_bytes());
  const bool is_whole =
      WalkLevels(levels, 0, 0, [&](int64_t index, int64_t offset) {
        if (std::cmp_greater((index + 1) * width, tensor.data.size()))
          return false;
        std::copy_n(tensor.data.data() + index * width, width,
                    &bytes[offset * width]);
        return true;
      });
  if (!is_whole) return Corrupt();
  dense.data = Buffer::Own(std::move(bytes));
  return dense;
}

}  // namespace qcast
