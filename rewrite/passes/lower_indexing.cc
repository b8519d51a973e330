// Accelerators have few of the operators that pick values or rename axes. With
// static shapes, RESHAPE and a GATHER by a vector stand in for the others.

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "ir/op_description.h"
#include "rewrite/passes.h"
#include "rewrite/replacement.h"
#include "targets/limits.h"

namespace qcast {
namespace {

using enum OpCode;

// Empty where the lowering does not apply.
using Steps = std::vector<Operator>;

// The rows that constant indices pick, where the data's first `depth` axes
// count as one. Nothing if any lies outside.
std::optional<std::vector<int>> FlatRows(const std::vector<int64_t>& indices,
                                         const Shape& shape, int depth) {
  std::vector<int> rows(indices.size() / depth);
  for (size_t i = 0; i < indices.size(); ++i) {
    const int size = shape[i % depth];
    if (indices[i] < 0 || indices[i] >= size) return std::nullopt;
    rows[i / depth] = rows[i / depth] * size + static_cast<int>(indices[i]);
  }
  return rows;
}

// As BERT's exporters broadcast its mask.
bool PicksAllInOrder(const std::vector<int>& rows, int64_t count) {
  return std::ssize(rows) == count &&
         std::ranges::adjacent_find(rows, std::greater_equal()) == rows.end();
}

class IndexLowering {
 public:
  IndexLowering(Subgraph& graph, const Operator& op, bool has_gather)
      : graph_(graph),
        op_(op),
        data_(graph.tensors[op.inputs[0]]),
        has_gather_(has_gather),
        steps_(graph, op) {}

  Steps AsReshape() { return Finish(op_.inputs[0]); }

  Steps FromGather() {
    const absl::StatusOr<int> axis =
        CheckedAxis(op_.attributes.axis, data_.rank());
    if (!axis.ok() || op_.attributes.batch_dims != 0) return {};
    const auto indices = ConstantInts(graph_, op_.inputs[1]);
    return Gather(
        op_.inputs[0], *axis,
        indices ? FlatRows(*indices, {data_.shape[*axis]}, 1) : std::nullopt);
  }

  Steps FromGatherNd() {
    const Shape places = graph_.tensors[op_.inputs[1]].shape;
    const int depth = places.empty() ? 0 : places.back();
    const int64_t count =
        NumElements(data_.shape, 0, std::min(depth, data_.rank()));
    if (depth < 1 || depth > data_.rank() || !std::in_range<int>(count))
      return {};
    const auto indices = ConstantInts(graph_, op_.inputs[1]);
    const auto rows =
        indices ? FlatRows(*indices, data_.shape, depth) : std::nullopt;
    if (rows && PicksAllInOrder(*rows, count)) return AsReshape();
    if (depth == 1) return Gather(op_.inputs[0], 0, rows);
    if (!rows) return {};
    Shape flat(data_.shape.begin() + depth - 1, data_.shape.end());
    flat[0] = static_cast<int>(count);
    return Gather(steps_.Reshape(op_.inputs[0], flat), 0, rows);
  }

 private:
  // By `rows`, or else by the operator's own indices.
  Steps Gather(TensorId data, int axis,
               const std::optional<std::vector<int>>& rows) {
    const Tensor given = graph_.tensors[op_.inputs[1]];
    if (!has_gather_ || (!rows && given.type != ElementType::INT32)) return {};
    Shape shape = graph_.tensors[data].shape;
    shape[axis] =
        static_cast<int>(rows ? std::ssize(*rows) : given.num_elements());
    const TensorId indices = rows
                                 ? steps_.Ints(*rows)
                                 : steps_.Reshape(op_.inputs[1], {shape[axis]});
    return Finish(steps_.Add(GATHER, {data, indices}, shape, {.axis = axis}));
  }

  Steps Finish(TensorId result) {
    const Shape shape = graph_.tensors[op_.outputs[0]].shape;
    if (result == op_.inputs[0] || graph_.tensors[result].shape != shape) {
      steps_.Reshape(result, shape);
    }
    return steps_.Finish();
  }

  Subgraph& graph_;
  const Operator& op_;
  Tensor data_;
  bool has_gather_;
  Replacement steps_;
};

Steps Lower(Subgraph& graph, const Operator& op,
            const OptimizeOptions& options) {
  const OpDescription* description = FindDescription(op.code);
  if (description == nullptr || (!description->keeps_order &&
                                 op.code != GATHER && op.code != GATHER_ND)) {
    return {};
  }
  const Tensor& output = graph.tensors[op.outputs[0]];
  if (output.rank() == 0 || output.num_elements() == 0 || !IsStatic(output) ||
      BitWidth(output.type) == 0 ||
      !std::ranges::all_of(op.inputs, [&](TensorId id) {
        return id == kNoTensor || IsStatic(graph.tensors[id]);
      })) {
    return {};
  }
  const Target& target = options.target;
  const Form form =
      output.is_float() || output.quantization ? options.form() : Form::kPlain;
  if (!target.Allows(RESHAPE, form)) return {};
  IndexLowering lowering(graph, op, target.Allows(GATHER, form));
  if (op.code == GATHER) {
    return Breaks(graph, op, target, Limit::kVectorIndices)
               ? lowering.FromGather()
               : Steps();
  }
  const bool is_lacking = !target.Allows(op.code, form);
  if (op.code != GATHER_ND) return is_lacking ? lowering.AsReshape() : Steps();
  return is_lacking || (target.companion != nullptr &&
                        !target.companion->Allows(op.code, form))
             ? lowering.FromGatherNd()
             : Steps();
}

}  // namespace

void LowerIndexing(Subgraph& graph, const OptimizeOptions& options) {
  for (Operator& op : std::exchange(graph.operators, {})) {
    Steps steps = Lower(graph, op, options);
    if (steps.empty()) steps.push_back(std::move(op));
    std::ranges::move(steps, std::back_inserter(graph.operators));
  }
}

}  // namespace qcast
