// The tuned float kernels. Each runs on one thread; samples, not operators, are
// spread over the cores.

#ifndef QCAST_KERNELS_CPU_KERNELS_H_
#define QCAST_KERNELS_CPU_KERNELS_H_

#include <vector>

#include "kernels/kernel.h"

namespace qcast::cpu {

// An empty Kernel if there is none for this node.
Kernel Prepare(const Node& node, Workspace& workspace);

// The operators that have a tuned kernel for some nodes.
std::vector<OpCode> TunedOperators();

// What Prepare chooses from. They decline a node in the same way.
Kernel PrepareConvolution(const Node& node, Workspace& workspace);
Kernel PrepareBatchMatmul(const Node& node, Workspace& workspace);
Kernel PrepareDepthwise(const Node& node, Workspace& workspace);
Kernel PreparePool(const Node& node, Workspace& workspace);
Kernel PrepareResize(const Node& node, Workspace& workspace);
Kernel PrepareUnary(const Node& node, Workspace& workspace);
Kernel PrepareBinary(const Node& node, Workspace& workspace);
Kernel PrepareSum(const Node& node, Workspace& workspace);
Kernel PrepareSoftmax(const Node& node, Workspace& workspace);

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
  unsigned float_mode_ = 0;
};

}  // namespace qcast::cpu

#endif  // QCAST_KERNELS_CPU_KERNELS_H_
