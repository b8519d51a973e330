#include "kernels/reference/places.h"

namespace qcast::reference {

absl::StatusOr<int64_t> FlatIndex(std::span<const int64_t> coordinates,
                                  const Shape& shape) {
  int64_t index = 0;
  for (size_t axis = 0; axis < coordinates.size(); ++axis) {
    QCAST_RETURN_IF_ERROR(CheckIndex(coordinates[axis], shape[axis]));
    index = index * shape[axis] + coordinates[axis];
  }
  return index;
}

void Fill(const Operand& value, const Operand& output) {
  VisitElementType(output.type, [&]<typename T>(T) {
    std::fill_n(output.as<T>(), output.size(), *value.as<T>());
  });
}

void ScatterRows(const Operand& values, const std::vector<int64_t>& places,
                 Reducer reducer, const Operand& output) {
  if (places.empty()) return;
  if (output.type == ElementType::BOOL && reducer == Reducer::ADD)
    reducer = Reducer::ANY;
  const int64_t width = values.size() / std::ssize(places);
  VisitElementType(output.type, [&]<typename T>(T) {
    for (int64_t row = 0; row < std::ssize(places); ++row) {
      for (int64_t i = 0; i < width && places[row] != kNowhere; ++i) {
        T& result = output.as<T>()[places[row] * width + i];
        result = Reduce(reducer, result, values.as<T>()[row * width + i]);
      }
    }
  });
}

}  // namespace qcast::reference
