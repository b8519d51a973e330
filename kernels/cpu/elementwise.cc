// Element-wise operators, sums and softmax, in vectors.

#include <algorithm>
#include <numbers>

#include "kernels/cpu/kernels.h"
#include "kernels/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise.cc"
#include "hwy/foreach_target.h"
// Only after foreach_target.h.
#include "hwy/contrib/math/math-inl.h"
#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace qcast::cpu::HWY_NAMESPACE {
namespace {

// Highway's Exp holds only where the result is a normal float.
template <typename Tag, typename Vector>
HWY_INLINE Vector BoundedExp(Tag d, Vector x) {
  const auto result = hn::Exp(d, Clamp(d, x, {-87, 87}));
  return hn::IfThenElse(hn::IsNaN(x), x,
                        hn::IfThenZeroElse(hn::Lt(x, hn::Set(d, -87)), result));
}

template <typename Tag, typename Vector>
HWY_INLINE Vector Sigmoid(Tag d, Vector x) {
  const auto one = hn::Set(d, 1);
  return hn::Div(one, hn::Add(one, BoundedExp(d, hn::Neg(x))));
}

// The normal distribution's integral, to 1e-7, with the coefficients of
// Abramowitz and Stegun's formula 7.1.26 for erfc.
template <typename Tag, typename Vector>
HWY_INLINE Vector NormalIntegral(Tag d, Vector x) {
  const auto one = hn::Set(d, 1);
  const auto z =
      hn::Mul(hn::Abs(x), hn::Set(d, 1 / std::numbers::sqrt2_v<float>));
  const auto t = hn::Div(one, hn::MulAdd(z, hn::Set(d, 0.3275911F), one));
  auto sum = hn::Set(d, 1.061405429F / 2);
#pragma GCC unroll 4
  for (const float coefficient :
       {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F}) {
    sum = hn::MulAdd(sum, t, hn::Set(d, coefficient / 2));
  }
  const auto tail =
      hn::Mul(hn::Mul(sum, t), BoundedExp(d, hn::Neg(hn::Mul(z, z))));
  return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), tail, hn::Sub(one, tail));
}

template <typename Formula>
void Map(const float* input, int64_t count, float* output,
         const Formula& formula) {
  ForEachVector(count, [&](auto d, int64_t i) HWY_ATTR {
    hn::StoreU(formula(d, hn::LoadU(d, input + i)), d, output + i);
  });
}

void Unary(const Node& node) {
  const auto map = [&](const auto& formula) HWY_ATTR {
    Map(node.input(0).as<float>(), node.output().size(),
        node.output().as<float>(), formula);
  };
  switch (node.op->code) {
    case OpCode::LEAKY_RELU:
      return map([alpha = node.attributes().alpha](auto d, auto x) HWY_ATTR {
        return hn::IfThenElse(hn::Gt(x, hn::Zero(d)), x,
                              hn::Mul(x, hn::Set(d, alpha)));
      });
    case OpCode::HARD_SWISH:
      return map([](auto d, auto x) HWY_ATTR {
        const auto gate = hn::MulAdd(x, hn::Set(d, 1.0F / 6), hn::Set(d, 0.5F));
        return hn::Mul(x, Clamp(d, gate, {0, 1}));
      });
    case OpCode::LOGISTIC:
      return map([](auto d, auto x) HWY_ATTR { return Sigmoid(d, x); });
    case OpCode::TANH:
      return map([](auto d, auto x) HWY_ATTR {
        return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(d, x));
      });
    case OpCode::GELU:
      if (!node.attributes().approximate) {
        return map([](auto d, auto x)
                       HWY_ATTR { return hn::Mul(x, NormalIntegral(d, x)); });
      }
      // (1 + tanh(u)) / 2 is sigmoid(2u).
      return map([](auto d, auto x) HWY_ATTR {
        constexpr float kSlope = 1.5957691F;  // 2 sqrt(2 / pi)
        const auto factor = hn::MulAdd(
            hn::Mul(x, x), hn::Set(d, 0.044715F * kSlope), hn::Set(d, kSlope));
        return hn::Mul(x, Sigmoid(d, hn::Mul(x, factor)));
      });
    default:
      return map([top = node.op->code == OpCode::RELU6 ? 6 : Range::kInfinity](
                     auto d, auto x)
                     HWY_ATTR { return Clamp(d, x, {0, top}); });
  }
}

