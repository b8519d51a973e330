// The passes that give an operator the form that quantizes best.

#include <algorithm>
#include <array>
#include <map>

#include "base/os/large.h"
#include "ir/geometry.h"
#include "ir/match.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

// The matrix with a row for each output channel.
Tensor AsWeights(const Tensor& matrix, bool is_transposed) {
  const int height = matrix.shape[matrix.rank() - 2];
  const int width = matrix.shape.back();
  Tensor weights = {
      .name = matrix.name, .shape = {height, width}, .data = matrix.data};
  if (matrix.grid && !matrix.grid->axis()) weights.grid = matrix.grid;
  if (matrix.grid &&
      matrix.grid->axis() == matrix.rank() - (is_transposed ? 2 : 1)) {
    weights.grid =
        *UniformType::PerAxis(matrix.grid->storage(), 0, matrix.grid->scales(),
                              matrix.grid->zero_points());
  }
  if (is_transposed) return weights;
  const std::span<const float> stored = matrix.values<float>();
  const LargeBlock block(stored.size_bytes());
  auto* values = block.data<float>();
  // In bands of rows, which stay in cache.
  constexpr int64_t kBand = 16;
  for (int64_t top = 0; top < height; top += kBand) {
    for (int64_t x = 0; x < width; ++x) {
      for (int64_t y = top; y < std::min<int64_t>(top + kBand, height); ++y) {
        values[x * height + y] = stored[y * width + x];
      }
    }
  }
  weights.shape = {width, height};
  weights.data = block.buffer();
  Evict(matrix.data.view());
  Evict(weights.data.view());
  return weights;
}

}  // namespace

void MatmulToFullyConnected(Subgraph& graph) {
  std::map<std::pair<TensorId, bool>, TensorId> made;
  for (Operator& op : graph.operators) {
    if (op.code != OpCode::BATCH_MATMUL || !IsPlainFloat(graph, op) ||
        op.attributes.adj_x || !IsFloatConstant(graph, op.inputs[1])) {
      continue;
    }
    const Tensor& matrix = graph.tensors[op.inputs[1]];
    if (matrix.rank() < 2 ||
        matrix.rank() > graph.tensors[op.inputs[0]].rank() ||
        NumElements(matrix.shape, 0, matrix.rank() - 2) != 1) {
      continue;
    }
    const std::pair key(op.inputs[1], op.attributes.adj_y);
    if (!made.contains(key)) {
      made[key] = AddTensor(graph, AsWeights(matrix, key.second));
    }
    ReplaceOperator(graph, op,
                    {.code = OpCode::FULLY_CONNECTED,
                     .inputs = {op.inputs[0], made[key], kNoTensor},
                     .outputs = op.outputs,
                     .attributes = {.keep_num_dims = true}});
  }
}

void PoolToMean(Subgraph& graph) {
  for (Operator& op : graph.operators) {
    if (op.code != OpCode::AVERAGE_POOL_2D || !IsPlainFloat(graph, op) ||
        op.has_activation()) {
      continue;
    }
    const Tensor& image = graph.tensors[op.inputs[0]];
    const auto window =
        MakeWindow(op.attributes, image.shape, op.attributes.filter_height,
                   op.attributes.filter_width);
    const auto is_whole = [](const WindowAxis& axis) {
      return axis.output == 1 && axis.Covered(0) == std::pair(0, axis.input);
    };
    if (!IsStatic(image, 1, 3) || !window.ok() || !is_whole(window->rows) ||
        !is_whole(window->columns)) {
      continue;
    }
    const TensorId axes = AddInt32Constant(
        graph, graph.tensors[op.outputs[0]].name + "/axes", {1, 2});
    ReplaceOperator(graph, op,
                    {.code = OpCode::MEAN,
                     .inputs = {op.inputs[0], axes},
                     .outputs = op.outputs,
                     .attributes = {.keep_dims = true}});
  }
}

