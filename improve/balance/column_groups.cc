#include "improve/balance/column_groups.h"

#include <algorithm>
#include <list>

#include "calibrate/statistics.h"
#include "ir/edit.h"
#include "ir/geometry.h"
#include "ir/match.h"
#include "rewrite/chunks.h"

namespace qcast {
namespace {

// A group, with how many of the uses of each matrix it accounts for.
struct TracedGroup {
  void Merge(const TracedGroup& other) {
    const auto append = [](auto& list, const auto& more) {
      list.insert(list.end(), more.begin(), more.end());
    };
    group.matrices.insert(other.group.matrices.begin(),
                          other.group.matrices.end());
    group.sources.insert(other.group.sources.begin(),
                         other.group.sources.end());
    append(group.lookups, other.group.lookups);
    append(group.vectors, other.group.vectors);
    append(group.results, other.group.results);
    for (const auto& [key, count] : other.column_uses) {
      column_uses[key] += count;
    }
    for (const auto& [key, count] : other.row_uses) row_uses[key] += count;
  }

  ColumnGroup group;
  std::map<ConstantKey, int> column_uses;
  std::map<ConstantKey, int> row_uses;
};

// Follows a tensor back to constants that can scale its channels.
class Tracer {
 public:
  Tracer(const Model& model, int subgraph)
      : model_(model),
        graph_(model.subgraphs[subgraph]),
        subgraph_(subgraph),
        uses_(graph_) {}

  // Nothing unless dense layers alone read the tensor, and it can be scaled.
  std::optional<TracedGroup> FromInput(TensorId id) const {
    const Tensor& input = graph_.tensors[id];
    if (uses_.is_output(id) || uses_.consumers(id).empty() ||
        input.rank() == 0) {
      return std::nullopt;
    }
    TracedGroup found;
    for (const int index : uses_.consumers(id)) {
      const Operator& op = graph_.operators[index];
      if (!IsDenseLayer(graph_, op) || !IsFree(op.inputs[1]) ||
          graph_.tensors[op.inputs[1]].shape[1] != input.shape.back()) {
        return std::nullopt;
      }
      const ConstantKey key(graph_.tensors[op.inputs[1]]);
      found.group.matrices.insert(key);
      ++found.column_uses[key];
    }
    return Trace(id, input.shape.back(), found) ? std::optional(found)
                                                : std::nullopt;
  }

 private:
  // Constants that came quantized are exact as they are.
  bool IsFree(TensorId id) const { return !graph_.tensors[id].grid; }

  bool HasChannels(TensorId id, int channels) const {
    const Tensor& tensor = graph_.tensors[id];
    return tensor.rank() > 0 && tensor.shape.back() == channels &&
           IsStatic(tensor, tensor.rank() - 1);
  }

  bool TraceOperand(const Operator& op, TensorId id, int channels,
                    TracedGroup& found) const {
    return uses_.sole_consumer(id) != Uses::kNone &&
           std::ranges::count(op.inputs, id) == 1 && Trace(id, channels, found);
  }

  // Adds to `found` only if it succeeds.
  bool Trace(TensorId id, int channels, TracedGroup& found) const {
    const int index = uses_.producer(id);
    if (index == Uses::kNone || !HasChannels(id, channels)) return false;
    const Operator& op = graph_.operators[index];
    if (IsNormWithGain(model_, graph_, op)) {
      found.group.vectors.push_back({subgraph_, index, 1});
      found.group.results.push_back({subgraph_, index});
      return true;
    }
    if (!IsPlainFloat(graph_, op)) return false;
    const Range clamp = FusedClamp(op.attributes).value_or(Range());
    if (clamp.max != Range::kInfinity ||
        !TraceOperator(index, channels, found)) {
      return false;
    }
    found.group.results.push_back({subgraph_, index});
    return true;
  }

