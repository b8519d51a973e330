// An operation on quantized types is first raised to float operators between
// casts. Here they become one integer operator again.

#include <algorithm>

#include "formats/stablehlo/raise.h"
#include "ir/convert.h"
#include "ir/edit.h"
#include "ir/op_description.h"
#include "quant/choose.h"

namespace qcast::mlir {
namespace {

class Fusion {
 public:
  Fusion(GraphBuilder& builder, const UniformType& type)
      : builder_(builder), type_(type) {}

  // With codes for operands. Nothing if LiteRT has no such kernel.
  std::optional<Operator> IntegerFormOf(TensorId real) {
    std::optional<Operator> op = Marked(real);
    if (!op || type_.storage().Whole() != StorageType::Int8())
      return std::nullopt;
    const TensorId bias = TakeBias(*op);
    const OpDescription& description = *FindDescription(op->code);
    std::vector<double> scales;
    for (int i = 0; i < std::ssize(op->inputs); ++i) {
      const Role role = description.role(i);
      if (role != Role::kData && role != Role::kWeights) continue;
      TensorId& id = op->inputs[i] = builder_.CodesOf(op->inputs[i]);
      if (id == kNoTensor || !Fits(*op, role, builder_.tensor(id)))
        return std::nullopt;
      scales.push_back(
          std::ranges::max(builder_.tensor(id).quantization->scales()));
    }
    const bool is_valid =
        description.scale_rule == ScaleRule::kFixed
            ? type_.StoresSameAs(*FixedOutputType(description, type_.storage()))
            : description.shares_scale() ||
                  (description.scale_rule == ScaleRule::kFree &&
                   !description.is_fragile &&
                   type_.scale() >= LeastOutputScale(description, scales));
    if (!is_valid || (description.is_layer() && !SetBias(bias, *op)))
      return std::nullopt;
    op->outputs.clear();
    return op;
  }

 private:
  std::optional<Operator> Marked(TensorId id) const {
    const Operator* op = builder_.Producer(id);
    if (op == nullptr || op->precision != Precision::kInteger ||
        op->outputs.size() != 1 || FindDescription(op->code) == nullptr ||
        op->code == OpCode::TRANSPOSE_CONV) {
      return std::nullopt;
    }
    return *op;
  }

  // If the operator adds a list to a layer's sums, it becomes that layer.
  TensorId TakeBias(Operator& op) const {
    if (op.code != OpCode::ADD) return kNoTensor;
    const std::optional<Operator> layer = Marked(op.inputs[0]);
    const TensorId bias = op.inputs[1];
    if (!layer || !FindDescription(layer->code)->is_layer() ||
        !builder_.tensor(bias).is_constant() ||
        builder_.tensor(bias).rank() > 1) {
      return kNoTensor;
    }
    op = *layer;
    return bias;
  }

  bool Fits(const Operator& op, Role role, const Tensor& codes) const {
    const UniformType& own = *codes.quantization;
    const OpDescription& description = *FindDescription(op.code);
    if (codes.type != ElementType::INT8) return false;
    if (role == Role::kWeights && description.is_layer()) {
      return codes.is_constant() &&
             own.axis().value_or(description.weight_axis) ==
                 description.weight_axis &&
             std::ranges::count(own.zero_points(), 0) ==
                 std::ssize(own.zero_points());
    }
    return !own.axis() &&
           (!description.shares_scale() || own.StoresSameAs(type_));
  }

  bool SetBias(TensorId bias, Operator& layer) {
    const Tensor& weights = builder_.tensor(layer.inputs[1]);
    const int channels =
        weights.shape[FindDescription(layer.code)->weight_axis];
    std::vector<float> values(channels);
    if (bias != kNoTensor) {
      const std::span<const float> given =
          builder_.tensor(bias).values<float>();
      if (given.size() != 1 && given.size() != values.size()) return false;
      for (int c = 0; c < channels; ++c) values[c] = given[c % given.size()];
    }
    const absl::StatusOr<UniformType> type = BiasType(
        *builder_.tensor(layer.inputs[0]).quantization, *weights.quantization);
    if (!type.ok()) return false;
    layer.inputs[2] = builder_.Add(*Quantize(
        MakeConstant("", ElementType::FLOAT32, {channels}, values), *type));
    return true;
  }

  GraphBuilder& builder_;
  const UniformType& type_;
};

}  // namespace

Raised Requantize(GraphBuilder& builder, const Value& value,
                  const UniformType& type) {
  Value result = value;
  const TensorId codes = builder.CodesOf(value.id);
  QCAST_REQUIRE(builder.tensor(value.id).is_float(), "it quantizes no float");
  if (codes != kNoTensor) {
    const UniformType& own = *builder.tensor(codes).quantization;
    if (own.storage().Whole() == type.storage().Whole() &&
        own.scales() == type.scales() &&
        own.zero_points() == type.zero_points() && !type.axis()) {
      result.id = codes;
      return result;
    }
  }
  if (type.axis()) result = builder.Whole(builder.Dense(value));
  const Tensor like = QuantizedLike(builder.tensor(result.id), "", type);
  if (builder.tensor(result.id).is_constant()) {
    QCAST_ASSIGN_OR_RETURN(Tensor constant,
                           Quantize(builder.tensor(result.id), type));
    result.id = builder.Add(std::move(constant));
    return result;
  }
  const std::optional<Operator> fused =
      type.axis() ? std::nullopt
                  : Fusion(builder, type).IntegerFormOf(result.id);
  result.id = builder.Emit(
      fused.value_or(Operator{OpCode::QUANTIZE, {result.id}}), {like})[0];
  return result;
}

}  // namespace qcast::mlir
