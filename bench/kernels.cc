// kernel_bench MODEL [avx2]
// Prints the core's peak, and then each operator's multiply-accumulates and its
// least time within a run of the whole model, as lines of tab-separated values.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <vector>

#include "kernels/executor.h"
#include "pipeline/steps.h"
#include "targets/cost.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/kernels.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace qcast::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Does nothing but multiply and add in registers, and returns how often.
double Spin(float start, float* result) {
  constexpr int kChains = 12;
  constexpr int kSteps = 1'000'000;
  const hn::ScalableTag<float> d;
  const auto factor = hn::Set(d, start);
  std::array<hn::Vec<decltype(d)>, kChains> sums;
#pragma GCC unroll kChains
  for (int i = 0; i < kChains; ++i)
    sums[i] = hn::Iota(d, static_cast<float>(i));
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll kChains
    for (auto& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
#pragma GCC unroll kChains
  for (const auto& sum : sums) *result += hn::GetLane(sum);
  return static_cast<double>(hn::Lanes(d)) * kChains * kSteps;
}

}  // namespace
}  // namespace qcast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace qcast {
namespace {

HWY_EXPORT(Spin);

constexpr int kRuns = 30;

double Now() {
  const auto time = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double>(time).count();
}

void PrintPeak() {
  double macs = 0;
  double least = std::numeric_limits<double>::infinity();
  float result = 0;
  for (int run = 0; run < kRuns; ++run) {
    const double start = Now();
    macs = HWY_DYNAMIC_DISPATCH(Spin)(0.5F, &result);
    least = std::min(least, Now() - start);
  }
  std::printf("peak\t\t%.0f\t%g\n", macs, least);
}

absl::Status PrintOperators(const std::string& path) {
  QCAST_ASSIGN_OR_RETURN(const LoadedModel source, ReadRunnableModel(path));
  QCAST_ASSIGN_OR_RETURN(Model model, PrepareGraph(source.model, {}));
  const Program program(std::move(model), Device::kCpu);
  const Subgraph& graph = program.model().subgraphs[0];
  std::vector<Tensor> inputs;
  for (const TensorId id : graph.inputs) {
    Tensor& zeros = inputs.emplace_back(graph.tensors[id]);
    zeros.data = Buffer::Own(std::string(zeros.num_bytes(), '\0'));
  }
  std::vector<double> least(graph.tensors.size(),
                            std::numeric_limits<double>::infinity());
  double last = 0;
  const Observer stopwatch = [&](int subgraph, TensorId id, const Operand&) {
    const double now = Now();
    if (subgraph == 0)
      least[id] = std::min(least[id], now - std::exchange(last, now));
  };
  Executor executor(program);
  for (int run = 0; run < kRuns; ++run) {
    QCAST_RETURN_IF_ERROR(executor.Run(0, inputs, stopwatch).status());
  }
  for (const int index : program.schedule(0).operators) {
    const Operator& op = graph.operators[index];
    if (op.outputs.empty()) continue;
    std::printf("%s\t%s\t%.0f\t%g\n", op.name().c_str(),
                ToString(graph.tensors[op.outputs[0]].shape).c_str(),
                static_cast<double>(CountMacs(graph, op)),
                least[op.outputs[0]]);
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace qcast

int main(int count, char** arguments) {
  if (count == 3 && std::string(arguments[2]) == "avx2") {
    hwy::DisableTargets(HWY_AVX3 | HWY_AVX3_DL);
    setenv("ONEDNN_MAX_CPU_ISA", "AVX2", /*replace=*/1);
  } else if (count != 2) {
    std::fputs("usage: kernel_bench MODEL [avx2]\n", stderr);
    return 2;
  }
  qcast::PrintPeak();
  const absl::Status status = qcast::PrintOperators(arguments[1]);
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
#endif  // HWY_ONCE
