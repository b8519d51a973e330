#include <algorithm>
#include <cmath>
#include <limits>

#include "formats/stablehlo/erf.h"
#include "formats/stablehlo/raise.h"

namespace qcast::mlir {
namespace {

using enum OpCode;
using enum ElementType;

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

// That of the largest computed operand, if the others fit into it.
Layout CommonLayout(const GraphBuilder& builder, const Values& operands) {
  const Value& largest =
      *std::ranges::max_element(operands, {}, [&](const Value& value) {
        const Shape shape = builder.shape(value.id);
        return std::pair(!builder.is_known(value.id),
                         std::ssize(shape) - std::ranges::count(shape, 1));
      });
  for (const Value& value : operands) {
    const Shape shape = builder.shape(value.id);
    for (size_t i = 0; i < shape.size(); ++i) {
      if (shape[i] != 1 &&
          std::ranges::count(largest.layout, value.layout[i]) == 0) {
        return PlainLayout(largest.rank());
      }
    }
  }
  return largest.layout;
}

// Formulas of one site's operands.
class Formula {
 public:
  explicit Formula(GraphBuilder& builder) : builder_(builder) {}

  Value operator()(OpCode code, const Values& operands) const {
    return Elementwise(builder_, code, operands);
  }
  Value operator()(OpCode code, const Value& x, double number) const {
    return (*this)(code, {x, Splat(builder_, number, x)});
  }
  Value operator()(OpCode code, double number, const Value& x) const {
    return (*this)(code, {Splat(builder_, number, x), x});
  }

  Value Erf(const Value& x) const {
    const Formula& f = *this;
    const Value t = f(DIV, 1, f(ADD, f(MUL, f(ABS, {x}), kErfSlope), 1));
    Value sum = Splat(builder_, 0, x);
    for (const double term : kErfTerms) sum = f(MUL, {f(ADD, sum, term), t});
    const Value tail = f(MUL, {sum, f(EXP, {f(NEG, {f(MUL, {x, x})})})});
    return f(MUL, {f(SIGN, {x}), f(SUB, 1, tail)});
  }

