// The reference kernels: plain loops that say what each operator computes. They
// are the oracle for every other back end, and run wherever that has no kernel.

#ifndef QCAST_KERNELS_REFERENCE_KERNELS_H_
#define QCAST_KERNELS_REFERENCE_KERNELS_H_

#include <vector>

#include "kernels/kernel.h"

namespace qcast::reference {

using Function = absl::Status (*)(const Node&);

// Null if the operator has none.
Function FindKernel(OpCode code);

// Each file lists its own kernels.
struct Entry {
  OpCode code;
  Function function;
};
std::vector<Entry> BitKernels();
std::vector<Entry> CastKernels();
std::vector<Entry> DetectionKernels();
std::vector<Entry> ElementwiseKernels();
std::vector<Entry> GatherKernels();
std::vector<Entry> ImageKernels();
std::vector<Entry> MediapipeKernels();
std::vector<Entry> MovementKernels();
std::vector<Entry> ProductKernels();
std::vector<Entry> RandomKernels();
std::vector<Entry> RecurrentKernels();
std::vector<Entry> ReductionKernels();
std::vector<Entry> ScatterKernels();
std::vector<Entry> SoundKernels();
std::vector<Entry> StablehloKernels();

// Calls visit with a value of the C++ type of an operand that kernels compute
// on: float32, int32, int64, or a byte for bool.
template <typename Visit>
absl::Status VisitArithmetic(ElementType type, const Visit& visit) {
  if (type == ElementType::FLOAT32) {
    visit(float{});
  } else if (type == ElementType::INT32) {
    visit(int32_t{});
  } else if (type == ElementType::INT64) {
    visit(int64_t{});
  } else if (type == ElementType::BOOL || type == ElementType::UINT8) {
    visit(uint8_t{});
  } else {
    return Unsupported("qcast does not compute it in ", ToString(type));
  }
  return absl::OkStatus();
}

// Whether an index that the data gave lies on an axis of that size.
absl::Status CheckIndex(int64_t index, int64_t size);

// Stores integers in an operand of any numeric type.
void StoreInts(const std::vector<int64_t>& values, const Operand& output);

}  // namespace qcast::reference

#endif  // QCAST_KERNELS_REFERENCE_KERNELS_H_