void SplitSquaredDifference(Subgraph& graph, const OptimizeOptions& options) {
  constexpr int kMaxBroadcastRank = 4;
  for (Operator& op : std::exchange(graph.operators, {})) {
    if (op.code == OpCode::SQUARED_DIFFERENCE && IsPlainFloat(graph, op) &&
        (!options.Allows(op.code) ||
         graph.tensors[op.outputs[0]].rank() > kMaxBroadcastRank)) {
      const TensorId difference = AddTensor(
          graph, ActivationLike(graph.tensors[op.outputs[0]], "/difference"));
      ReplaceOperator(graph, graph.operators.emplace_back(op),
                      {OpCode::SUB, op.inputs, {difference}});
      ReplaceOperator(graph, op,
                      {OpCode::MUL, {difference, difference}, op.outputs});
    }
    graph.operators.push_back(std::move(op));
  }
}

void BoundSoftplus(Subgraph& graph, const OptimizeOptions& options) {
  using enum OpCode;
  if ((!options.integer_only && !options.for_int16) ||
      !std::ranges::all_of(std::array{ABS, LOGISTIC, LOG, RELU, SUB},
                           [&](OpCode code) { return options.Allows(code); }))
    return;
  const Uses uses(graph);
  const std::vector<Operator> before = std::exchange(graph.operators, {});
  const auto maker = [&](TensorId id, OpCode code) -> const Operator* {
    const int index = uses.producer(id);
    return index != Uses::kNone && before[index].code == code &&
                   IsPlainFloat(graph, before[index]) &&
                   !before[index].has_activation()
               ? &before[index]
               : nullptr;
  };
  const auto find_operand = [&](const Operator& log) {
    const Operator* sum = log.code == LOG ? maker(log.inputs[0], ADD) : nullptr;
    const auto match = sum ? MatchConstantOperand(graph, *sum) : std::nullopt;
    const Operator* exp = match ? maker(match->computed, EXP) : nullptr;
    return exp != nullptr &&
                   std::ranges::equal(
                       graph.tensors[match->constant].values<float>(),
                       std::array{1.0F}) &&
                   graph.tensors[exp->inputs[0]].shape ==
                       graph.tensors[log.outputs[0]].shape
               ? exp->inputs[0]
               : kNoTensor;
  };
  for (const Operator& op : before) {
    const TensorId x = find_operand(op);
    if (x == kNoTensor) {
      graph.operators.push_back(op);
      continue;
    }
    const auto emit = [&](OpCode code, std::vector<TensorId> inputs,
                          const char* suffix) {
      const TensorId result =
          suffix == nullptr
              ? op.outputs[0]
              : AddTensor(graph,
                          ActivationLike(graph.tensors[op.outputs[0]], suffix));
      ReplaceOperator(graph, graph.operators.emplace_back(op),
                      {code, std::move(inputs), {result}});
      return result;
    };
    const TensorId gate = emit(LOGISTIC, {emit(ABS, {x}, "/size")}, "/gate");
    const TensorId bend = emit(LOG, {gate}, "/bend");
    emit(SUB, {emit(RELU, {x}, "/ramp"), bend}, nullptr);
  }
}

void CompleteOperands(Subgraph& graph) {
  for (Operator& op : graph.operators) {
    if (!IsPlainFloat(graph, op)) continue;
    const OpDescription& description = *FindDescription(op.code);
    const std::string name = graph.tensors[op.outputs[0]].name;
    if (description.scale_rule == ScaleRule::kLstm &&
        op.intermediates.empty()) {
      for (const char* part : {"/input_gate", "/forget_gate", "/cell_gate",
                               "/output_gate", "/hidden"}) {
        op.intermediates.push_back(
            AddTensor(graph, {.name = name + part, .shape = {0}}));
      }
    }
    const int bias = description.IndexOf(Role::kBias);
    // PyTorch's converter leaves a bias in the shape that it was added in.
    if (IsFloatConstant(graph, op.input(bias)) &&
        graph.tensors[op.inputs[bias]].rank() != 1) {
      Tensor flat = graph.tensors[op.inputs[bias]];
      flat.shape = {static_cast<int>(flat.num_elements())};
      flat.shape_signature.clear();
      op.inputs[bias] = AddTensor(graph, std::move(flat));
    }
    if (!description.needs_bias || op.input(bias) != kNoTensor) continue;
    const Shape& filter = graph.tensors[op.inputs[1]].shape;
    if (filter.size() != 4) continue;
    const int channels = filter[description.weight_axis];
    op.inputs.resize(bias + 1);
    op.inputs[bias] = AddTensor(
        graph, MakeConstant(name + "/bias", ElementType::FLOAT32, {channels},
                            std::vector<float>(channels)));
  }
}

}  // namespace qcast