 private:
  GraphBuilder& builder_;
};

// Checks the operands, and spreads those that may be scalars.
absl::Status Conform(Site& site, size_t count,
                     std::initializer_list<ElementType> types) {
  QCAST_REQUIRE(site.operands.size() == count, "it takes ", count, " operands");
  const Value widest =
      *std::ranges::max_element(site.operands, {}, &Value::rank);
  for (Value& operand : site.operands) {
    if (operand.rank() == 0) {
      operand.shape = widest.shape;
      operand.sizes = widest.sizes;
    }
    QCAST_REQUIRE(AreCompatible(operand.shape, widest.shape),
                  "its operands have the shapes ", ToString(operand.shape),
                  " and ", ToString(widest.shape));
  }
  const ElementType type = site.builder.type(site.operands.back().id);
  return std::ranges::count(types, type) > 0 ? absl::OkStatus()
                                             : Unsupported("");
}

absl::Status ConformNumbers(Site& site, size_t count) {
  return Conform(site, count, {FLOAT32, INT32, INT64});
}

template <OpCode Code, size_t Count>
Raised OfFloats(Site& site) {
  QCAST_RETURN_IF_ERROR(Conform(site, Count, {FLOAT32}));
  return Elementwise(site.builder, Code, site.operands);
}

// LiteRT has these for int32 too.
template <OpCode Code, size_t Count>
Raised OfNumbers(Site& site) {
  QCAST_RETURN_IF_ERROR(Conform(site, Count, {FLOAT32, INT32}));
  return Elementwise(site.builder, Code, site.operands);
}

// It is `Logical` on truth values.
template <OpCode Code, OpCode Logical>
Raised Arithmetic(Site& site) {
  QCAST_RETURN_IF_ERROR(Conform(site, 2, {FLOAT32, INT32, INT64, BOOL}));
  const bool is_logical = site.builder.type(site.operands[0].id) == BOOL;
  return Elementwise(site.builder, is_logical ? Logical : Code, site.operands);
}

template <OpCode Code, size_t Count>
Raised OfTruths(Site& site) {
  QCAST_RETURN_IF_ERROR(Conform(site, Count, {BOOL}));
  return Elementwise(site.builder, Code, site.operands);
}

template <Value (*Make)(const Formula&, const Value&)>
Raised Derived(Site& site) {
  QCAST_RETURN_IF_ERROR(Conform(site, 1, {FLOAT32}));
  return Make(Formula(site.builder), site.operands[0]);
}

Value ExpMinusOne(const Formula& f, const Value& x) {
  return f(SUB, f(EXP, {x}), 1);
}
Value LogPlusOne(const Formula& f, const Value& x) {
  return f(LOG, {f(ADD, x, 1)});
}
Value Tangent(const Formula& f, const Value& x) {
  return f(DIV, {f(SIN, {x}), f(COS, {x})});
}
Value Square(const Formula& f, const Value& x) { return f(MUL, {x, x}); }
Value IsFinite(const Formula& f, const Value& x) {
  return f(LESS, f(ABS, {x}), kUnbounded);
}
Value RoundAway(const Formula& f, const Value& x) {
  // With a half, the float just below a half would round up.
  constexpr double kUnderHalf = 0.5 - 0x1p-25;
  return f(MUL, {f(SIGN, {x}), f(FLOOR, {f(ADD, f(ABS, {x}), kUnderHalf)})});
}
Value CubeRoot(const Formula& f, const Value& x) {
  return f(MUL, {f(SIGN, {x}), f(POW, f(ABS, {x}), 1.0 / 3)});
}
Value Erf(const Formula& f, const Value& x) { return f.Erf(x); }
Value Erfc(const Formula& f, const Value& x) { return f(SUB, 1, f.Erf(x)); }

// It has the sign of the dividend, and FLOOR_MOD that of the divisor.
Raised Remainder(Site& site) {
  QCAST_RETURN_IF_ERROR(Conform(site, 2, {FLOAT32, INT32}));
  const Formula f(site.builder);
  const Value& x = site.operands[0];
  return f(MUL, {f(SIGN, {x}),
                 f(FLOOR_MOD, {f(ABS, {x}), f(ABS, {site.operands[1]})})});
}

// LiteRT's kernel does not broadcast.
Raised Angle(Site& site) {
  QCAST_RETURN_IF_ERROR(Conform(site, 2, {FLOAT32}));
  GraphBuilder& builder = site.builder;
  const TensorId y = builder.Dense(site.operands[0]);
  return builder.Whole(
      builder.Emit(ATAN2, {y, builder.Dense(site.operands[1])}));
}

Raised Clamp(Site& site) {
  QCAST_RETURN_IF_ERROR(ConformNumbers(site, 3));
  const Formula f(site.builder);
  const Values& operands = site.operands;
  return f(MINIMUM, {f(MAXIMUM, {operands[1], operands[0]}), operands[2]});
}

Raised Compare(Site& site) {
  constexpr std::pair<std::string_view, OpCode> kDirections[] = {
      {"EQ", EQUAL},   {"NE", NOT_EQUAL},  {"GE", GREATER_EQUAL},
      {"GT", GREATER}, {"LE", LESS_EQUAL}, {"LT", LESS}};
  for (const auto& [direction, code] : kDirections) {
    if (site["comparison_direction"].text != direction) continue;
    if (site["compare_type"].text == "TOTALORDER") return Unsupported("");
    for (Value& operand : site.operands) {
      const ElementType type = site.builder.type(operand.id);
      if (type == BOOL || type == UINT8 || type == INT8 || type == INT16) {
        operand.id = site.builder.Cast(operand.id, INT32);
      }
    }
    QCAST_RETURN_IF_ERROR(ConformNumbers(site, 2));
    return Elementwise(site.builder, code, site.operands);
  }
  return Invalid("it has no direction");
}

Raised Select(Site& site) {
  QCAST_RETURN_IF_ERROR(
      Conform(site, 3, {FLOAT32, INT32, INT64, BOOL, INT8, UINT8}));
  GraphBuilder& builder = site.builder;
  const Values& operands = site.operands;
  QCAST_REQUIRE(builder.type(operands[0].id) == BOOL, "it needs a condition");
  // JAX fills with NaN where an index is out of range. No integer stands for
  // that, so the gather's own result stays: the nearest row.
  const std::optional<double> fill = builder.ScalarOf(operands[2]);
  const Operator* source = builder.Producer(operands[1].id);
  while (source != nullptr && source->code == RESHAPE) {
    source = builder.Producer(source->inputs[0]);
  }
  if (fill && std::isnan(*fill) && source != nullptr &&
      (source->code == GATHER || source->code == EMBEDDING_LOOKUP)) {
    return operands[1];
  }
  return Elementwise(builder, SELECT_V2, operands);
}

Raised Convert(Site& site) {
  const auto is_plain = [](ElementType type) {
    return VisitElementType(type, [](auto) {}) && type != UINT64;
  };
  const Tensor result = site.result();
  const ElementType to = result.quantization ? FLOAT32 : result.type;
  Value value = site.operands[0];
  const ElementType from = site.builder.type(value.id);
  if (from != to && (!is_plain(from) || !is_plain(to))) return Unsupported("");
  value.id = site.builder.Cast(value.id, to);
  return value;
}

// clang-format off
constexpr std::pair<std::string_view, Raise> kOperations[] = {
    {"abs", OfNumbers<ABS, 1>},
    {"add", Arithmetic<ADD, LOGICAL_OR>},
    {"and", OfTruths<LOGICAL_AND, 2>},
    {"atan2", Angle},
    {"cbrt", Derived<CubeRoot>},
    {"ceil", OfFloats<CEIL, 1>},
    {"clamp", Clamp},
    {"compare", Compare},
    {"convert", Convert},
    {"cosine", OfFloats<COS, 1>},
    {"divide", OfNumbers<DIV, 2>},
    {"erf", Derived<Erf>},
    {"erfc", Derived<Erfc>},
    {"exponential", OfFloats<EXP, 1>},
    {"exponential_minus_one", Derived<ExpMinusOne>},
    {"floor", OfFloats<FLOOR, 1>},
    {"is_finite", Derived<IsFinite>},
    {"log", OfFloats<LOG, 1>},
    {"log_plus_one", Derived<LogPlusOne>},
    {"logistic", OfFloats<LOGISTIC, 1>},
    {"maximum", Arithmetic<MAXIMUM, LOGICAL_OR>},
    {"minimum", Arithmetic<MINIMUM, LOGICAL_AND>},
    {"multiply", Arithmetic<MUL, LOGICAL_AND>},
    {"negate", OfNumbers<NEG, 1>},
    {"not", OfTruths<LOGICAL_NOT, 1>},
    {"or", OfTruths<LOGICAL_OR, 2>},
    {"power", OfFloats<POW, 2>},
    {"remainder", Remainder},
    {"round_nearest_afz", Derived<RoundAway>},
    {"round_nearest_even", OfFloats<ROUND, 1>},
    {"rsqrt", OfFloats<RSQRT, 1>},
    {"select", Select},
    {"sign", OfNumbers<SIGN, 1>},
    {"sine", OfFloats<SIN, 1>},
    {"sqrt", OfFloats<SQRT, 1>},
    {"square", Derived<Square>},
    {"subtract", Arithmetic<SUB, NOT_EQUAL>},
    {"tan", Derived<Tangent>},
    {"tanh", OfFloats<TANH, 1>},
    {"xor", OfTruths<NOT_EQUAL, 2>}};
// clang-format on

// The operand that comes out as it went in, or null.
const Value* Unchanged(const GraphBuilder& builder, OpCode code,
                       const Values& operands) {
  constexpr std::pair<OpCode, double> kNeutral[] = {{ADD, 0},
                                                    {SUB, 0},
                                                    {MUL, 1},
                                                    {DIV, 1},
                                                    {MAXIMUM, -kUnbounded},
                                                    {MINIMUM, kUnbounded}};
  for (const auto& [own, neutral] : kNeutral) {
    if (own != code) continue;
    if (builder.ScalarOf(operands[1]) == neutral) return &operands[0];
    if (builder.ScalarOf(operands[0]) == neutral && code != SUB &&
        code != DIV) {
      return &operands[1];
    }
  }
  return nullptr;
}

bool Compares(OpCode code) {
  return code == EQUAL || code == NOT_EQUAL || code == LESS ||
         code == LESS_EQUAL || code == GREATER || code == GREATER_EQUAL;
}

}  // namespace

Raise FindElementwise(std::string_view name) {
  for (const auto& [own, raise] : kOperations) {
    if (own == name) return raise;
  }
  return nullptr;
}

Value Splat(GraphBuilder& builder, double number, const Value& like) {
  return {builder.Scalar(number, builder.type(like.id)),
          {},
          like.shape,
          like.sizes};
}

Value Elementwise(GraphBuilder& builder, OpCode code, const Values& operands) {
  if (const Value* same = Unchanged(builder, code, operands)) return *same;
  Value result = operands.back();
  result.layout = CommonLayout(builder, operands);
  std::vector<TensorId> inputs;
  for (const Value& operand : operands) {
    result.sizes.insert(operand.sizes.begin(), operand.sizes.end());
    inputs.push_back(builder.Arrange(operand, result.layout));
  }
  // A bias has one axis, and a number none.
  const bool are_all_constant = std::ranges::all_of(
      inputs, [&](TensorId id) { return builder.tensor(id).is_constant(); });
  for (TensorId& id : inputs) {
    if (are_all_constant || !builder.tensor(id).is_constant()) continue;
    Shape shape = builder.shape(id);
    shape.erase(shape.begin(), std::ranges::find_if(
                                   shape, [](int size) { return size != 1; }));
    id = builder.Reshape(id, shape);
  }
  result.id = builder.Emit(code, inputs, {},
                           Compares(code) ? std::optional(BOOL) : std::nullopt);
  if (builder.tensor(result.id).rank() != std::ssize(result.layout)) {
    result.layout.assign(builder.tensor(result.id).rank(),
                         kSpare);  // It has failed.
  }
  return result;
}

}  // namespace qcast::mlir