  bool TraceOperator(int index, int channels, TracedGroup& found) const {
    const Operator& op = graph_.operators[index];
    if (IsDenseLayer(graph_, op)) {
      if (!IsFree(op.inputs[1])) return false;
      const ConstantKey key(graph_.tensors[op.inputs[1]]);
      found.group.sources.insert(key);
      ++found.row_uses[key];
      if (op.input(2) != kNoTensor) {
        found.group.vectors.push_back({subgraph_, index, 2});
      }
      return true;
    }
    if (FindDescription(op.code)->keeps_order || op.code == OpCode::RELU) {
      return TraceOperand(op, op.inputs[0], channels, found);
    }
    if (op.code != OpCode::MUL && op.code != OpCode::ADD) return false;
    const std::optional<WithConstant> match = MatchConstantOperand(graph_, op);
    if (match && HasChannels(match->constant, channels) &&
        (op.code == OpCode::MUL ||
         TraceOperand(op, match->computed, channels, found))) {
      found.group.vectors.push_back(
          {subgraph_, index, op.inputs[0] == match->constant ? 0 : 1});
      return true;
    }
    // Of a product, such as a gate's, one operand is enough.
    return op.code == OpCode::MUL &&
           (TraceOperand(op, op.inputs[1], channels, found) ||
            TraceOperand(op, op.inputs[0], channels, found));
  }

  const Model& model_;
  const Subgraph& graph_;
  int subgraph_;
  Uses uses_;
};

// Groups that share a matrix become one.
void Add(TracedGroup found, std::list<TracedGroup>& candidates) {
  std::erase_if(candidates, [&](const TracedGroup& other) {
    const bool overlaps =
        std::ranges::any_of(found.group.matrices, [&](const ConstantKey& key) {
          return other.group.matrices.contains(key);
        });
    if (overlaps) found.Merge(other);
    return overlaps;
  });
  candidates.push_back(std::move(found));
}

struct MatrixFactors {
  std::span<const float> columns;
  std::vector<float> rows;
};

Tensor Scaled(const Tensor& matrix, const MatrixFactors& factors, int threads) {
  return ChangeInChunks(
      matrix, threads, [&](const Chunk& chunk, std::span<float> values) {
        if (!factors.columns.empty()) {
          ScaleChannels(values, factors.columns, values.data());
        }
        const int64_t columns = matrix.shape[1];
        for (int64_t r = 0; r < chunk.rows.shape[0] && !factors.rows.empty();
             ++r) {
          const float factor = factors.rows[chunk.first_row + r];
          for (float& value : values.subspan(r * columns, columns)) {
            value *= factor;
          }
        }
      });
}

void ScaleMatrices(const std::map<ConstantKey, MatrixFactors>& wanted,
                   int threads, Model& model) {
  std::map<ConstantKey, Buffer> made;
  for (Subgraph& graph : model.subgraphs) {
    for (Tensor& tensor : graph.tensors) {
      if (!tensor.is_float() || !tensor.is_constant()) continue;
      const auto factors = wanted.find(ConstantKey(tensor));
      if (factors == wanted.end()) continue;
      Buffer& data = made[factors->first];
      if (!data.has_value()) {
        data = Scaled(tensor, factors->second, threads).data;
      }
      tensor.data = data;
    }
  }
}

// The MUL takes over the lookup's result, and so goes right after it.
Operator UndoLookup(Subgraph& graph, Operator& lookup,
                    const std::vector<float>& inverses) {
  const TensorId result = lookup.outputs[0];
  const Tensor like = graph.tensors[result];
  lookup.former_names.push_back(like.name);
  lookup.outputs[0] = AddTensor(graph, ActivationLike(like, "/scaled"));
  const TensorId factors = AddTensor(
      graph, MakeConstant(like.name + "/factors", ElementType::FLOAT32,
                          {like.shape.back()}, inverses));
  return {OpCode::MUL, {lookup.outputs[0], factors}, {result}};
}

}  // namespace

std::vector<ColumnGroup> FindColumnGroups(const Model& model) {
  std::map<ConstantKey, int> uses;
  std::list<TracedGroup> candidates;
  for (int subgraph = 0; subgraph < std::ssize(model.subgraphs); ++subgraph) {
    const Subgraph& graph = model.subgraphs[subgraph];
    const Tracer tracer(model, subgraph);
    for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
      if (std::optional<TracedGroup> found = tracer.FromInput(id)) {
        Add(*std::move(found), candidates);
      }
    }
    const auto count_uses = [&](const std::vector<TensorId>& ids) {
      for (const TensorId id : ids) {
        if (IsFloatConstant(graph, id)) ++uses[ConstantKey(graph.tensors[id])];
      }
    };
    count_uses(graph.outputs);
    for (int index = 0; index < std::ssize(graph.operators); ++index) {
      const Operator& op = graph.operators[index];
      count_uses(op.inputs);
      if (op.code == OpCode::EMBEDDING_LOOKUP && IsPlainFloat(graph, op) &&
          IsFloatConstant(graph, op.inputs[1]) &&
          graph.tensors[op.outputs[0]].rank() == 2) {
        const ConstantKey key(graph.tensors[op.inputs[1]]);
        Add({{.matrices = {key}, .lookups = {{subgraph, index}}}, {{key, 1}}},
            candidates);
      }
    }
  }
  // Any other use of a matrix would see it change.
  const auto has_all_uses = [&](const auto& entry) {
    return uses.at(entry.first) == entry.second;
  };
  std::vector<ColumnGroup> groups;
  for (TracedGroup& candidate : candidates) {
    if (!candidate.group.results.empty() &&
        std::ranges::all_of(candidate.column_uses, has_all_uses) &&
        std::ranges::all_of(candidate.row_uses, has_all_uses)) {
      groups.push_back(std::move(candidate.group));
    }
  }
  return groups;
}

