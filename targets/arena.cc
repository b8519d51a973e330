// Micro's arena has a head, which tensors and scratch buffers share by their
// lifetimes, and a tail of what lasts. While it prepares the operators and
// plans the head, it keeps temporary records where the head will be.

#include "targets/arena.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>
#include <vector>

#include "ir/control_flow.h"
#include "ir/op_description.h"
#include "ir/recurrent.h"
#include "ir/walk.h"

namespace qcast {
namespace {

// The sizes of Micro's records.
constexpr int64_t kAllocatorBytes = 512;
constexpr int64_t kEvalTensorBytes = 24;
constexpr int64_t kTensorBytes = 104;  // With its quantization and a pointer.
constexpr int64_t kNodeBytes = 64;
constexpr int64_t kScratchRequestsBytes = 192;
constexpr int64_t kAllocationInfoBytes = 32;
constexpr int64_t kPlannerEntryBytes = 40;
// What a kernel keeps of its options and scales: a layer's, or at most another.
constexpr int64_t kLayerBytes = 128;
constexpr int64_t kKernelBytes = 88;

int64_t Aligned(int64_t bytes) { return (bytes + 15) / 16 * 16; }

int64_t Scales(const Tensor& tensor) {
  return tensor.quantization ? std::ssize(tensor.quantization->scales()) : 0;
}

// What a kernel asks for.
struct Needs {
  int64_t lasting = kKernelBytes;
  int64_t scratch = 0;
};

Needs NeedsOf(const Subgraph& graph, const Operator& op) {
  using enum OpCode;
  const OpDescription* description = FindDescription(op.code);
  if (description == nullptr || !CheckOperands(*description, op).ok())
    return {};
  const auto input = [&](int index) -> const Tensor& {
    return graph.tensors[op.inputs[index]];
  };
  const Tensor& output = graph.tensors[op.outputs[0]];
  const bool is_int16 = output.type == ElementType::INT16;
  const int64_t sums = output.quantization ? 4 * output.num_elements() : 0;
  if (description->is_layer()) {
    // A multiplier and a shift for each channel.
    const bool has_one_scale =
        op.code == FULLY_CONNECTED && Scales(input(1)) < 2;
    const int64_t channels =
        has_one_scale || output.rank() == 0 ? 0 : output.shape.back();
    return {kLayerBytes + 8 * channels,
            op.code == TRANSPOSE_CONV            ? sums * (is_int16 ? 2 : 1)
            : input(1).type == ElementType::INT4 ? input(1).num_elements()
                                                 : 0};
  }
  switch (op.code) {
    case BATCH_MATMUL:  // It keeps a transposed copy.
      return {2 * kLayerBytes +
              (op.attributes.adj_x ? input(0).num_bytes() : 0) +
              (op.attributes.adj_y ? 0 : input(1).num_bytes())};
    case MEAN:
    case SUM:
      return {kLayerBytes, sums + 32};
    case SOFTMAX:  // Two tables of 513 values.
      return {kLayerBytes + (is_int16 ? 2080 : 0)};
    case ELU:  // A table.
      return {kKernelBytes + 256};
    case STRIDED_SLICE:
    case SQUARED_DIFFERENCE:
      return {kLayerBytes};
    case UNIDIRECTIONAL_SEQUENCE_LSTM:
      return {6 * kLayerBytes,
              op.input(lstm::kCellState) == kNoTensor
                  ? 0
                  : 4 * Aligned(input(lstm::kCellState).num_bytes())};
    case SVDF:
      return {kLayerBytes, 4 * output.num_elements() *
                               (1 + std::clamp(op.attributes.rank, 0, 1024))};
    default:
      return {};
  }
}

struct Block {
  int64_t size = 0;
  int first = 0;
  int last = 0;
  int64_t offset = 0;
};

// The blocks of the head. A callee's steps count as its caller's.
class Lifetimes {
 public:
  explicit Lifetimes(const Model& model)
      : model_(model), is_seen_(model.subgraphs.size()) {
    Visit(0);
  }

  std::vector<Block> blocks() const {
    std::vector<Block> all;
    std::ranges::copy(tensors_ | std::views::values, std::back_inserter(all));
    std::ranges::copy(scratch_, std::back_inserter(all));
    return all;
  }

