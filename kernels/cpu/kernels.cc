#include "kernels/cpu/kernels.h"

#include <omp.h>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace qcast::cpu {
namespace {

struct Entry {
  OpCode code;
  Kernel (*prepare)(const Node&, Workspace&);
};

using enum OpCode;

// The first entry that takes a node has it.
constexpr Entry kKernels[] = {
    {CONV_2D, PrepareDirect},
    {CONV_2D, PrepareConvolution},
    {DEPTHWISE_CONV_2D, PrepareDepthwise},
    {DEPTHWISE_CONV_2D, PrepareConvolution},
    {TRANSPOSE_CONV, PrepareConvolution},
    {CONV_3D, PrepareConvolution},
    {CONV_3D_TRANSPOSE, PrepareConvolution},
    {FULLY_CONNECTED, PrepareDirect},
    {FULLY_CONNECTED, PrepareConvolution},
    {BATCH_MATMUL, PrepareBatchMatmul},
    {AVERAGE_POOL_2D, PreparePool},
    {MAX_POOL_2D, PreparePool},
    {RESIZE_BILINEAR, PrepareResize},
    {ADD, PrepareBinary},
    {SUB, PrepareBinary},
    {MUL, PrepareBinary},
    {DIV, PrepareBinary},
    {MAXIMUM, PrepareBinary},
    {MINIMUM, PrepareBinary},
    {SQUARED_DIFFERENCE, PrepareBinary},
    {PRELU, PrepareBinary},
    {RELU, PrepareUnary},
    {RELU6, PrepareUnary},
    {LEAKY_RELU, PrepareUnary},
    {HARD_SWISH, PrepareUnary},
    {LOGISTIC, PrepareUnary},
    {TANH, PrepareUnary},
    {GELU, PrepareUnary},
    {MEAN, PrepareSum},
    {SUM, PrepareSum},
    {SOFTMAX, PrepareSoftmax},
};

#ifdef __SSE2__
constexpr uint64_t kFlushSubnormals = 0x8040;
uint64_t FloatMode() { return _mm_getcsr(); }
void SetFloatMode(uint64_t mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushSubnormals = 1 << 24;
uint64_t FloatMode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void SetFloatMode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#error "qcast runs on x86-64 and aarch64"
#endif

}  // namespace

Kernel Prepare(const Node& node, Workspace& workspace) {
  if (node.output().type != ElementType::FLOAT32) return {};
  for (const Operand* input : node.inputs) {
    if (input != nullptr && input->size() == 0) return {};
  }
  for (const Entry& entry : kKernels) {
    if (entry.code != node.op->code) continue;
    if (Kernel kernel = entry.prepare(node, workspace)) return kernel;
  }
  return {};
}

std::vector<OpCode> TunedOperators() {
  std::vector<OpCode> codes;
  for (const Entry& entry : kKernels) {
    if (codes.empty() || codes.back() != entry.code) {
      codes.push_back(entry.code);
    }
  }
  return codes;
}

ScopedKernelThread::ScopedKernelThread()
    : threads_(omp_get_max_threads()), float_mode_(FloatMode()) {
  omp_set_num_threads(1);
  SetFloatMode(float_mode_ | kFlushSubnormals);
}

ScopedKernelThread::~ScopedKernelThread() {
  omp_set_num_threads(threads_);
  SetFloatMode(float_mode_);
}

}  // namespace qcast::cpu
