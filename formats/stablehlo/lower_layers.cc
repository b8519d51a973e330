// The operators that have weights.

#include <algorithm>
#include <numeric>

#include "absl/strings/str_join.h"
#include "formats/stablehlo/lower.h"
#include "ir/geometry.h"
#include "ir/op_description.h"
#include "ir/recurrent.h"
#include "quant/choose.h"

namespace qcast::stablehlo {
namespace {

using enum OpCode;

std::string DotNumbers(int batch_axes, int left, int right) {
  Axes batch(batch_axes);
  std::iota(batch.begin(), batch.end(), 0);
  return absl::StrCat(
      "dot_dimension_numbers = #stablehlo.dot<",
      batch.empty()
          ? ""
          : "lhs_batching_dimensions = " + ListText(batch) +
                ", rhs_batching_dimensions = " + ListText(batch) + ", ",
      "lhs_contracting_dimensions = [", left,
      "], rhs_contracting_dimensions = [", right, "]>");
}

// Whether a product takes these weights as codes.
bool IsSymmetric(const Value& weights) {
  const auto& type = weights.quantization;
  return type && weights.is_constant() && type->block_size() == 0 &&
         weights.rank() - 1 == type->axis().value_or(weights.rank() - 1) &&
         std::ranges::count(type->zero_points(), 0) ==
             std::ssize(type->zero_points());
}

// A product whose weights have their output channels last, with its bias and
// its activation. It is an integer one if all is int8; else it takes floats,
// and is hybrid if the weights are codes.
class Layer {
 public:
  Layer(const Site& site, const Axes& order, bool can_be_integer = true)
      : site_(site), out_(site.out), roles_(*FindDescription(site.op.code)) {
    const int data = roles_.IndexOf(Role::kData);
    weights = out_.Transpose(site.stored(1), order);
    if (!IsSymmetric(weights)) weights = out_.Real(weights);
    const UniformType* input = site.node.input(data).quantization;
    if (can_be_integer && input != nullptr && !input->axis() &&
        site.node.input(data).type == ElementType::INT8 &&
        weights.type == ElementType::INT8 && site.outputs[0].quantization) {
      if (const auto type = BiasType(*input, *weights.quantization); type.ok())
        sums_ = *type;
    }
    x = sums_ ? site.stored(data) : site.real(data);
  }

  absl::StatusOr<Value> Emit(const char* name, const Shape& shape,
                             const std::string& attributes) {
    Value result = {shape};
    if (sums_) result = result.With(Along(result.rank() - 1));
    result = out_.Op(name, {x, weights}, result, attributes);
    const int index = roles_.IndexOf(Role::kBias);
    if (site_.has_input(index)) {
      Value bias = site_.stored(index);
      const int count = OpenProduct(bias.shape);
      // Integer kernels add the codes as they are.
      if (sums_ && bias.type == ElementType::INT32 && bias.is_constant()) {
        bias = {{count}, bias.type, Along(0), bias.data};
      } else {
        result = out_.Real(result);
        bias = out_.Reshape(site_.real(index), {count});
      }
      QCAST_REQUIRE(bias.type == result.type, "its bias has no scale");
      result = out_.Binary("add", result, bias);
    }
    return Activate(site_, result);
  }

  Value x;
  Value weights;

 private:
  UniformType Along(int axis) const {
    if (!sums_->axis()) return *sums_;
    return *UniformType::PerAxis(sums_->storage(), axis, sums_->scales(),
                                 sums_->zero_points());
  }