 private:
  void Visit(int subgraph, int depth = 0) {
    if (subgraph < 0 || subgraph >= std::ssize(is_seen_) ||
        is_seen_[subgraph] || depth > kMaxCallDepth) {
      return;
    }
    is_seen_[subgraph] = true;
    const Subgraph& graph = model_.subgraphs[subgraph];
    Use(subgraph, graph.inputs);
    for (const Operator& op : graph.operators) {
      ++step_;
      Use(subgraph, op.outputs);
      if (const int64_t size = NeedsOf(graph, op).scratch; size > 0) {
        scratch_.push_back({Aligned(size), step_, step_});
      }
      for (const int callee : CalledSubgraphs(op)) {
        ++step_;
        Visit(callee, depth + 1);
      }
      Use(subgraph, op.inputs);
      Use(subgraph, op.outputs);
    }
    Use(subgraph, graph.outputs);
  }

  void Use(int subgraph, const std::vector<TensorId>& ids) {
    for (const TensorId id : ids) {
      if (id == kNoTensor) continue;
      const Tensor& tensor = model_.subgraphs[subgraph].tensors[id];
      if (tensor.is_constant() || tensor.is_variable) continue;
      const Block fresh = {Aligned(tensor.num_bytes()), step_};
      tensors_.try_emplace({subgraph, id}, fresh).first->second.last = step_;
    }
  }

  const Model& model_;
  std::vector<bool> is_seen_;
  int step_ = 0;
  std::map<std::pair<int, TensorId>, Block> tensors_;
  std::vector<Block> scratch_;
};

// Micro puts each block into the first gap that holds it: the largest first,
// and among equals the last.
int64_t HeadBytes(std::vector<Block> blocks) {
  std::ranges::reverse(blocks);
  std::ranges::stable_sort(blocks, std::greater(), &Block::size);
  std::vector<Block> placed;  // By offset.
  int64_t end = 0;
  for (Block& block : blocks) {
    for (const Block& other : placed) {
      if (other.last < block.first || other.first > block.last) continue;
      if (other.offset - block.offset >= block.size) break;
      block.offset = std::max(block.offset, other.offset + other.size);
    }
    placed.insert(
        std::ranges::upper_bound(placed, block.offset, {}, &Block::offset),
        block);
    end = std::max(end, block.offset + block.size);
  }
  return end;
}

// Each operand's record, with a copy of its zero points.
int64_t PreparingBytes(const Subgraph& graph, const Operator& op) {
  int64_t bytes = kScratchRequestsBytes;
  for (const auto* ids : {&op.inputs, &op.outputs}) {
    for (const TensorId id : *ids) {
      if (id != kNoTensor)
        bytes += kTensorBytes + 4 * Scales(graph.tensors[id]);
    }
  }
  return bytes;
}

// Variable tensors and resource variables.
int64_t StateBytes(const Model& model) {
  int64_t bytes = 0;
  std::map<std::string, int64_t> resources;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Tensor& tensor : graph.tensors) {
      if (tensor.is_variable) bytes += Aligned(tensor.num_bytes());
    }
    const Uses uses(graph);
    for (const Operator& op : graph.operators) {
      if (op.code != OpCode::ASSIGN_VARIABLE || op.input(0) == kNoTensor ||
          op.input(1) == kNoTensor) {
        continue;
      }
      if (const Operator* handle = Producer(graph, uses, op.inputs[0])) {
        resources[VariableName(*handle)] =
            graph.tensors[op.inputs[1]].num_bytes();
      }
    }
  }
  for (const auto& [name, size] : resources)
    bytes += Aligned(size) + kNodeBytes;
  return bytes;
}

}  // namespace

Arena PredictArena(const Model& model) {
  int64_t tensors = 0;
  int64_t tail = kAllocatorBytes;
  for (const Subgraph& graph : model.subgraphs) {
    tensors += std::ssize(graph.tensors);
    tail += kEvalTensorBytes * std::ssize(graph.tensors) +
            kNodeBytes * std::ssize(graph.operators);
  }
  int64_t needed = 0;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Operator& op : graph.operators) {
      tail += NeedsOf(graph, op).lasting;
      needed = std::max(needed, tail + PreparingBytes(graph, op));
    }
  }
  const Subgraph& main = model.subgraphs[0];
  tail += StateBytes(model) +
          kTensorBytes * (std::ssize(main.inputs) + std::ssize(main.outputs));
  const std::vector<Block> blocks = Lifetimes(model).blocks();
  const int64_t planning = kScratchRequestsBytes +
                           kAllocationInfoBytes * tensors +
                           kPlannerEntryBytes * std::ssize(blocks);
  const int64_t used = tail + HeadBytes(blocks);
  return {Aligned(std::max({needed, tail + planning, used})), used};
}

}  // namespace qcast