std::vector<ChannelScales> ScaleColumns(const std::vector<ColumnGroup>& groups,
                                        int threads, Model& model) {
  std::vector<std::vector<TensorKey>> keys(model.subgraphs.size());
  for (int subgraph = 0; subgraph < std::ssize(keys); ++subgraph) {
    keys[subgraph] = TensorKeys(model, subgraph);
  }
  std::vector<ChannelScales> scales;
  std::map<ConstantKey, MatrixFactors> matrices;
  std::map<std::pair<int, int>, Operator, std::greater<>> additions;
  for (const ColumnGroup& group : groups) {
    if (group.factors.empty()) continue;
    const std::vector<float> inverses = Reciprocals(group.factors);
    for (const ConstantKey& key : group.matrices) {
      matrices[key].columns = group.factors;
    }
    for (const ConstantKey& key : group.sources) matrices[key].rows = inverses;
    ChannelScales& record = scales.emplace_back(ChannelScales{{}, inverses});
    for (const auto& [subgraph, op, input] : group.results) {
      const TensorId id = model.subgraphs[subgraph].operators[op].outputs[0];
      record.tensors.push_back(
          ScaledTensorName(subgraph, keys[subgraph][id].name));
    }

    for (const auto& [subgraph, index, input] : group.vectors) {
      Subgraph& graph = model.subgraphs[subgraph];
      Operator& op = graph.operators[index];
      const auto given = graph.tensors[op.inputs[input]].values<float>();
      std::vector<float> values(given.size());
      ScaleChannels(given, inverses, values.data());
      SetConstant(graph, op, input, std::move(values));
    }
    for (const auto& [subgraph, index, input] : group.lookups) {
      Subgraph& graph = model.subgraphs[subgraph];
      additions[{subgraph, index}] =
          UndoLookup(graph, graph.operators[index], inverses);
    }
  }
  ScaleMatrices(matrices, threads, model);
  for (const auto& [place, op] : additions) {
    std::vector<Operator>& operators = model.subgraphs[place.first].operators;
    operators.insert(operators.begin() + place.second + 1, op);
  }
  return scales;
}

}  // namespace qcast
