#include "kernels/quantized.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "ir/geometry.h"
#include "ir/op_description.h"
#include "kernels/dispatch.h"
#include "kernels/float_twin.h"
#include "kernels/like_xnnpack.h"
#include "kernels/reference/integer/sums.h"
#include "quant/dense.h"

namespace qcast {
namespace {

absl::Status RunThroughFloat(const Node& node, FloatTwin& twin,
                             Workspace& workspace) {
  int copies = 0;
  const auto float_copy = [&](const Operand& operand) {
    return workspace.float_copies[copies++].Reserve<float>(operand.size());
  };
  for (int i = 0; i < std::ssize(node.op->inputs); ++i) {
    if (!node.has_input(i) || node.input(i).is_constant) continue;
    const Operand& input = node.input(i);
    twin.input(i).data =
        input.quantization != nullptr ? float_copy(input) : input.data;
    if (input.quantization == nullptr) continue;
    DequantizeDense(input.data, input.shape, *input.quantization,
                    twin.input(i).as<float>());
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const Operand& output = *node.outputs[i];
    twin.node.outputs[i]->data =
        output.quantization != nullptr ? float_copy(output) : output.data;
  }
  QCAST_RETURN_IF_ERROR(twin.kernel(twin.node));
  const auto store = [](const Operand& from, const Operand& to) {
    if (to.quantization == nullptr) return;
    QuantizeDense(from.as<float>(), to.shape, *to.quantization, to.data);
  };
  for (int i = 0; i < std::ssize(node.outputs); ++i) {
    store(twin.node.output(i), node.output(i));
  }
  const OpDescription& description = *FindDescription(node.op->code);
  for (int i = 0; i < std::ssize(node.op->inputs); ++i) {
    if (node.has_input(i) && description.role(i) == Role::kState) {
      store(twin.input(i), node.input(i));
    }
  }
  return absl::OkStatus();
}

// Writes each value's distance from the zero point, and returns the scale.
float QuantizeDynamically(std::span<const float> values, float* steps) {
  const Range range = FindExtremes(values).range.Union({0, 0});
  const float width = range.max - range.min;
  const float factor = width > 1e-30F ? 255 / width : 1;
  const float lowest = -std::nearbyint(-128 - range.min * factor) - 128;
  for (const float value : values) {
    *steps++ = std::clamp(std::nearbyint(value * factor), lowest, lowest + 255);
  }
  return 1 / factor;
}

// The twin multiplies whole numbers, which floats do exactly up to 2^24. The
// scales, the bias and the activation follow here.
class Hybrid {
 public:
  Hybrid(const Node& node, int64_t groups, Workspace& workspace)
      : twin_(std::make_shared<FloatTwin>(node)),
        description_(FindDescription(node.op->code)),
        data_(description_->IndexOf(Role::kData)),
        weights_(description_->IndexOf(Role::kWeights)),
        bias_(description_->IndexOf(Role::kBias)),
        clamp_(*FusedClamp(node.attributes())),
        scales_(groups),
        workspace_(&workspace) {}

  absl::Status Prepare(const Node& node) {
    const Operand& weights = node.input(weights_);
    QCAST_ASSIGN_OR_RETURN(
        const UniformType whole_numbers,
        UniformType::PerTensor(weights.quantization->storage(), 1, 0));
    // The scales of blocks cannot wait until after the sum.
    const bool has_blocks = weights.quantization->block_size() > 0;
    twin_->input(weights_).data =
        Dequantized(weights, has_blocks ? *weights.quantization : whole_numbers,
                    *workspace_);
    if (node.has_input(bias_)) twin_->node.inputs[bias_] = nullptr;
    twin_->op.attributes.activation = Activation::NONE;
    twin_->kernel = PrepareExactFloat(twin_->node, *workspace_);
    return absl::OkStatus();
  }

  absl::Status operator()(const Node& node) {
    const std::span<float> data = node.input(data_).floats();
    const size_t group_size = data.size() / scales_.size();
    auto* steps = workspace_->float_copies[0].Reserve<float>(data.size());
    for (size_t i = 0; i < scales_.size(); ++i) {
      scales_[i] = QuantizeDynamically(data.subspan(i * group_size, group_size),
                                       steps + i * group_size);
    }
    if (data_ > 0) twin_->input(0).data = node.input(0).data;
    twin_->input(data_).data = steps;
    twin_->node.outputs[0]->data = node.output().data;
    QCAST_RETURN_IF_ERROR(twin_->kernel(twin_->node));

    const UniformType& type = *node.input(weights_).quantization;
    const float* bias =
        node.has_input(bias_) ? node.input(bias_).as<float>() : nullptr;
    const int64_t channels = node.output().shape.back();
    const int64_t rows = node.output().size() / channels;
    float* value = node.output().as<float>();
    for (int64_t row = 0; row < rows; ++row) {
      const float scale = scales_[row / (rows / std::ssize(scales_))];
      for (int64_t c = 0; c < channels; ++c, ++value) {
        *value = clamp_.Clamp(std::fma(*value * scale, type.scale(c),
                                       bias != nullptr ? bias[c] : 0));
      }
    }
    return absl::OkStatus();
  }

