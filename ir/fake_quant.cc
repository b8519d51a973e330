#include "ir/fake_quant.h"

#include <algorithm>
#include <cmath>

namespace qcast {

absl::StatusOr<UniformType> FakeQuantType(const Operator& op) {
  const Range range = {op.attributes.min, op.attributes.max};
  QCAST_RETURN_IF_ERROR(CalibratedType::Create(range).status());
  QCAST_REQUIRE(range.min < range.max && op.attributes.num_bits <= 16,
                "its range is empty, or it has over 16 bits");
  QCAST_ASSIGN_OR_RETURN(StorageType storage,
                         StorageType::Create(op.attributes.num_bits, true));
  if (op.attributes.narrow_range) storage = storage.Narrow();
  const auto steps = static_cast<float>(storage.max() - storage.min());
  const float scale = (range.max - range.min) / steps;
  // The range moves until zero falls on a code; the scale stays.
  const float below_zero =
      std::clamp(std::round(-range.min / scale), 0.0F, steps);
  return UniformType::PerTensor(
      storage, scale,
      storage.min() + (scale > 0 ? static_cast<int64_t>(below_zero) : 0));
}

}  // namespace qcast
