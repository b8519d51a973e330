// The tuned kernels. Each runs on one thread; samples, not operators, are
// spread over the cores.

#ifndef QCAST_KERNELS_CPU_KERNELS_H_
#define QCAST_KERNELS_CPU_KERNELS_H_

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/kernel.h"
#include "quant/range.h"

namespace qcast::cpu {

// An empty Kernel if there is none for this node.
Kernel Prepare(const Node& node, Workspace& workspace);

// The operators that have a tuned kernel for some nodes.
std::vector<OpCode> TunedOperators();

// What Prepare chooses from. They decline a node in the same way.
Kernel PrepareDirect(const Node& node, Workspace& workspace);
Kernel PrepareConvolution(const Node& node, Workspace& workspace);
Kernel PrepareBatchMatmul(const Node& node, Workspace& workspace);
Kernel PrepareDepthwise(const Node& node, Workspace& workspace);
Kernel PreparePool(const Node& node, Workspace& workspace);
Kernel PrepareResize(const Node& node, Workspace& workspace);
Kernel PrepareUnary(const Node& node, Workspace& workspace);
Kernel PrepareBinary(const Node& node, Workspace& workspace);
Kernel PrepareSum(const Node& node, Workspace& workspace);
Kernel PrepareSoftmax(const Node& node, Workspace& workspace);

// Faster than Prepare's kernel where it takes a node, and nearly as exact. But
// its sums of whole numbers are not whole.
Kernel PrepareWinograd(const Node& node, Workspace& workspace);

// How an int8 layer's sums become steps from its output's zero point.
struct Rescaling {
  std::vector<float> factors;  // By channel.
  Range steps;                 // What the activation and the codes allow.
};

// For int8 layers whose weights have zero points of zero. They too may decline.
Kernel PrepareInt8Direct(const Node& node, const Rescaling& rescaling,
                         Workspace& workspace);
Kernel PrepareInt8Depthwise(const Node& node, const Rescaling& rescaling,
                            Workspace& workspace);

// An int8 ADD of equal shapes: the inputs' codes times their factors, plus the
// offset, shifted right, plus the zero point, and clamped.
struct FixedPointSum {
  std::array<int32_t, 2> factors;
  int32_t offset;
  int shift;
  int32_t zero_point;
  int32_t lowest;
  int32_t highest;
};
Kernel PrepareInt8Add(const FixedPointSum& sum);

// While it lives, this thread keeps oneDNN to itself and, like XNNPACK, treats
// subnormal floats as zero, which are a hundred times slower on some
// processors.
class ScopedKernelThread {
 public:
  ScopedKernelThread();
  ScopedKernelThread(const ScopedKernelThread&) = delete;
  ScopedKernelThread& operator=(const ScopedKernelThread&) = delete;
  ~ScopedKernelThread();

 private:
  int threads_;
  uint64_t float_mode_;
};

}  // namespace qcast::cpu

#endif  // QCAST_KERNELS_CPU_KERNELS_H_
