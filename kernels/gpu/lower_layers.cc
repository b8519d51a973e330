// Convolutions, matrix products, pools and resizing.

#include <string>

#include "ir/op_description.h"
#include "kernels/gpu/descriptors.h"
#include "kernels/gpu/lowering.h"

namespace qcast::gpu {
namespace {

uint32_t CountOf(const View& view) {
  return static_cast<uint32_t>(view.size());
}

const float* Filter(Lowering& l) {
  if (!l.node.input(1).is_constant) l.Refuse("its filter is no constant");
  return l.Input(1).as<float>();
}

// Adds the bias and applies the fused activation.
void Finish(Lowering& l) {
  const int bias = FindDescription(l.node.op->code)->IndexOf(Role::kBias);
  const View result = l.Output();
  const Clamp clamp = l.clamp();
  if (l.node.has_input(bias)) {
    l.Map({.formula = Formula::kAdd, .clamp = clamp}, result,
          l.Input(bias).Transformed({result.shape.back()}), result);
  } else if (clamp.low > Clamp().low) {
    l.Map({.clamp = clamp}, result, result, result);
  }
}

// Multiplies each vector of `depth` inputs by weights [..., depth].
void MultiplyRows(Lowering& l, const View& input, const View& weights,
                  const View& result) {
  const int64_t depth = weights.shape.back();
  l.Emit(DescribeProducts(
      {.left = {input.as<float>(), depth, input.strides[0]},
       .right = {weights.as<float>(), depth, weights.strides[0], true},
       .rows = NumElements(input.each()) / depth,
       .depth = depth,
       .columns = NumElements(weights.each()) / depth,
       .batch = l.site.samples,
       .results = result.as<float>()}));
}

void FullyConnected(Lowering& l) {
  MultiplyRows(l, l.Input(0), l.Input(1), l.Output());
  Finish(l);
}

void Convolve(Lowering& l, const Window& window) {
  View input = l.Dense(l.Input(0));
  Shape images = input.each();
  images[0] *= l.site.samples;
  const ConvolutionCall::Descriptors descriptors =
      DescribeConvolution(images, l.node.input(1).shape, window);
  const Shape needed = {input.shape[1], descriptors.x[2], descriptors.x[3],
                        images[3]};
  if (needed != input.each()) {
    const View padded = l.Scratch(needed);
    l.Zero(padded);
    l.Copy(input, padded.Sliced(1, 0, images[1]).Sliced(2, 0, images[2]));
    input = padded;
  }
  l.Emit(ConvolutionCall{descriptors, input.as<float>(), Filter(l),
                         l.Output().as<float>()});
}

void Convolution(Lowering& l) {
  const Window window = *ConvolutionWindow(l.node);
  const auto is_pointwise = [](const WindowAxis& axis) {
    return axis.filter == 1 && axis.stride == 1;
  };
  if (is_pointwise(window.rows) && is_pointwise(window.columns) &&
      l.node.input(0).shape[3] == l.node.input(1).shape[3]) {
    MultiplyRows(l, l.Input(0), l.Input(1), l.Output());
  } else {
    Convolve(l, window);
  }
  Finish(l);
}

void TransposedConvolution(Lowering& l) {
  const auto [rows, columns] = *TransposedWindow(l.node);
  const View result = l.Output();
  Shape each = l.node.input(2).shape;
  each[3] = static_cast<int>(NumElements(l.node.input(1).shape, 0, 3));
  const View products = l.Scratch(each);
  MultiplyRows(l, l.Input(2), l.Input(1), products);
  l.Emit(OverlapTask{l.ImagesOf(products), SlideOf(rows), SlideOf(columns),
                     result.shape.back(), result.as<float>(), CountOf(result)});
  Finish(l);
}

WindowTask Windowed(Lowering& l, WindowTask::Kind kind, const Window& window) {
  const View result = l.Output();
  return {.kind = kind,
          .input = l.ImagesOf(l.Input(0)),
          .rows = SlideOf(window.rows),
          .columns = SlideOf(window.columns),
          .channels = result.shape.back(),
          .multiplier = result.shape.back() / l.node.input(0).shape[3],
          .result = result.as<float>(),
          .size = CountOf(result)};
}

// It is bound by memory, and its filter lies in no order that cuDNN reads.
void DepthwiseConvolution(Lowering& l) {
  WindowTask task =
      Windowed(l, WindowTask::Kind::kWeighted, *ConvolutionWindow(l.node));
  task.weights = Filter(l);
  l.Emit(task);
  Finish(l);
}

auto Pooling(WindowTask::Kind kind) {
  return [=](Lowering& l) {
    WindowTask task = Windowed(l, kind, *PoolWindow(l.node));
    task.clamp = l.clamp();
    l.Emit(task);
  };
}

// cuBLAS steps evenly through a batch, so a factor that is broadcast along some
// of its axes and not others is copied out first.
Matrices Factor(Lowering& l, int index, const Shape& batch, bool transposed) {
  View view = l.Input(index);
  Shape each = batch;
  each.insert(each.end(), view.shape.end() - 2, view.shape.end());
  view = view.BroadcastTo(each);
  const auto batch_axes = [&] {
    return JoinAxes({view.shape.begin(), view.shape.end() - 2}, {view.strides});
  };
  if (batch_axes().size() > 1) view = l.Dense(view);
  return {view.as<float>(), each.back(),
          batch_axes().empty() ? 0 : batch_axes()[0].steps[0], transposed};
}

void BatchMatmul(Lowering& l) {
  const MatrixProduct product = *BatchProduct(l.node);
  l.Emit(DescribeProducts(
      {.left = Factor(l, 0, product.batch, l.node.attributes().adj_x),
       .right = Factor(l, 1, product.batch, l.node.attributes().adj_y),
       .rows = product.rows,
       .depth = product.depth,
       .columns = product.columns,
       .batch = l.site.samples * NumElements(product.batch),
       .results = l.Output().as<float>()}));
}

const ResizeTask::Tap* Taps(Lowering& l, int axis) {
  std::string bytes;
  for (const auto& [low, high, weight] : ResizeTaps(l.node, axis)) {
    const ResizeTask::Tap tap = {low, high, weight};
    bytes.append(reinterpret_cast<const char*>(&tap), sizeof(tap));
  }
  return PointerTo<ResizeTask::Tap>(l.site.table(bytes));
}

void Resize(Lowering& l) {
  const View result = l.Output();
  l.Emit(ResizeTask{l.ImagesOf(l.Input(0)),
                    l.node.op->code == OpCode::RESIZE_BILINEAR, Taps(l, 1),
                    Taps(l, 2), result.shape[2], result.shape[3],
                    result.as<float>(), CountOf(result)});
}

}  // namespace

std::vector<Rule> LayerRules() {
  using enum OpCode;
  return {{CONV_2D, Convolution},
          {DEPTHWISE_CONV_2D, DepthwiseConvolution},
          {TRANSPOSE_CONV, TransposedConvolution},
          {FULLY_CONNECTED, FullyConnected},
          {BATCH_MATMUL, BatchMatmul},
          {AVERAGE_POOL_2D, Pooling(WindowTask::Kind::kAverage)},
          {MAX_POOL_2D, Pooling(WindowTask::Kind::kMax)},
          {RESIZE_BILINEAR, Resize},
          {RESIZE_NEAREST_NEIGHBOR, Resize}};
}

}  // namespace qcast::gpu
