#include "ir/geometry.h"
#include "ir/match.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

// The convolution's options with SAME padding, if that does what `pad` does.
std::optional<Attributes> WithSamePadding(const Subgraph& graph,
                                          const Operator& pad,
                                          const Operator& layer) {
  const Tensor& image = graph.tensors[pad.inputs[0]];
  const Tensor& padded = graph.tensors[pad.outputs[0]];
  const Shape& filter = graph.tensors[layer.inputs[1]].shape;
  const auto pads = ConstantInts(graph, pad.inputs[1]);
  if (!pads || pads->size() != 8 || filter.size() != 4 ||
      !IsStatic(image, 1, 3) || layer.attributes.padding != Padding::VALID) {
    return std::nullopt;
  }
  Attributes attributes = layer.attributes;
  attributes.padding = Padding::SAME;
  const auto valid =
      MakeWindow(layer.attributes, padded.shape, filter[1], filter[2]);
  const auto same = MakeWindow(attributes, image.shape, filter[1], filter[2]);
  if (!valid.ok() || !same.ok()) return std::nullopt;
  // Padding at the far end that no window reaches makes no difference.
  const std::vector<int64_t> wanted = {0,
                                       0,
                                       same->rows.pad_before,
                                       (*pads)[3],
                                       same->columns.pad_before,
                                       (*pads)[5],
                                       0,
                                       0};
  if (*pads != wanted || same->rows.output != valid->rows.output ||
      same->columns.output != valid->columns.output) {
    return std::nullopt;
  }
  return attributes;
}

}  // namespace

void FoldPads(Subgraph& graph) {
  const Uses uses(graph);
  for (Operator& op : graph.operators) {
    if ((op.code != OpCode::CONV_2D && op.code != OpCode::DEPTHWISE_CONV_2D) ||
        !IsPlainFloat(graph, op)) {
      continue;
    }
    const int producer = uses.producer(op.inputs[0]);
    if (producer == Uses::kNone ||
        graph.operators[producer].code != OpCode::PAD) {
      continue;
    }
    const Operator& pad = graph.operators[producer];
    if (std::optional<Attributes> attributes =
            WithSamePadding(graph, pad, op)) {
      op.attributes = *std::move(attributes);
      op.inputs[0] = pad.inputs[0];
    }
  }
  RemoveDeadCode(graph);
}

}  // namespace qcast
