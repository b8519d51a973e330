// TensorFlow writes a dilated convolution as SPACE_TO_BATCH_ND, a plain one and
// BATCH_TO_SPACE_ND. Around one of a single axis it also adds and drops a
// second.

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "ir/match.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

using enum OpCode;

// From SPACE_TO_BATCH_ND to BATCH_TO_SPACE_ND, each the only reader of the one
// before: three operators for an image, and five for a sequence.
std::vector<Operator*> FindChain(Subgraph& graph, const Uses& uses,
                                 Operator& first) {
  const size_t length = graph.tensors[first.inputs[0]].rank() == 3 ? 5 : 3;
  std::vector<Operator*> chain = {&first};
  while (chain.size() < length) {
    const TensorId id = chain.back()->outputs[0];
    if (uses.sole_consumer(id) == Uses::kNone) return {};
    Operator& op = graph.operators[uses.sole_consumer(id)];
    if (!IsPlainFloat(graph, op) || op.inputs[0] != id ||
        !IsStatic(graph.tensors[op.outputs[0]], 1)) {
      return {};
    }
    const bool fits = chain.size() == length / 2
                          ? op.code == CONV_2D || op.code == DEPTHWISE_CONV_2D
                      : chain.size() == length - 1
                          ? op.code == BATCH_TO_SPACE_ND
                          : FindDescription(op.code)->keeps_order;
    if (!fits) return {};
    chain.push_back(&op);
  }
  return chain;
}

// By axis of the convolution's image: its dilation, and the padding that it
// needs. For a sequence, one of them has a size of 1.
struct Dilated {
  std::vector<int> factors = {1, 1};
  std::vector<int> paddings;  // For a PAD of the chain's input.
  int first_axis = 1;         // The image's, where the sequence's lies.
};

std::optional<Dilated> Match(const Subgraph& graph,
                             const std::vector<Operator*>& chain) {
  const Operator& split = *chain.front();
  const Operator& layer = *chain[chain.size() / 2];
  const Operator& join = *chain.back();
  const Tensor& input = graph.tensors[split.inputs[0]];
  const size_t axes = chain.size() == 3 ? 2 : 1;
  const auto blocks = ConstantInts(graph, split.inputs[1]);
  const auto pads = ConstantInts(graph, split.inputs[2]);
  const auto crops = ConstantInts(graph, join.inputs[2]);
  const Attributes& window = layer.attributes;
  if (!blocks || !pads || !crops || blocks->size() != axes ||
      pads->size() != 2 * axes || crops->size() != 2 * axes ||
      blocks != ConstantInts(graph, join.inputs[1]) ||
      input.shape.size() != axes + 2 || !IsStatic(input, 1) ||
      window.padding != Padding::VALID || window.stride_h != 1 ||
      window.stride_w != 1 || window.dilation_h_factor != 1 ||
      window.dilation_w_factor != 1) {
    return std::nullopt;
  }
  Dilated dilated = {.paddings = std::vector<int>(2 * input.shape.size())};
  if (axes == 1) {
    const Shape& image = graph.tensors[layer.inputs[0]].shape;
    if (image.size() != 4) return std::nullopt;
    dilated.first_axis = image[1] == 1 ? 2 : 1;
    const auto is_same = [&](TensorId of_image, TensorId of_sequence) {
      Shape shape = graph.tensors[of_sequence].shape;
      if (shape.size() != 3) return false;
      shape.insert(shape.begin() + 3 - dilated.first_axis, 1);
      const Shape& other = graph.tensors[of_image].shape;
      return other.size() == 4 &&
             std::equal(shape.begin() + 1, shape.end(), other.begin() + 1);
    };
    if (!is_same(layer.inputs[0], split.outputs[0]) ||
        !is_same(layer.outputs[0], join.inputs[0])) {
      return std::nullopt;
    }
  }
  for (size_t i = 0; i < 2 * axes; ++i) {
    const int64_t padding = (*pads)[i] - (*crops)[i];
    const int64_t block = (*blocks)[i / 2];
    if (padding < 0 || padding > INT16_MAX || block < 1 || block > INT16_MAX) {
      return std::nullopt;
    }
    dilated.paddings[i + 2] = static_cast<int>(padding);
    dilated.factors[dilated.first_axis - 1 + i / 2] = static_cast<int>(block);
  }
  return dilated;
}

// The tensors keep their names, so ranges of the model as it was still fit.
void FoldChain(Subgraph& graph, const std::vector<Operator*>& chain,
               const Dilated& dilated) {
  Operator& split = *chain.front();
  const Tensor input = graph.tensors[split.inputs[0]];
  const auto resize = [&](const Operator& op, Shape shape) {
    Tensor& tensor = graph.tensors[op.outputs[0]];
    shape[0] = input.shape[0];
    tensor.shape = tensor.shape_signature = shape;
    tensor.shape_signature[0] = -1;
    if (IsStatic(input)) tensor.shape_signature.clear();
  };
  const auto reshape = [&](Operator& op, Shape shape) {
    resize(op, shape);
    shape[0] = -1;
    const TensorId sizes = AddInt32Constant(
        graph, graph.tensors[op.outputs[0]].name + "/shape", shape);
    ReplaceOperator(graph, op, {RESHAPE, {op.inputs[0], sizes}, op.outputs});
  };
  Shape padded = input.shape;
  for (size_t i = 0; i < dilated.paddings.size(); ++i) {
    padded[i / 2] += dilated.paddings[i];
  }
  const TensorId paddings = AddInt32Constant(
      graph, graph.tensors[split.outputs[0]].name + "/paddings",
      dilated.paddings);
  graph.tensors[paddings].shape = {input.rank(), 2};
  ReplaceOperator(graph, split,
                  {PAD, {split.inputs[0], paddings}, split.outputs});
  resize(split, padded);
  Operator& layer = *chain[chain.size() / 2];
  layer.attributes.dilation_h_factor = dilated.factors[0];
  layer.attributes.dilation_w_factor = dilated.factors[1];
  if (chain.size() == 5) {
    const Shape result = graph.tensors[chain.back()->outputs[0]].shape;
    const auto as_image = [&](Shape shape) {
      shape.insert(shape.begin() + 3 - dilated.first_axis, 1);
      return shape;
    };
    reshape(*chain[1], as_image(padded));
    resize(layer, as_image(result));
    reshape(*chain[3], result);
  }
  Absorb(graph, *chain[chain.size() - 2], *chain.back());
}

}  // namespace

void FoldSpaceToBatch(Subgraph& graph) {
  const Uses uses(graph);
  std::vector<bool> erase(graph.operators.size());
  for (Operator& op : graph.operators) {
    if (op.code != SPACE_TO_BATCH_ND || !IsPlainFloat(graph, op)) continue;
    const std::vector<Operator*> chain = FindChain(graph, uses, op);
    const auto dilated = chain.empty() ? std::nullopt : Match(graph, chain);
    if (!dilated) continue;
    FoldChain(graph, chain, *dilated);
    erase[chain.back() - graph.operators.data()] = true;
  }
  if (std::ranges::count(erase, true) == 0) return;
  EraseOperators(graph, erase);
  RemoveIdentities(graph);
}

}  // namespace qcast