 private:
  std::shared_ptr<FloatTwin> twin_;
  const OpDescription* description_;
  int data_;
  int weights_;
  int bias_;
  Range clamp_;
  std::vector<float> scales_;
  Workspace* workspace_;
};

// How many parts of the data get a scale of their own, or zero if Hybrid cannot
// take the node.
int64_t HybridGroups(const Node& node) {
  const OpDescription& description = *FindDescription(node.op->code);
  if (description.scale_rule != ScaleRule::kFree) return 0;
  const Operand& data = node.input(description.IndexOf(Role::kData));
  const Operand& weights = node.input(description.IndexOf(Role::kWeights));
  const UniformType& type = *weights.quantization;
  const int axis = WeightAxis(*node.op, weights.rank());
  if (!weights.is_constant || type.axis().value_or(axis) != axis ||
      std::ranges::any_of(type.zero_points(),
                          [](int64_t zero) { return zero != 0; })) {
    return 0;
  }
  if (description.hybrid == HybridForm::kPerSample) {
    // XNNPACK runs a pointwise convolution as a FULLY_CONNECTED over the
    // pixels.
    const bool is_pointwise = node.op->code == OpCode::CONV_2D &&
                              NumElements(weights.shape, 1) == data.shape[3] &&
                              weights.shape[3] == data.shape[3] &&
                              node.attributes().stride_h == 1 &&
                              node.attributes().stride_w == 1;
    return is_pointwise ? NumElements(data.shape, 0, 3) : data.shape[0];
  }
  // A transposed or broadcast matrix has no rows that match the output's.
  if (node.attributes().adj_x ||
      NumElements(weights.shape, 0, weights.rank() - 2) > 1) {
    return 0;
  }
  return node.output().size() / node.output().shape.back();
}

// Whether the parameters that an integer layer ignores are as it assumes: the
// bias's scale, and the zero point of signed weights.
bool MeansWhatItComputes(const integer::IntegerLayer& layer) {
  const UniformType* data = layer.data.quantization;
  const UniformType* weights = layer.weights.quantization;
  if (data == nullptr || data->axis() || !layer.HasIntegerWeights()) {
    return true;
  }
  const UniformType* bias =
      layer.bias != nullptr ? layer.bias->quantization : nullptr;
  if (layer.bias != nullptr &&
      (bias == nullptr ||
       (bias->axis() && std::ssize(bias->scales()) != layer.channels))) {
    return false;
  }
  for (int64_t c = 0; c < layer.channels; ++c) {
    const double product = double{data->scale()} * weights->scale(c);
    if ((weights->zero_point(c) != 0 && !layer.HonoursZeroPoint()) ||
        (bias != nullptr && (bias->zero_point(c) != 0 ||
                             std::abs(bias->scale(c) / product - 1) > 1e-6))) {
      return false;
    }
  }
  return true;
}

// For the kernels that take it for granted.
bool KeepsScale(const Node& node, int inputs) {
  const UniformType* type = node.output().quantization;
  return type != nullptr &&
         std::all_of(node.inputs.begin(), node.inputs.begin() + inputs,
                     [&](const Operand* input) {
                       return input->quantization != nullptr &&
                              input->quantization->StoresSameAs(*type);
                     });
}

// Whether the ten bits after the point hold each position of an integer resize.
bool HasExactPositions(const Node& node) {
  const int least_size = node.attributes().align_corners ? 2 : 1;
  return std::ranges::all_of(std::array{1, 2}, [&](int axis) {
    const int size = node.output().shape[axis];
    const auto ratio =
        ResizeRatio::Of(node.attributes(), node.input(0).shape[axis], size);
    // Half-pixel centres start half a step in.
    return size >= least_size &&
           ResizeRatio::kUnit / 2 * ratio.input % ratio.output == 0;
  });
}

}  // namespace

bool IsNearFloat(const Node& node) {
  using enum OpCode;
  switch (node.op->code) {
    case CONV_2D:
    case DEPTHWISE_CONV_2D:
    case TRANSPOSE_CONV:
    case FULLY_CONNECTED:
    case BATCH_MATMUL:
      return MeansWhatItComputes(integer::IntegerLayer(node));
    case ADD:
    case SUB:
    case MUL:
    case PRELU:
      return true;
    case MAXIMUM:
    case MINIMUM:
      return KeepsScale(node, 2);
    case AVERAGE_POOL_2D:
    case MAX_POOL_2D:
      return KeepsScale(node, 1);
    case RESIZE_BILINEAR:
      return KeepsScale(node, 1) && HasExactPositions(node);
    case QUANTIZE:
      return node.input(0).quantization == nullptr;
    default:
      return false;
  }
}

absl::StatusOr<Kernel> PrepareThroughFloat(const Node& node,
                                           Workspace& workspace) {
  const OpDescription& description = *FindDescription(node.op->code);
  for (int i = 0; i < std::ssize(node.op->inputs); ++i) {
    QCAST_REQUIRE(!node.has_input(i) || description.role(i) != Role::kBias ||
                      node.input(i).quantization != nullptr ||
                      node.input(i).type == ElementType::FLOAT32,
                  "its bias has no valid scale, and its other operands fit no "
                  "integer kernel");
  }
  QCAST_ASSIGN_OR_RETURN(Kernel kernel, PrepareLikeXnnpack(node, workspace));
  if (kernel) return kernel;
  const auto twin = std::make_shared<FloatTwin>(node);
  for (int i = 0; i < std::ssize(node.op->inputs); ++i) {
    const Operand* input = node.inputs[i];
    if (input != nullptr && input->is_constant &&
        input->quantization != nullptr) {
      twin->input(i).data =
          Dequantized(*input, *input->quantization, workspace);
    }
  }
  twin->kernel = PrepareExactFloat(twin->node, workspace);
  return [twin, &workspace](const Node& node) {
    return RunThroughFloat(node, *twin, workspace);
  };
}

absl::StatusOr<Kernel> PrepareHybrid(const Node& node, Workspace& workspace) {
  const int64_t groups = HybridGroups(node);
  if (groups == 0) return PrepareThroughFloat(node, workspace);
  Hybrid hybrid(node, groups, workspace);
  QCAST_RETURN_IF_ERROR(hybrid.Prepare(node));
  return hybrid;
}

}  // namespace qcast
