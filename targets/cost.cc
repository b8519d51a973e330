#include "targets/cost.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "ir/control_flow.h"
#include "ir/edit.h"
#include "ir/op_description.h"

namespace qcast {
namespace {

// Far above any real operator, and low enough that a model's sum fits 64 bits.
constexpr int64_t kMaxMacs = int64_t{1} << 44;

int64_t Product(int64_t a, int64_t b) {
  return b > 0 && a > kMaxMacs / b ? kMaxMacs : a * b;
}

// How many vectors lie along the last axis.
int64_t Positions(const Tensor& tensor) {
  return NumElements(tensor.shape, 0, tensor.rank() - 1);
}

// `callee_peaks` is by subgraph.
int64_t PeakOf(const Subgraph& graph,
               const std::vector<int64_t>& callee_peaks) {
  const std::vector<int64_t> live = LiveBytes(graph);
  int64_t peak = std::ranges::max(live);
  for (size_t step = 0; step < graph.operators.size(); ++step) {
    for (const int callee : CalledSubgraphs(graph.operators[step])) {
      if (callee >= 0 && callee < std::ssize(callee_peaks)) {
        peak = std::max(peak, live[step] + callee_peaks[callee]);
      }
    }
  }
  return peak;
}

}  // namespace

int64_t CountMacs(const Subgraph& graph, const Operator& op) {
  const OpDescription* description = FindDescription(op.code);
  if (description == nullptr || description->IndexOf(Role::kData) < 0 ||
      !description->has_weights() || !CheckOperands(*description, op).ok()) {
    return 0;
  }
  const Tensor& data =
      graph.tensors[op.inputs[description->IndexOf(Role::kData)]];
  const Tensor& output = graph.tensors[op.outputs[0]];
  if (op.code == OpCode::BATCH_MATMUL) {
    const int axis = data.rank() - (op.attributes.adj_x ? 2 : 1);
    return axis < 0 ? 0 : Product(output.num_elements(), data.shape[axis]);
  }
  if (op.code == OpCode::EMBEDDING_LOOKUP_SPARSE) return 0;
  // Every weight is used once at each position.
  int64_t weights = 0;
  for (const TensorId id : InputsWithRole(op, Role::kWeights)) {
    weights += graph.tensors[id].num_elements();
  }
  const bool is_transposed =
      op.code == OpCode::TRANSPOSE_CONV || op.code == OpCode::CONV_3D_TRANSPOSE;
  return Product(weights, Positions(is_transposed ? data : output));
}

std::vector<int64_t> LiveBytes(const Subgraph& graph) {
  const Uses uses(graph);
  const int last_step = std::max<int>(std::ssize(graph.operators) - 1, 0);
  std::vector<int64_t> changes(last_step + 2);
  for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
    const Tensor& tensor = graph.tensors[id];
    const std::vector<int>& consumers = uses.consumers(id);
    const bool is_used = uses.producer(id) != Uses::kNone ||
                         !consumers.empty() || uses.is_output(id);
    if (tensor.is_constant() || !is_used) continue;
    const int first = std::max(uses.producer(id), 0);
    const int last = uses.is_output(id) || tensor.is_variable ? last_step
                     : consumers.empty() ? first
                                         : std::max(first, consumers.back());
    changes[first] += tensor.num_bytes();
    changes[last + 1] -= tensor.num_bytes();
  }
  changes.pop_back();
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return changes;
}

int64_t PeakActivationBytes(const Model& model, int subgraph) {
  // Each round takes in one more level of calls. The bound ends recursion.
  std::vector<int64_t> peaks(model.subgraphs.size());
  for (int round = 0; round <= kMaxCallDepth; ++round) {
    std::vector<int64_t> deeper;
    for (const Subgraph& graph : model.subgraphs) {
      deeper.push_back(PeakOf(graph, peaks));
    }
    if (std::exchange(peaks, deeper) == deeper) break;
  }
  return peaks[subgraph];
}

double WorkOf(const Subgraph& graph) {
  double macs = 1;
  for (const Operator& op : graph.operators)
    macs += static_cast<double>(CountMacs(graph, op));
  return macs;
}

}  // namespace qcast
