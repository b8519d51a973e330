#include "improve/rotate/residual_stream.h"

#include <algorithm>

#include "ir/match.h"
#include "ir/node.h"

namespace qcast {
namespace {

class Walker {
 public:
  Walker(const Model& model, int subgraph)
      : model_(model),
        graph_(model.subgraphs[subgraph]),
        uses_(graph_),
        is_stream_(graph_.tensors.size()) {}

  std::optional<ResidualStream> Run() && {
    for (int index = 0; index < std::ssize(graph_.operators); ++index) {
      if (!Visit(index)) return std::nullopt;
    }
    if (std::ranges::any_of(graph_.outputs,
                            [&](TensorId id) { return is_stream_[id]; }))
      return std::nullopt;
    return std::move(stream_);
  }

 private:
  int WidthOf(TensorId id) const {
    return graph_.tensors[id].rank() > 0 ? graph_.tensors[id].shape.back() : 1;
  }

  bool KeepsRows(const Operator& op) const {
    return (op.code == OpCode::RESHAPE || op.code == OpCode::SLICE) &&
           WidthOf(op.inputs[0]) == stream_.width &&
           WidthOf(op.outputs[0]) == stream_.width;
  }

  bool IsFreeLayer(const Operator& op) const {
    return IsDenseLayer(graph_, op) && !graph_.tensors[op.inputs[1]].grid;
  }
  bool IsReader(const Operator& op) const {
    return IsFreeLayer(op) && WidthOf(op.inputs[1]) == stream_.width;
  }

  bool Join(TensorId id) {
    is_stream_[id] = true;
    stream_.tensors.push_back(id);
    return WidthOf(id) == stream_.width;
  }

  bool Visit(int index) {
    const Operator& op = graph_.operators[index];
    if (op.code == OpCode::EMBEDDING_LOOKUP &&
        IsFloatConstant(graph_, op.inputs[1]) &&
        graph_.tensors[op.inputs[1]].rank() == 2) {
      if (stream_.width == 0) stream_.width = WidthOf(op.outputs[0]);
      stream_.lookups.push_back(index);
      is_stream_[op.outputs[0]] = true;
      return WidthOf(op.outputs[0]) == stream_.width &&
             !graph_.tensors[op.inputs[1]].grid;
    }
    const auto is_stream = [&](TensorId id) {
      return id != kNoTensor && is_stream_[id];
    };
    const auto first = std::ranges::find_if(op.inputs, is_stream);
    if (first == op.inputs.end()) return true;
    if (IsNormWithGain(model_, graph_, op)) return AddGain(index, 1);
    if (IsReader(op)) {
      stream_.readers.push_back(index);
      return true;
    }
    if (!IsPlainFloat(graph_, op) || op.has_activation()) return false;
    if (KeepsRows(op)) return Join(op.outputs[0]);
    if (op.code == OpCode::SQUARE) return IsSummed(op.outputs[0]);
    if (op.code != OpCode::ADD && op.code != OpCode::MUL) return false;
    const int side = first == op.inputs.begin() ? 1 : 0;
    const TensorId other = op.inputs[side];
    if (op.code == OpCode::ADD)
      return (is_stream(other) || AddWriter(other)) && Join(op.outputs[0]);
    if (other == *first) return IsSummed(op.outputs[0]);
    if (WidthOf(other) == 1) return Join(op.outputs[0]);
    return IsFloatConstant(graph_, other) &&
           graph_.tensors[other].num_elements() == stream_.width &&
           AddGain(index, side);
  }

  // Along its rows, and nothing else.
  bool IsSummed(TensorId squares) const {
    const int index = uses_.sole_consumer(squares);
    if (index == Uses::kNone) return false;
    const Operator& op = graph_.operators[index];
    if (op.code != OpCode::MEAN && op.code != OpCode::SUM) return false;
    const auto axes = ConstantInts(graph_, op.inputs[1]);
    return axes == std::vector<int64_t>{-1} ||
           axes == std::vector<int64_t>{graph_.tensors[squares].rank() - 1};
  }

  bool AddWriter(TensorId id) {
    const int index = uses_.producer(id);
    if (index == Uses::kNone || uses_.sole_consumer(id) == Uses::kNone ||
        !Join(id))
      return false;
    const Operator& op = graph_.operators[index];
    if (KeepsRows(op)) return AddWriter(op.inputs[0]);
    stream_.writers.push_back(index);
    return IsFreeLayer(op) && !op.has_activation();
  }

  bool AddGain(int index, int input) {
    ResidualStream::Gain gain = {
        index, input, {}, graph_.operators[index].outputs};
    for (size_t i = 0; i < gain.tensors.size(); ++i) {
      if (uses_.is_output(gain.tensors[i])) return false;
      for (const int reader : uses_.consumers(gain.tensors[i])) {
        const Operator& op = graph_.operators[reader];
        if (IsReader(op)) {
          gain.layers.push_back(reader);
        } else if (KeepsRows(op)) {
          gain.tensors.push_back(op.outputs[0]);
        } else {
          return false;
        }
      }
    }
    stream_.gains.push_back(std::move(gain));
    return true;
  }

  const Model& model_;
  const Subgraph& graph_;
  Uses uses_;
  std::vector<bool> is_stream_;
  ResidualStream stream_;
};

}  // namespace

std::optional<ResidualStream> FindResidualStream(const Model& model,
                                                 int subgraph) {
  return Walker(model, subgraph).Run();
}

}  // namespace qcast
