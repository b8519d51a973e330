// Convolutions and matrix products, on oneDNN.

#include <cmath>
#include <limits>
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>

#include "absl/strings/str_join.h"
#include "ir/geometry.h"
#include "ir/op_description.h"
#include "kernels/cpu/kernels.h"

namespace qcast::cpu {
namespace {

using Desc = dnnl::memory::desc;
using Dims = dnnl::memory::dims;

constexpr auto kFloat = dnnl::memory::data_type::f32;
constexpr auto kInference = dnnl::prop_kind::forward_inference;

const dnnl::engine& Engine() {
  static const auto* const engine =
      new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

dnnl::memory Wrap(const Desc& desc, void* data = nullptr) {
  return {desc, Engine(), data};
}

// Or a volume. oneDNN names the channels second, wherever they lie.
Desc Image(const Shape& shape) {
  using Tag = dnnl::memory::format_tag;
  Dims sizes = {shape[0], shape.back()};
  sizes.insert(sizes.end(), shape.begin() + 1, shape.end() - 1);
  return {sizes, kFloat, shape.size() == 4 ? Tag::nhwc : Tag::ndhwc};
}

// Debian has oneDNN 2, and conda-forge has oneDNN 3.
#if DNNL_VERSION_MAJOR < 3

void AppendClip(dnnl::post_ops& steps, float low, float high) {
  steps.append_eltwise(1, dnnl::algorithm::eltwise_clip, low, high);
}

// Names a memory layout, for the cache of packed weights.
std::string LayoutName(const Desc& desc) {
  const dnnl_blocking_desc_t& blocking = desc.data.format_desc.blocking;
  std::string name;
  for (int i = 0; i < desc.data.ndims; ++i) {
    absl::StrAppend(&name, desc.data.dims[i], ":", blocking.strides[i], " ");
  }
  for (int i = 0; i < blocking.inner_nblks; ++i) {
    absl::StrAppend(&name, blocking.inner_idxs[i], "/", blocking.inner_blks[i],
                    " ");
  }
  return name;
}

Dims SizesOf(const Desc& desc) { return desc.dims(); }

template <typename Primitive, typename... Arguments>
dnnl::primitive_desc Choose(const dnnl::primitive_attr& attributes,
                            const Arguments&... arguments) {
  return typename Primitive::primitive_desc(
      typename Primitive::desc(arguments...), attributes, Engine());
}

#else

void AppendClip(dnnl::post_ops& steps, float low, float high) {
  steps.append_eltwise(dnnl::algorithm::eltwise_clip, low, high);
}

std::string LayoutName(const Desc& desc) {
  std::string name;
  for (const Dims& part : {desc.get_dims(), desc.get_strides(),
                           desc.get_inner_idxs(), desc.get_inner_blks()}) {
    absl::StrAppend(&name, absl::StrJoin(part, " "), ";");
  }
  return name;
}

Dims SizesOf(const Desc& desc) { return desc.get_dims(); }

template <typename Primitive, typename... Arguments>
dnnl::primitive_desc Choose(const dnnl::primitive_attr& attributes,
                            const Arguments&... arguments) {
  return typename Primitive::primitive_desc(Engine(), arguments..., attributes);
}

#endif

dnnl::primitive_attr Attributes(const Range& clamp) {
  dnnl::post_ops steps;
  if (clamp != Range::All()) {
    AppendClip(steps, clamp.min,
               std::min(clamp.max, std::numeric_limits<float>::max()));
  }
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(steps);
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

// Runs a primitive on a node's data, weights, bias and output.
class Product {
 public:
  Product(const Node& node, const dnnl::primitive_desc& primitive,
          const Desc& stored_weights, Workspace& workspace)
      : primitive_(primitive),
        stream_(Engine()),
        stored_weights_(stored_weights),
        workspace_(&workspace) {
    const OpDescription& description = *FindDescription(node.op->code);
    data_ = description.IndexOf(Role::kData);
    weights_ = description.IndexOf(Role::kWeights);
    bias_ = description.IndexOf(Role::kBias);
    arguments_ = {{DNNL_ARG_SRC, Wrap(primitive.src_desc(0))},
                  {DNNL_ARG_WEIGHTS, Wrap(primitive.weights_desc(0))},
                  {DNNL_ARG_DST, Wrap(primitive.dst_desc(0))},
                  {DNNL_ARG_SCRATCHPAD, Wrap(primitive.scratchpad_desc())}};
    if (node.has_input(bias_)) {
      arguments_[DNNL_ARG_BIAS] = Wrap(primitive.weights_desc(1));
    }
    scratch_size_ = primitive.scratchpad_desc().get_size();
    packed_weights_ = primitive.weights_desc(0);
    const Operand& weights = node.input(weights_);
    if (weights.is_constant && packed_weights_ != stored_weights_) {
      packed_ = workspace.constants.Get(
          weights.data,
          LayoutName(stored_weights_) + LayoutName(packed_weights_),
          packed_weights_.get_size(),
          [&](void* to) { Pack(weights.data, to); });
    }
  }

  absl::Status operator()(const Node& node) try {
    Bind(DNNL_ARG_SRC, node.input(data_).data);
    Bind(DNNL_ARG_WEIGHTS, packed_ != nullptr ? packed_ : Weights(node));
    if (node.has_input(bias_)) Bind(DNNL_ARG_BIAS, node.input(bias_).data);
    Bind(DNNL_ARG_DST, node.output().data);
    Bind(DNNL_ARG_SCRATCHPAD, workspace_->scratch[0].Reserve(scratch_size_));
    primitive_.execute(stream_, arguments_);
    return absl::OkStatus();
  } catch (const dnnl::error& error) {
    return absl::InternalError(absl::StrCat("oneDNN: ", error.what()));
  }

 private:
  void Bind(int argument, void* data) {
    const dnnl::memory& memory = arguments_[argument];
    if (memory.get_data_handle() != data) memory.set_data_handle(data);
  }

  void Pack(void* from, void* to) {
    dnnl::memory source = Wrap(stored_weights_, from);
    dnnl::memory target = Wrap(packed_weights_, to);
    dnnl::reorder(source, target).execute(stream_, source, target);
  }

  // Weights that the graph computes are packed on every call.
  void* Weights(const Node& node) {
    void* stored = node.input(weights_).data;
    if (packed_weights_ == stored_weights_) return stored;
    void* packed = workspace_->scratch[1].Reserve(packed_weights_.get_size());
    Pack(stored, packed);
    return packed;
  }

  dnnl::primitive primitive_;
  dnnl::stream stream_;
  std::unordered_map<int, dnnl::memory> arguments_;
  Desc stored_weights_;
  Desc packed_weights_;
  Workspace* workspace_;
  void* packed_ = nullptr;
  size_t scratch_size_ = 0;
  int data_ = 0;
  int weights_ = 0;
  int bias_ = 0;
};

struct Convolution {
  Shape input;
  Shape output;
  std::vector<WindowAxis> axes;
  Desc weights;
  bool has_bias = false;
};

// Weights [O, H, W, I] in `groups` groups of output channels.
Desc Filter(const Shape& shape, int64_t groups) {
  const Strides strides = StridesOf(shape);
  Dims sizes = {shape[0] / groups, shape[3], shape[1], shape[2]};
  Dims steps = {strides[0], 1, strides[1], strides[2]};
  if (groups > 1) {
    steps.insert(steps.begin(), sizes[0] * strides[0]);
    sizes.insert(sizes.begin(), groups);
  }
  return {sizes, kFloat, steps};
}

std::vector<WindowAxis> AxesOf(const Window& window) {
  return {window.rows, window.columns};
}

// Its weights are [D, H, W, I, O], or [D, H, W, O, I] if it is transposed.
Convolution AsVolumeConvolution(const Node& node, bool is_transposed) {
  const Shape& input = node.input(is_transposed ? 2 : 0).shape;
  const Shape& output = node.output().shape;
  const Shape& weights = node.input(1).shape;
  const VolumeWindow window = *MakeVolumeWindow(
      node.attributes(), is_transposed ? output : input, weights);
  const Strides strides = StridesOf(weights);
  Dims sizes;
  Dims steps;
  for (const int axis :
       {is_transposed ? 3 : 4, is_transposed ? 4 : 3, 0, 1, 2}) {
    sizes.push_back(weights[axis]);
    steps.push_back(strides[axis]);
  }
  return {input,
          output,
          {window.begin(), window.end()},
          {sizes, kFloat, steps},
          node.has_input(is_transposed ? 3 : 2)};
}

Convolution AsConvolution(const Node& node) {
  if (node.op->code == OpCode::CONV_3D ||
      node.op->code == OpCode::CONV_3D_TRANSPOSE) {
    return AsVolumeConvolution(node, node.op->code != OpCode::CONV_3D);
  }
  const Shape& input = node.input(0).shape;
  const Shape& weights = node.input(1).shape;
  const Shape& output = node.output().shape;
  if (node.op->code == OpCode::TRANSPOSE_CONV) {
    return {node.input(2).shape, output, AxesOf(*TransposedWindow(node)),
            Filter(weights, 1), node.has_input(3)};
  }
  // oneDNN packs a convolution's weights once, but a matrix product's each
  // time.
  if (node.op->code == OpCode::FULLY_CONNECTED) {
    const auto rows = static_cast<int>(node.input(0).size() / weights[1]);
    return {{1, 1, rows, weights[1]},
            {1, 1, rows, weights[0]},
            {{.input = 1, .output = 1}, {.input = rows, .output = rows}},
            Filter({weights[0], 1, 1, weights[1]}, 1),
            node.has_input(2)};
  }
  const int64_t channels = weights[3];
  const int64_t multiplier = channels / input[3];
  const Desc filter =
      node.op->code == OpCode::CONV_2D
          ? Filter(weights, input[3] / channels)
          : Desc({input[3], multiplier, 1, weights[1], weights[2]}, kFloat,
                 {multiplier, 1, 1, weights[2] * channels, channels});
  return {input, output, AxesOf(*ConvolutionWindow(node)), filter,
          node.has_input(2)};
}

template <typename Primitive>
dnnl::primitive_desc Describe(const Convolution& layer,
                              dnnl::algorithm algorithm, const Range& clamp) {
  Dims strides;
  Dims gaps;
  Dims before;
  Dims after;
  for (const WindowAxis& axis : layer.axes) {
    strides.push_back(axis.stride);
    gaps.push_back(axis.dilation - 1);
    before.push_back(axis.pad_before);
    after.push_back(axis.pad_after());
  }
  const Desc bias =
      layer.has_bias ? Desc({layer.output.back()}, kFloat, Dims{1}) : Desc();
  return Choose<Primitive>(
      Attributes(clamp), kInference, algorithm, Image(layer.input),
      Desc(SizesOf(layer.weights), kFloat, dnnl::memory::format_tag::any), bias,
      Image(layer.output), strides, gaps, before, after);
}

}  // namespace

// oneDNN throws for a shape that it does not take, which declines the node.

Kernel PrepareConvolution(const Node& node, Workspace& workspace) try {
  const Convolution layer = AsConvolution(node);
  const Range clamp = *FusedClamp(node.attributes());
  const dnnl::primitive_desc primitive =
      node.op->code == OpCode::TRANSPOSE_CONV ||
              node.op->code == OpCode::CONV_3D_TRANSPOSE
          ? Describe<dnnl::deconvolution_forward>(
                layer, dnnl::algorithm::deconvolution_direct, clamp)
          : Describe<dnnl::convolution_forward>(
                layer, dnnl::algorithm::convolution_direct, clamp);
  return Product(node, primitive, layer.weights, workspace);
} catch (const dnnl::error&) {
  return {};
}

Kernel PrepareBatchMatmul(const Node& node, Workspace& workspace) try {
  const MatrixProduct product = *BatchProduct(node);
  const Shape& result = node.output().shape;
  // oneDNN broadcasts an axis of size one, and wants it to have a real stride.
  const auto matrices = [&](const Operand& operand, Strides strides, int height,
                            int width) {
    Dims sizes(result.size() - operand.shape.size(), 1);
    sizes.insert(sizes.end(), operand.shape.begin(), operand.shape.end() - 2);
    int64_t stride = int64_t{height} * width;
    for (size_t axis = sizes.size(); axis-- > 0;) {
      strides[axis] = std::exchange(stride, stride * sizes[axis]);
    }
    sizes.insert(sizes.end(), {height, width});
    return Desc(sizes, kFloat, strides);
  };
  const Desc right =
      matrices(node.input(1), product.right, product.depth, product.columns);
  const dnnl::primitive_desc primitive = Choose<dnnl::matmul>(
      Attributes(Range::All()),
      matrices(node.input(0), product.left, product.rows, product.depth), right,
      Desc({result.begin(), result.end()}, kFloat, StridesOf(result)));
  return Product(node, primitive, right, workspace);
} catch (const dnnl::error&) {
  return {};
}

}  // namespace qcast::cpu