// Along a run, each input either advances or repeats one value.
template <typename Formula>
void Combine(const Node& node, const StridedLoop<3>& loop, Range clamp,
             const Formula& formula) {
  const bool a_advances = loop.step(1) != 0;
  const bool b_advances = loop.step(2) != 0;
  loop.ForEachRun([&](const auto& at) HWY_ATTR {
    const float* a = node.input(0).as<float>() + at[1];
    const float* b = node.input(1).as<float>() + at[2];
    float* output = node.output().as<float>() + at[0];
    ForEachVector(loop.length(), [=](auto d, int64_t i) HWY_ATTR {
      const auto result =
          formula(d, a_advances ? hn::LoadU(d, a + i) : hn::Set(d, *a),
                  b_advances ? hn::LoadU(d, b + i) : hn::Set(d, *b));
      hn::StoreU(Clamp(d, result, clamp), d, output + i);
    });
  });
}

void Binary(const Node& node, const StridedLoop<3>& loop, Range clamp) {
  const auto combine = [&](const auto& formula)
                           HWY_ATTR { Combine(node, loop, clamp, formula); };
  switch (node.op->code) {
    case OpCode::ADD:
      return combine([](auto, auto a, auto b)
                         HWY_ATTR { return hn::Add(a, b); });
    case OpCode::SUB:
      return combine([](auto, auto a, auto b)
                         HWY_ATTR { return hn::Sub(a, b); });
    case OpCode::MUL:
      return combine([](auto, auto a, auto b)
                         HWY_ATTR { return hn::Mul(a, b); });
    case OpCode::DIV:
      return combine([](auto, auto a, auto b)
                         HWY_ATTR { return hn::Div(a, b); });
    case OpCode::MAXIMUM:
      return combine([](auto, auto a, auto b)
                         HWY_ATTR { return hn::Max(a, b); });
    case OpCode::MINIMUM:
      return combine([](auto, auto a, auto b)
                         HWY_ATTR { return hn::Min(a, b); });
    case OpCode::SQUARED_DIFFERENCE:
      return combine([](auto, auto a, auto b) HWY_ATTR {
        return hn::Mul(hn::Sub(a, b), hn::Sub(a, b));
      });
    default:
      return combine([](auto d, auto x, auto alpha) HWY_ATTR {
        return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), hn::Mul(x, alpha), x);
      });
  }
}

void AddCodes(const Node& node, const FixedPointSum sum) {
  const auto* a = node.input(0).as<int8_t>();
  const auto* b = node.input(1).as<int8_t>();
  auto* output = node.output().as<int8_t>();
  ForEachVector(
      node.output().size(), [=]<typename Tag>(Tag, int64_t i) HWY_ATTR {
        const hn::RebindToSigned<Tag> d;
        const hn::Rebind<int8_t, Tag> bytes;
        const auto left = hn::Mul(hn::PromoteTo(d, hn::LoadU(bytes, a + i)),
                                  hn::Set(d, sum.factors[0]));
        const auto right = hn::Mul(hn::PromoteTo(d, hn::LoadU(bytes, b + i)),
                                   hn::Set(d, sum.factors[1]));
        const auto steps = hn::ShiftRightSame(
            hn::Add(hn::Add(left, right), hn::Set(d, sum.offset)), sum.shift);
        const auto code =
            hn::Min(hn::Max(hn::Add(steps, hn::Set(d, sum.zero_point)),
                            hn::Set(d, sum.lowest)),
                    hn::Set(d, sum.highest));
        hn::StoreU(hn::DemoteTo(bytes, code), bytes, output + i);
      });
}