  const Site& site_;
  Emitter& out_;
  const OpDescription& roles_;
  std::optional<UniformType> sums_;
};

absl::StatusOr<Value> Dense(const Site& site) {
  Layer layer(site, {1, 0});
  const int depth = layer.weights.shape[0];
  Shape shape = site.outputs[0].shape;
  shape.back() = depth;
  layer.x = site.out.Reshape(layer.x, shape);
  return layer.Emit("dot_general", site.outputs[0].shape,
                    DotNumbers(0, layer.x.rank() - 1, 0));
}

absl::StatusOr<Value> BatchProduct(const Site& site) {
  Emitter& out = site.out;
  const Attributes& attributes = site.attributes();
  const Shape& shape = site.outputs[0].shape;
  const int batch_axes = site.outputs[0].rank() - 2;
  if (site.node.input(1).rank() == 2 && site.node.input(1).is_constant &&
      !attributes.adj_x) {
    Layer layer(site, attributes.adj_y ? Axes{1, 0} : Axes{0, 1});
    return layer.Emit("dot_general", shape, DotNumbers(0, batch_axes + 1, 0));
  }
  // StableHLO's second operand can have no zero point, so this is in float.
  Values operands = {site.real(0), site.real(1)};
  Values batch;
  for (int axis = 0; axis < batch_axes; ++axis) {
    const int own = axis - (batch_axes + 2 - operands[0].rank());
    const bool is_first = own >= 0 && operands[0].shape[own] != 1;
    const int other = axis - (batch_axes + 2 - operands[1].rank());
    batch.push_back(shape[axis] != kOpen ? List({shape[axis]})
                                         : out.SizeOf(operands[!is_first],
                                                      is_first ? own : other));
  }
  for (Value& operand : operands) {
    Values sizes = batch;
    for (const int back : {2, 1})
      sizes.push_back(out.SizeOf(operand, operand.rank() - back));
    Axes axes(operand.rank());
    std::iota(axes.begin(), axes.end(), batch_axes + 2 - operand.rank());
    operand = out.Broadcast(operand, axes, sizes);
  }
  return out.Op("dot_general", operands, {shape},
                DotNumbers(batch_axes, batch_axes + !attributes.adj_x,
                           batch_axes + attributes.adj_y));
}

absl::StatusOr<std::vector<WindowAxis>> WindowOf(const Site& site) {
  const Node& node = site.node;
  if (site.op.code == CONV_3D) {
    QCAST_ASSIGN_OR_RETURN(
        const VolumeWindow volume,
        MakeVolumeWindow(site.attributes(), node.input(0).shape,
                         node.input(1).shape));
    return std::vector(volume.begin(), volume.end());
  }
  if (site.op.code != TRANSPOSE_CONV) {
    QCAST_ASSIGN_OR_RETURN(const Window window, ConvolutionWindow(node));
    return std::vector{window.rows, window.columns};
  }
  const Shape& filter = node.input(1).shape;
  QCAST_REQUIRE(filter.size() == 4 && node.input(2).rank() == 4,
                "it needs images");
  QCAST_ASSIGN_OR_RETURN(
      const Window window,
      MakeWindow(site.attributes(), node.output().shape, filter[1], filter[2]));
  return std::vector{window.rows, window.columns};
}

absl::StatusOr<Value> Convolution(const Site& site) {
  const OpCode code = site.op.code;
  const bool is_transposed = code == TRANSPOSE_CONV;
  QCAST_ASSIGN_OR_RETURN(const std::vector<WindowAxis> window, WindowOf(site));
  // Runtimes have no integer kernel for a spread input.
  Layer layer(site,
              code == CONV_3D             ? Axes{0, 1, 2, 3, 4}
              : code == DEPTHWISE_CONV_2D ? Axes{1, 2, 0, 3}
                                          : Axes{1, 2, 3, 0},
              !is_transposed);
  std::vector<std::string> pads;
  std::vector<int> strides;
  std::vector<int> dilations;
  for (const WindowAxis& axis : window) {
    const int size = layer.x.shape[pads.size() + 1];
    if (size == kOpen &&
        (is_transposed ||
         (axis.stride > 1 && site.attributes().padding == Padding::SAME))) {
      return Unsupported("its padding depends on an open size");
    }
    const int before =
        is_transposed ? axis.filter - 1 - axis.pad_before : axis.pad_before;
    const int after = is_transposed ? axis.input + axis.pad_before -
                                          (size - 1) * axis.stride - 1
                                    : axis.pad_after();
    pads.push_back(ListText({before, after}));
    strides.push_back(axis.stride);
    dilations.push_back(axis.dilation);
  }
  const std::string axes = window.size() == 3 ? "0, 1, 2" : "0, 1";
  const int groups =
      layer.x.shape.back() / std::max(layer.weights.shape.end()[-2], 1);
  return layer.Emit(
      "convolution", site.outputs[0].shape,
      absl::StrCat(
          "batch_group_count = 1 : i64, dimension_numbers = "
          "#stablehlo.conv<[b, ",
          axes, ", f]x[", axes, ", i, o]->[b, ", axes,
          ", f]>, feature_group_count = ", groups, " : i64, padding = dense<[",
          absl::StrJoin(pads, ", "), "]> : tensor<", pads.size(),
          "x2xi64>, rhs_dilation = ", ArrayText(dilations),
          is_transposed
              ? ", window_reversal = array<i1: true, true>, lhs_dilation = "
              : ", window_strides = ",
          ArrayText(strides)));
}

// A loop over the steps, in float, from a state of zeros.
class Lstm {
 public:
  explicit Lstm(const Site& site) : site_(site), out_(site.out) {}

