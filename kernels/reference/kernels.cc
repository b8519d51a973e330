#include "kernels/reference/kernels.h"

#include <algorithm>
#include <map>

namespace qcast::reference {

Function FindKernel(OpCode code) {
  static const auto* const kernels = [] {
    auto* all = new std::map<OpCode, Function>;
    for (const auto list :
         {BitKernels, CastKernels, DetectionKernels, ElementwiseKernels,
          GatherKernels, ImageKernels, MediapipeKernels, MovementKernels,
          ProductKernels, RandomKernels, RecurrentKernels, ReductionKernels,
          ScatterKernels, SoundKernels, StablehloKernels}) {
      for (const Entry& entry : list()) {
        all->emplace(entry.code, entry.function);
      }
    }
    return all;
  }();
  const auto place = kernels->find(code);
  return place == kernels->end() ? nullptr : place->second;
}

absl::Status CheckIndex(int64_t index, int64_t size) {
  QCAST_REQUIRE(index >= 0 && index < size, "the index ", index,
                " is outside 0 to ", size - 1);
  return absl::OkStatus();
}

void StoreInts(const std::vector<int64_t>& values, const Operand& output) {
  VisitElementType(output.type, [&]<typename T>(T) {
    std::ranges::transform(values, output.as<T>(),
                           [](int64_t value) { return static_cast<T>(value); });
  });
}

}  // namespace qcast::reference
