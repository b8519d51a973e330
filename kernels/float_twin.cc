#include "kernels/float_twin.h"

#include <algorithm>

#include "ir/convert.h"

namespace qcast {

void* Dequantized(const Operand& constant, const UniformType& type,
                  Workspace& workspace) {
  const auto bytes = [](const auto& list) {
    return std::string(reinterpret_cast<const char*>(list.data()),
                       list.size() * sizeof(list[0]));
  };
  // Tensors with unlike parameters may share one buffer.
  const std::string form = absl::StrCat(
      ToString(constant.type), ToString(constant.shape),
      type.axis().value_or(-1), bytes(type.scales()), bytes(type.zero_points()),
      reinterpret_cast<uintptr_t>(type.block_scales().data()));
  return workspace.constants.Get(
      constant.data, form, constant.size() * sizeof(float), [&](void* values) {
        Tensor codes = constant.Copy("");
        codes.quantization = type;
        std::ranges::copy(ToFloat32(codes)->values<float>(),
                          static_cast<float*>(values));
      });
}

}  // namespace qcast
