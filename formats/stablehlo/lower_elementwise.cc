#include <algorithm>
#include <cmath>
#include <numbers>

#include "formats/stablehlo/erf.h"
#include "formats/stablehlo/lower.h"
#include "ir/fake_quant.h"
#include "ir/geometry.h"
#include "ir/op_description.h"

namespace qcast::stablehlo {
namespace {

using enum OpCode;

// Those that differ from StableHLO's only in name.
// clang-format off
constexpr std::pair<OpCode, const char*> kTwins[] = {
    {ABS, "abs"}, {ADD, "add"}, {ATAN2, "atan2"}, {BITWISE_XOR, "xor"},
    {CEIL, "ceil"}, {COS, "cosine"}, {DIV, "divide"}, {EXP, "exponential"},
    {FLOOR, "floor"}, {LOG, "log"}, {LOGICAL_AND, "and"}, {LOGICAL_NOT, "not"},
    {LOGICAL_OR, "or"}, {LOGISTIC, "logistic"}, {MAXIMUM, "maximum"},
    {MINIMUM, "minimum"}, {MUL, "multiply"}, {NEG, "negate"}, {POW, "power"},
    {ROUND, "round_nearest_even"}, {RSQRT, "rsqrt"}, {SIGN, "sign"},
    {SIN, "sine"}, {SQRT, "sqrt"}, {SUB, "subtract"}, {TANH, "tanh"},
    {STABLEHLO_ADD, "add"}, {STABLEHLO_AND, "and"},
    {STABLEHLO_MAXIMUM, "maximum"}, {STABLEHLO_MINIMUM, "minimum"},
    {STABLEHLO_MULTIPLY, "multiply"}, {STABLEHLO_SHIFT_LEFT, "shift_left"}};
constexpr std::pair<OpCode, const char*> kDirections[] = {
    {EQUAL, "EQ"}, {NOT_EQUAL, "NE"}, {GREATER_EQUAL, "GE"}, {GREATER, "GT"},
    {LESS_EQUAL, "LE"}, {LESS, "LT"}};
// clang-format on

Value Clamp(Emitter& out, Value x, const Range& range) {
  const Range held = x.quantization ? x.quantization->range() : Range::All();
  // Half a step beyond the last code rounds to it.
  const float slack = x.quantization ? x.quantization->scale() / 2 : 0;
  if (range.min > held.min + slack) x = out.Binary("maximum", x, range.min);
  if (range.max < held.max - slack) x = out.Binary("minimum", x, range.max);
  return x;
}

// An add rounds each operand to its result's scale first, so that one is finer
// than the output's.
Value AddCodes(Emitter& out, const Values& operands, const UniformType& type) {
  const absl::StatusOr<UniformType> fine =
      UniformType::PerTensor(StorageType::Int32(), type.scale() / 256.0, 0);
  const Value first = out.Quantize(operands[0], fine.value_or(type));
  return out.Quantize(
      out.Binary("add", first, out.Quantize(operands[1], fine.value_or(type))),
      type);
}

Value Twin(const Site& site, const char* name) {
  Emitter& out = site.out;
  const OpCode code = site.op.code;
  const auto& type = site.outputs[0].quantization;
  const bool selects = FindDescription(code)->shares_scale();
  bool is_integer =
      type && !selects && site.outputs[0].type == ElementType::INT8;
  const auto count = static_cast<int>(site.op.inputs.size());
  for (int i = 0; i < count; ++i) {
    const UniformType* own = site.node.input(i).quantization;
    is_integer = is_integer && own != nullptr && !own->axis() &&
                 own->storage() == type->storage();
  }
  Values operands;
  for (int i = 0; i < count; ++i) {
    operands.push_back(is_integer ? site.stored(i)
                       : selects  ? site.data(i)
                                  : site.real(i));
  }
  if (is_integer && code == ADD) return AddCodes(out, operands, *type);
  operands = out.BroadcastTogether(operands);
  return out.Op(name, operands,
                is_integer ? operands[0].With(*type) : operands[0]);
}

Value Gelu(Emitter& out, const Value& x, bool approximate) {
  const auto f = [&](const char* name, const Value& a, const auto& b) {
    return out.Binary(name, a, b);
  };
  const Value square = f("multiply", x, x);
  if (approximate) {
    const Value inner =
        f("multiply", x, f("add", f("multiply", square, 0.044715), 1));
    const Value gate = out.Unary(
        "tanh", f("multiply", inner, std::sqrt(2 / std::numbers::pi)));
    return f("multiply", x, f("multiply", f("add", gate, 1), 0.5));
  }
  // relu(x) - |x| / 2 * erfc(|x| / sqrt(2))
  const Value size = out.Unary("abs", x);
  const Value t =
      f("divide", out.Splat(1, x),
        f("add", f("multiply", size, kErfSlope / std::numbers::sqrt2), 1));
  Value sum = f("multiply", t, kErfTerms[0] / 2);
  for (size_t i = 1; i < kErfTerms.size(); ++i) {
    sum = f("multiply", f("add", sum, kErfTerms[i] / 2), t);
  }
  const Value tail =
      f("multiply", sum, out.Unary("exponential", f("multiply", square, -0.5)));
  return f("subtract", f("maximum", x, 0), f("multiply", size, tail));
}

// It has the sign of the divisor, and `remainder` that of the dividend.
Value FloorMod(Emitter& out, const Value& a, const Value& b) {
  const Value rest = out.Binary("remainder", a, b);
  const Value signs =
      out.Binary("multiply", out.Unary("sign", rest), out.Unary("sign", b));
  return out.Select(out.Compare("LT", signs, Scalar(0, a.type)),
                    out.Binary("add", rest, b), rest);
}

Value Select(const Site& site) {
  Value condition = site.stored(0);
  const Value first = site.data(1);
  // SELECT takes a condition for each row.
  if (site.op.code == SELECT && condition.rank() == 1 && first.rank() > 1) {
    condition = site.out.Broadcast(condition, {0}, site.out.SizesOf(first));
  }
  return site.out.Select(condition, first, site.data(2));
}

absl::StatusOr<Value> OfFloats(const Site& site) {
  Emitter& out = site.out;
  const Attributes& attributes = site.attributes();
  const Value x = site.real(0);
  const auto above_zero = [&](const Value& below) {
    return out.Select(out.Compare("GT", x, Scalar(0, x.type)), x, below);
  };
  switch (site.op.code) {
    case ADD_N: {
      Value sum = x;
      for (int i = 1; site.has_input(i); ++i)
        sum = out.Binary("add", sum, site.real(i));
      return sum;
    }
    case CAST:
      return out.Convert(x, site.outputs[0].type);
    case DEQUANTIZE:
      return out.Convert(x, ElementType::FLOAT32);
    case ELU:
      return above_zero(
          out.Unary("exponential_minus_one", out.Binary("minimum", x, 0)));
    case FAKE_QUANT: {
      QCAST_ASSIGN_OR_RETURN(const UniformType type, FakeQuantType(site.op));
      return out.Real(out.Quantize(x, type));
    }
    case FLOOR_DIV: {
      const Value y = site.real(1);
      if (x.type == ElementType::FLOAT32)
        return out.Unary("floor", out.Binary("divide", x, y));
      return out.Binary("divide",
                        out.Binary("subtract", x, FloorMod(out, x, y)), y);
    }
    case FLOOR_MOD:
      return FloorMod(out, x, site.real(1));
    case GELU:
      return Gelu(out, x, attributes.approximate);
    case HARD_SWISH:
      return out.Binary(
          "multiply", x,
          out.Binary("divide", Clamp(out, out.Binary("add", x, 3), {0, 6}), 6));
    case LEAKY_RELU:
      return above_zero(out.Binary("multiply", x, attributes.alpha));
    case PRELU:
      return above_zero(out.Binary("multiply", x, site.real(1)));
    case SQUARE:
      return out.Binary("multiply", x, x);
    case SQUARED_DIFFERENCE: {
      const Value difference = out.Binary("subtract", x, site.real(1));
      return out.Binary("multiply", difference, difference);
    }
    case ZEROS_LIKE:
      return out.Splat(0, x);
    default:
      return Unsupported("");
  }
}

absl::StatusOr<Value> LowerPointwise(const Site& site) {
  Emitter& out = site.out;
  const OpCode code = site.op.code;
  for (const auto& [own, name] : kTwins) {
    if (own == code) return Activate(site, Twin(site, name));
  }
  for (const auto& [own, direction] : kDirections) {
    if (own != code) continue;
    const Value first = site.real(0);
    return out.Compare(direction, first, site.real(1));
  }
  if (code == SELECT || code == SELECT_V2) return Select(site);
  const OpDescription& description = *FindDescription(code);
  if (code != QUANTIZE && !description.only_clamps) return OfFloats(site);
  const auto& type = site.outputs[0].quantization;
  const Value x = type ? out.Quantize(site.stored(0), *type) : site.real(0);
  return code == QUANTIZE ? x : Clamp(out, x, description.responsive_range);
}

}  // namespace

absl::StatusOr<Value> Activate(const Site& site, Value value) {
  QCAST_ASSIGN_OR_RETURN(const Range range, FusedClamp(site.attributes()));
  if (const auto& type = site.outputs[0].quantization;
      type && (value.quantization || site.op.has_activation())) {
    value = site.out.Quantize(value, *type);
  }
  return site.op.has_activation() ? Clamp(site.out, value, range) : value;
}

Lowered LowerElementwise(const Site& site) {
  QCAST_ASSIGN_OR_RETURN(Value result, LowerPointwise(site));
  return Values{std::move(result)};
}

}  // namespace qcast::stablehlo
