#include <algorithm>
#include <span>
#include <utility>

#include "ir/control_flow.h"
#include "ir/edit.h"
#include "ir/match.h"
#include "kernels/dispatch.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

absl::Status SetInputShape(Tensor& input, const Shape& shape) {
  const Shape& declared = input.open_shape();
  QCAST_REQUIRE(std::ranges::equal(shape, declared,
                                   [](int size, int wanted) {
                                     return size > 0 &&
                                            (wanted < 0 || size == wanted);
                                   }),
                "input '", input.name, "' has the shape ", ToString(declared),
                ", which cannot become ", ToString(shape),
                ". Change only the sizes shown as -1.");
  QCAST_ASSIGN_OR_RETURN(input.shape,
                         CheckedShape({shape.begin(), shape.end()}));
  input.shape_signature.clear();
  return absl::OkStatus();
}

void CopyShape(const Tensor& from, Tensor& to) {
  if (!IsStatic(from)) return;
  to.shape = from.shape;
  to.shape_signature.clear();
}

absl::Status Propagate(Model& model, int subgraph);

// A subgraph gets its caller's shapes, unless a loop changes them as it goes.
absl::Status PropagateCall(Model& model, int subgraph, const Operator& op) {
  const std::vector<int> called = CalledSubgraphs(op);
  const std::vector<int> callers = CountCallers(model);
  if (std::ranges::any_of(called, [&](int i) { return callers[i] != 1; })) {
    return absl::OkStatus();
  }
  Model fixed = model;
  Subgraph& graph = fixed.subgraphs[subgraph];
  for (const int index : called) {
    Subgraph& callee = fixed.subgraphs[index];
    const auto given = std::span(op.inputs).last(callee.inputs.size());
    for (size_t i = 0; i < given.size(); ++i) {
      CopyShape(graph.tensors[given[i]], callee.tensors[callee.inputs[i]]);
    }
    if (!Propagate(fixed, index).ok()) return absl::OkStatus();
  }
  const Subgraph& first = fixed.subgraphs[called.front()];
  const Subgraph& last = fixed.subgraphs[called.back()];
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    const Tensor& result = last.tensors[last.outputs[i]];
    const bool is_while = op.code == OpCode::WHILE;
    const Tensor& other = is_while ? last.tensors[last.inputs[i]]
                                   : first.tensors[first.outputs[i]];
    if (result.open_shape() == other.open_shape()) {
      CopyShape(result, graph.tensors[op.outputs[i]]);
    } else if (is_while) {
      return absl::OkStatus();
    }
  }
  // The caller's operators stay where they are.
  for (size_t i = 0; i < model.subgraphs.size(); ++i) {
    if (std::cmp_not_equal(i, subgraph))
      model.subgraphs[i] = fixed.subgraphs[i];
  }
  model.subgraphs[subgraph].tensors = graph.tensors;
  return absl::OkStatus();
}

// Whether it may be part of the arithmetic on shapes.
bool IsWorthEvaluating(const Subgraph& known, const Operator& op) {
  constexpr int64_t kMostElements = 4096;
  return (op.code == OpCode::SHAPE ||
          std::ranges::all_of(op.inputs,
                              [&](TensorId id) {
                                return id == kNoTensor ||
                                       known.tensors[id].is_dense_constant();
                              })) &&
         known.tensors[op.outputs[0]].num_elements() <= kMostElements;
}

// Operands that count only for their shapes, once those are fixed.
void DropIdleOperands(Subgraph& graph, Operator& op) {
  // Keras runs a whole step of a masked RNN to learn the shape of its result.
  if (op.code == OpCode::ZEROS_LIKE && graph.tensors[op.inputs[0]].is_float() &&
      IsStatic(graph.tensors[op.inputs[0]]) &&
      graph.tensors[op.inputs[0]].rank() > 0) {
    const Tensor result = graph.tensors[op.outputs[0]];
    const TensorId zero =
        AddTensor(graph, MakeConstant(result.name + "/zero", result.type, {},
                                      std::vector{0.0F}));
    const TensorId sizes =
        AddInt32Constant(graph, result.name + "/shape", result.shape);
    ReplaceOperator(graph, op, {OpCode::FILL, {sizes, zero}, op.outputs});
  }
  // Micro has no empty tensors, as are before and after a list's only item.
  const auto is_empty = [&](TensorId id) {
    return std::ranges::count(graph.tensors[id].open_shape(), 0) > 0;
  };
  if (op.code == OpCode::CONCATENATION && !is_empty(op.outputs[0]) &&
      !std::ranges::all_of(op.inputs, is_empty)) {
    std::erase_if(op.inputs, is_empty);
  }
}

absl::Status Propagate(Model& model, int subgraph) {
  Subgraph& graph = model.subgraphs[subgraph];
  const Uses uses(graph);
  // With every value that follows from shapes and constants.
  Subgraph known = {.tensors = graph.tensors};
  for (const TensorId id : graph.inputs) known.tensors[id].data = {};
  for (const Operator& op : graph.operators) {
    if (IsControlFlow(op)) {
      QCAST_RETURN_IF_ERROR(PropagateCall(model, subgraph, op));
      for (const TensorId id : op.outputs)
        known.tensors[id] = graph.tensors[id];
      continue;
    }
    const bool is_open = std::ranges::any_of(op.inputs, [&](TensorId id) {
      return id != kNoTensor && !IsStatic(known.tensors[id]);
    });
    if (is_open) continue;
    const absl::StatusOr<std::vector<Shape>> shapes = OutputShapes(known, op);
    if (absl::IsUnimplemented(shapes.status())) continue;
    QCAST_RETURN_IF_ERROR(At(shapes.status(), Describe(graph, op)));
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      for (Subgraph* each : {&graph, &known}) {
        CopyShape({.shape = (*shapes)[i]}, each->tensors[op.outputs[i]]);
      }
    }
    if (!IsWorthEvaluating(known, op)) continue;
    const absl::StatusOr<std::vector<Tensor>> values = Evaluate(known, op);
    for (size_t i = 0; values.ok() && i < values->size(); ++i) {
      const TensorId id = op.outputs[i];
      known.tensors[id].data = (*values)[i].data;
      // FoldConstants takes the rest, but stops at an empty list.
      const bool is_size = known.tensors[id].type == ElementType::INT32 ||
                           known.tensors[id].type == ElementType::INT64;
      if (is_size && values->size() == 1 && !uses.is_output(id) &&
          known.tensors[id].num_elements() > 0) {
        graph.tensors[id] = known.tensors[id];
      }
    }
  }
  std::erase_if(graph.operators, [&](const Operator& op) {
    return op.outputs.size() == 1 && graph.tensors[op.outputs[0]].is_constant();
  });
  for (Operator& op : graph.operators) DropIdleOperands(graph, op);
  return absl::OkStatus();
}

}  // namespace

absl::Status FixShapes(Model& model, int subgraph,
                       const std::vector<Shape>& input_shapes) {
  Subgraph& graph = model.subgraphs[subgraph];
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (input_shapes[i].empty()) continue;
    QCAST_RETURN_IF_ERROR(
        SetInputShape(graph.tensors[graph.inputs[i]], input_shapes[i]));
  }
  return Propagate(model, subgraph);
}

}  // namespace qcast