float Total(const float* values, int64_t count) {
  const Floats d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  auto sums = hn::Zero(d);
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    sums = hn::Add(sums, hn::LoadU(d, values + i));
  }
  float total = hn::GetLane(hn::SumOfLanes(d, sums));
  for (; i < count; ++i) total += values[i];
  return total;
}

float Largest(const float* values, int64_t count) {
  const Floats d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  if (count < lanes) return *std::max_element(values, values + count);
  auto largest = hn::LoadU(d, values + count - lanes);
  for (int64_t i = 0; i + lanes < count; i += lanes) {
    largest = hn::Max(largest, hn::LoadU(d, values + i));
  }
  return hn::GetLane(hn::MaxOfLanes(d, largest));
}

void AddTo(const float* values, int64_t count, float* sums) {
  const Floats d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    hn::StoreU(hn::Add(hn::LoadU(d, sums + i), hn::LoadU(d, values + i)), d,
               sums + i);
  }
  for (; i < count; ++i) sums[i] += values[i];
}

void Sum(const Node& node, const StridedLoop<2>& loop, float divisor) {
  const std::span<float> sums = node.output().floats();
  std::ranges::fill(sums, 0);
  loop.ForEachRun([&](const auto& at) HWY_ATTR {
    const float* values = node.input(0).as<float>() + at[1];
    if (loop.step(0) == 0) {
      sums[at[0]] += Total(values, loop.length());
    } else {
      AddTo(values, loop.length(), &sums[at[0]]);
    }
  });
  for (float& sum : sums) sum /= divisor;
}

void Softmax(const Node& node, Block& scratch) {
  const auto beta = node.attributes().beta;
  const int64_t length = node.output().shape.back();
  auto* powers = scratch.Reserve<float>(length);
  for (int64_t start = 0; start < node.output().size(); start += length) {
    const float* row = node.input(0).as<float>() + start;
    const float shift = Largest(row, length);
    Map(row, length, powers, [=](auto d, auto x) HWY_ATTR {
      return BoundedExp(
          d, hn::Mul(hn::Sub(x, hn::Set(d, shift)), hn::Set(d, beta)));
    });
    Map(powers, length, node.output().as<float>() + start,
        [share = 1 / Total(powers, length)](auto d, auto x)
            HWY_ATTR { return hn::Mul(x, hn::Set(d, share)); });
  }
}

}  // namespace
}  // namespace qcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace qcast::cpu {
namespace {

HWY_EXPORT(Unary);
HWY_EXPORT(Binary);
HWY_EXPORT(AddCodes);
HWY_EXPORT(Sum);
HWY_EXPORT(Softmax);

}  // namespace

Kernel PrepareUnary(const Node& /*node*/, Workspace& /*workspace*/) {
  return [](const Node& node) {
    HWY_DYNAMIC_DISPATCH(Unary)(node);
    return absl::OkStatus();
  };
}

Kernel PrepareBinary(const Node& node, Workspace& /*workspace*/) {
  return [loop = BinaryLoop(node),
          clamp = *FusedClamp(node.attributes())](const Node& node) {
    HWY_DYNAMIC_DISPATCH(Binary)(node, loop, clamp);
    return absl::OkStatus();
  };
}

Kernel PrepareInt8Add(const FixedPointSum& sum) {
  return [sum](const Node& node) {
    HWY_DYNAMIC_DISPATCH(AddCodes)(node, sum);
    return absl::OkStatus();
  };
}

Kernel PrepareSum(const Node& node, Workspace& /*workspace*/) {
  const int64_t count = node.op->code == OpCode::MEAN
                            ? node.input(0).size() / node.output().size()
                            : 1;
  return [loop = ReductionLoop(node), count](const Node& node) {
    HWY_DYNAMIC_DISPATCH(Sum)(node, loop, static_cast<float>(count));
    return absl::OkStatus();
  };
}

Kernel PrepareSoftmax(const Node& /*node*/, Workspace& workspace) {
  return [&workspace](const Node& node) {
    HWY_DYNAMIC_DISPATCH(Softmax)(node, workspace.scratch[0]);
    return absl::OkStatus();
  };
}

}  // namespace qcast::cpu
#endif  // HWY_ONCE