  absl::StatusOr<Value> Lower() {
    const Attributes& attributes = site_.attributes();
    const Value x = site_.real(0);
    if (x.rank() != 3 || !x.is_static() ||
        attributes.activation != Activation::TANH ||
        attributes.diagonal_recurrent_tensors ||
        site_.has_input(lstm::kNormWeights + lstm::kCellGate)) {
      return Unsupported("it has open sizes, a norm or another activation");
    }
    for (int i = 1; i < lstm::kOutputState; ++i) {
      if (!site_.has_input(i)) continue;
      const Value given = site_.stored(i);
      const Value matrix =
          given.rank() == 2 ? out_.Transpose(given, {1, 0}) : given;
      operands_[i] =
          given.rank() == 2 && IsSymmetric(matrix) ? matrix : out_.Real(matrix);
      QCAST_REQUIRE(operands_[i].quantization || operands_[i].type == x.type,
                    "an operand has no scale");
    }
    const int time = attributes.time_major ? 0 : 1;
    const int batch = x.shape[1 - time];
    const Value& result = site_.outputs[0];
    const Values start = {
        Scalar(0, ElementType::INT32),
        out_.Splat(0, {{batch, result.shape[2]}}),
        out_.Splat(
            0, {{batch, site_.node.input(lstm::kInputWeights + lstm::kCellGate)
                            .shape[0]}}),
        out_.Splat(0, {result.shape})};
    const std::string condition = out_.Region(start, [&](const Values& state) {
      return Values{out_.Compare("LT", state[0],
                                 Scalar(x.shape[time], ElementType::INT32))};
    });
    const std::string body = out_.Region(start, [&](const Values& state) {
      Values starts(3, List({0}));
      starts[time] = out_.Reshape(state[0], {1});
      const Value place = out_.Concatenate(starts, 0);
      Shape one = x.shape;
      one[time] = 1;
      const Values next =
          Step(out_.Reshape(out_.DynamicSlice(x, place, one), {batch, one[2]}),
               state[1], state[2]);
      one[2] = result.shape[2];
      return Values{out_.Binary("add", state[0], 1), next[0], next[1],
                    out_.Update(state[3], out_.Reshape(next[0], one), place)};
    });
    return out_.Emit("stablehlo.while", start, start, "", {condition, body})[3];
  }

 private:
  Value Times(const Value& x, int weights) {
    const Value& matrix = operands_[weights];
    return out_.Op("dot_general", {x, matrix}, {{x.shape[0], matrix.shape[1]}},
                   DotNumbers(0, 1, 0));
  }

  Value Plus(const Value& x, int bias) {
    return operands_.contains(bias) ? out_.Binary("add", x, operands_[bias])
                                    : x;
  }

  Value Clip(const Value& x, float limit) {
    return limit > 0 ? out_.Binary("minimum", out_.Binary("maximum", x, -limit),
                                   limit)
                     : x;
  }

  Values Step(const Value& x, const Value& output, const Value& cell) {
    using enum lstm::Gate;
    const auto gate = [&](int which, const Value& seen) {
      const Value own = Times(x, lstm::kInputWeights + which);
      Value sum =
          Plus(out_.Binary("add", own,
                           Times(output, lstm::kRecurrentWeights + which)),
               lstm::kBiases + which);
      if (const auto peephole = operands_.find(lstm::Peephole(which));
          peephole != operands_.end()) {
        sum = out_.Binary("add", sum,
                          out_.Binary("multiply", seen, peephole->second));
      }
      return out_.Unary(which == kCellGate ? "tanh" : "logistic", sum);
    };
    const Value forget = gate(kForgetGate, cell);
    const Value admit =
        operands_.contains(lstm::kInputWeights)
            ? gate(kInputGate, cell)
            : out_.Binary("subtract", Scalar(1, x.type), forget);
    const Value kept = out_.Binary("multiply", forget, cell);
    const Value next =
        Clip(out_.Binary("add", kept,
                         out_.Binary("multiply", admit, gate(kCellGate, cell))),
             site_.attributes().cell_clip);
    const Value shown = gate(kOutputGate, next);
    const Value hidden =
        out_.Binary("multiply", shown, out_.Unary("tanh", next));
    if (!operands_.contains(lstm::kProjectionWeights)) return {hidden, next};
    return {Clip(Plus(Times(hidden, lstm::kProjectionWeights),
                      lstm::kProjectionBias),
                 site_.attributes().proj_clip),
            next};
  }

  const Site& site_;
  Emitter& out_;
  std::map<int, Value> operands_;
};

absl::StatusOr<Value> LowerProduct(const Site& site) {
  switch (site.op.code) {
    case FULLY_CONNECTED:
      return Dense(site);
    case BATCH_MATMUL:
      return BatchProduct(site);
    case CONV_2D:
    case CONV_3D:
    case DEPTHWISE_CONV_2D:
    case TRANSPOSE_CONV:
      return Convolution(site);
    case UNIDIRECTIONAL_SEQUENCE_LSTM:
      return Lstm(site).Lower();
    default:
      return Unsupported("");
  }
}

}  // namespace

Lowered LowerLayer(const Site& site) {
  QCAST_ASSIGN_OR_RETURN(Value result, LowerProduct(site));
  return Values{std::move(result)};
}

}  // namespace qcast::stablehlo
