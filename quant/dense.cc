#include "quant/dense.h"

#include <array>
#include <cmath>
#include <vector>

#include "quant/float16.h"
#include "quant/runs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quant/dense.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace qcast::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;

// These take whole vectors only, and return how many values that was.

// Takes nothing if there is a NaN or a sentinel, which need a closer look.
size_t FindPlainExtremes(const float* values, size_t count, Range* range) {
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  auto low = hn::Set(d, Range::kInfinity);
  auto high = hn::Neg(low);
  // Min and Max drop a NaN, but a sum keeps it.
  auto sum = hn::Zero(d);
  size_t i = 0;
  for (; i + 4 * lanes <= count; i += 4 * lanes) {
    const auto a = hn::LoadU(d, values + i);
    const auto b = hn::LoadU(d, values + i + lanes);
    const auto c = hn::LoadU(d, values + i + 2 * lanes);
    const auto e = hn::LoadU(d, values + i + 3 * lanes);
    low = hn::Min(low, hn::Min(hn::Min(a, b), hn::Min(c, e)));
    high = hn::Max(high, hn::Max(hn::Max(a, b), hn::Max(c, e)));
    sum = hn::Add(sum, hn::Add(hn::Add(a, b), hn::Add(c, e)));
  }
  if (i == 0 || !hn::AllFalse(d, hn::IsNaN(sum))) return 0;
  const Range found = {hn::GetLane(hn::MinOfLanes(d, low)),
                       hn::GetLane(hn::MaxOfLanes(d, high))};
  if (found.magnitude() >= Range::kSentinel) return 0;
  *range = found;
  return i;
}

size_t FindExtremesOfVectors(const float* values, size_t count,
                             Extremes* found) {
  if (const size_t done = FindPlainExtremes(values, count, &found->range);
      done > 0) {
    return done;
  }
  const Floats d;
  auto low = hn::Set(d, Range::kInfinity);
  auto high = hn::Neg(low);
  auto nans = hn::FirstN(d, 0);
  auto sentinels = nans;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    const auto value = hn::LoadU(d, values + i);
    const auto is_real = hn::Lt(hn::Abs(value), hn::Set(d, Range::kSentinel));
    low = hn::Min(low, hn::IfThenElse(is_real, value, low));
    high = hn::Max(high, hn::IfThenElse(is_real, value, high));
    nans = hn::Or(nans, hn::IsNaN(value));
    sentinels =
        hn::Or(sentinels, hn::Ge(hn::Abs(value), hn::Set(d, Range::kSentinel)));
  }
  *found = {{hn::GetLane(hn::MinOfLanes(d, low)),
             hn::GetLane(hn::MaxOfLanes(d, high))},
            !hn::AllFalse(d, nans),
            !hn::AllFalse(d, sentinels)};
  return i;
}

// Bands of rows stay in cache while vectors go down them. The rows are at least
// as wide as a vector. Returns their extremes, or all reals if one is a NaN.
Range WidenToColumnsOfVectors(std::span<const float> values, size_t width,
                              float* lows, float* highs) {
  constexpr size_t kBand = 8;
  const Floats d;
  const auto infinity = hn::Set(d, Range::kInfinity);
  auto lowest = infinity;
  auto highest = hn::Neg(infinity);
  auto total = hn::Zero(d);
  for (size_t start = 0; start < values.size(); start += kBand * width) {
    const size_t end = std::min(start + kBand * width, values.size());
    for (size_t next = 0; next < width; next += hn::Lanes(d)) {
      const size_t column = std::min(next, width - hn::Lanes(d));
      auto low = infinity;
      auto high = hn::Neg(infinity);
      auto sum = hn::Zero(d);
      // The second operand stays if the first is NaN.
      const auto take = [&](size_t i) HWY_ATTR {
        const auto value = hn::LoadU(d, &values[i]);
        low = hn::Min(value, low);
        high = hn::Max(value, high);
        sum = hn::Add(sum, value);
      };
      if (end - start == kBand * width) {
#pragma GCC unroll kBand
        for (size_t row = 0; row < kBand; ++row)
          take(start + column + row * width);
      } else {
        for (size_t i = start + column; i < end; i += width) take(i);
      }
      hn::StoreU(hn::Min(low, hn::LoadU(d, lows + column)), d, lows + column);
      hn::StoreU(hn::Max(high, hn::LoadU(d, highs + column)), d,
                 highs + column);
      lowest = hn::Min(lowest, low);
      highest = hn::Max(highest, high);
      total = hn::Add(total, sum);
    }
  }
  if (!hn::AllFalse(d, hn::IsNaN(total))) return Range::All();
  return {hn::GetLane(hn::MinOfLanes(d, lowest)),
          hn::GetLane(hn::MaxOfLanes(d, highest))};
}

size_t FloatLanes() { return hn::Lanes(Floats()); }

// For int8, uint8 and int16: the codes that activations have.
template <typename Visit>
size_t VisitVectorCode(const StorageType& storage, const Visit& visit) {
  if (storage.bits() <= 8) {
    return storage.is_signed() ? visit(int8_t{}) : visit(uint8_t{});
  }
  return storage.bits() <= 16 && storage.is_signed() ? visit(int16_t{}) : 0;
}

size_t QuantizeVectors(const float* values, size_t count,
                       const UniformType& type, int64_t channel, void* codes) {
  return VisitVectorCode(
      type.storage(), [=, &type]<typename Code>(Code) HWY_ATTR {
        const Floats d;
        const hn::RebindToSigned<Floats> ints;
        const hn::Rebind<Code, Floats> narrow;
        const auto zero_point = static_cast<int32_t>(type.zero_point(channel));
        const auto scale = hn::Set(d, type.scale(channel));
        const auto low =
            hn::Set(d, static_cast<float>(type.storage().min() - zero_point));
        const auto high =
            hn::Set(d, static_cast<float>(type.storage().max() - zero_point));
        // Floats of this size are whole numbers, so adding it rounds, and the
        // sum's bits count steps. That is quicker than a conversion.
        const auto whole = hn::Set(d, 0x1.8p23F);
        const auto origin =
            hn::Sub(hn::BitCast(ints, whole), hn::Set(ints, zero_point));
        const float* from = values;
        Code* to = static_cast<Code*>(codes);
        const size_t end = count - count % hn::Lanes(d);
#pragma GCC unroll 4
        for (size_t i = 0; i < end; i += hn::Lanes(d)) {
          auto steps = hn::Div(hn::LoadU(d, from + i), scale);
          steps = hn::Min(hn::IfThenElse(hn::Gt(steps, low), steps, low), high);
          const auto code =
              hn::Sub(hn::BitCast(ints, hn::Add(steps, whole)), origin);
          hn::StoreU(hn::DemoteTo(narrow, code), narrow, to + i);
        }
        return end;
      });
}

size_t DequantizeVectors(const void* codes, size_t count,
                         const UniformType& type, int64_t channel,
                         float* values) {
  return VisitVectorCode(
      type.storage(), [=, &type]<typename Code>(Code) HWY_ATTR {
        const Floats d;
        const hn::RebindToSigned<Floats> ints;
        const hn::Rebind<Code, Floats> narrow;
        const auto scale = hn::Set(d, type.scale(channel));
        const auto zero_point =
            hn::Set(ints, static_cast<int32_t>(type.zero_point(channel)));
        const Code* from = static_cast<const Code*>(codes);
        float* to = values;
        const size_t end = count - count % hn::Lanes(d);
#pragma GCC unroll 4
        for (size_t i = 0; i < end; i += hn::Lanes(d)) {
          const auto steps = hn::Sub(
              hn::PromoteTo(ints, hn::LoadU(narrow, from + i)), zero_point);
          hn::StoreU(hn::Mul(hn::ConvertTo(d, steps), scale), d, to + i);
        }
        return end;
      });
}

}  // namespace
}  // namespace qcast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace qcast {
namespace {

HWY_EXPORT(FindExtremesOfVectors);
HWY_EXPORT(WidenToColumnsOfVectors);
HWY_EXPORT(FloatLanes);
HWY_EXPORT(QuantizeVectors);
HWY_EXPORT(DequantizeVectors);

// Calls visit with a value of the C++ type that holds one code.
template <typename Visit>
void VisitCodeType(const StorageType& storage, const Visit& visit) {
  if (storage.bits() <= 8) {
    storage.is_signed() ? visit(int8_t{}) : visit(uint8_t{});
  } else if (storage.bits() <= 16) {
    storage.is_signed() ? visit(int16_t{}) : visit(uint16_t{});
  } else if (storage.bits() <= 32) {
    storage.is_signed() ? visit(int32_t{}) : visit(uint32_t{});
  } else {
    visit(int64_t{});
  }
}

}  // namespace

ChannelLayout::ChannelLayout(Dimensions shape, std::optional<int> axis) {
  for (int i = 0; i < std::ssize(shape); ++i) {
    (!axis || i > *axis ? run : i == *axis ? channels : repeats) *= shape[i];
  }
}

Extremes FindExtremes(std::span<const float> values) {
  Extremes extremes;
  const size_t done = HWY_DYNAMIC_DISPATCH(FindExtremesOfVectors)(
      values.data(), values.size(), &extremes);
  for (const float value : values.subspan(done)) {
    if (std::abs(value) < Range::kSentinel) {
      extremes.range = extremes.range.Union({value, value});
    } else {
      (std::isnan(value) ? extremes.has_nan : extremes.has_sentinel) = true;
    }
  }
  // Adding zero turns -0 into 0, so the order of the values cannot show.
  extremes.range = {extremes.range.min + 0.0F, extremes.range.max + 0.0F};
  return extremes;
}

Extremes WidenToColumns(std::span<const float> values, std::span<float> lows,
                        std::span<float> highs) {
  constexpr size_t kMostLanes = 16;
  const size_t width = lows.size();
  if (values.empty()) return {};
  const size_t lanes = HWY_DYNAMIC_DISPATCH(FloatLanes)();
  if (width >= lanes) {
    const Range range = HWY_DYNAMIC_DISPATCH(WidenToColumnsOfVectors)(
        values, width, lows.data(), highs.data());
    if (range.magnitude() >= Range::kSentinel) return FindExtremes(values);
    return {{range.min + 0.0F, range.max + 0.0F}};
  }
  const auto widen = [&](std::span<const float> low,
                         std::span<const float> high) {
    for (size_t start = 0; start < low.size(); start += width) {
      for (size_t c = 0; c < width; ++c) {
        lows[c] = std::min(lows[c], low[start + c]);
        highs[c] = std::max(highs[c], high[start + c]);
      }
    }
  };
  // Narrow rows are joined, to fill whole vectors.
  const size_t joined = lanes * width;
  const size_t whole = values.size() / joined * joined;
  std::array<float, kMostLanes * kMostLanes> low;
  std::array<float, kMostLanes * kMostLanes> high;
  std::fill_n(low.begin(), joined, Range::kInfinity);
  std::fill_n(high.begin(), joined, -Range::kInfinity);
  const Range range = HWY_DYNAMIC_DISPATCH(WidenToColumnsOfVectors)(
      values.first(whole), joined, low.data(), high.data());
  widen({low.data(), joined}, {high.data(), joined});
  widen(values.subspan(whole), values.subspan(whole));
  if (range.magnitude() >= Range::kSentinel) return FindExtremes(values);
  Extremes all = FindExtremes(values.subspan(whole));
  all.range = all.range.Union({range.min + 0.0F, range.max + 0.0F});
  return all;
}

std::vector<float> BlockScales(const UniformType& type) {
  const std::span<const uint16_t> halves = type.block_scales().As<uint16_t>();
  std::vector<float> scales(halves.size());
  std::ranges::transform(halves, scales.begin(), FromFloat16);
  return scales;
}

void QuantizeDense(const float* values, Dimensions shape,
                   const UniformType& type, void* codes) {
  const ChannelLayout layout(shape, type.axis());
  if (type.block_size() > 0) {
    QuantizeRuns({values, static_cast<size_t>(layout.run)},
                 {type.storage(), type.block_size()}, BlockScales(type),
                 static_cast<int8_t*>(codes));
    return;
  }
  VisitCodeType(type.storage(), [&]<typename Code>(Code) {
    layout.ForEachRun([&](int64_t offset, int64_t channel) {
      Code* run = static_cast<Code*>(codes) + offset;
      int64_t i = HWY_DYNAMIC_DISPATCH(QuantizeVectors)(
          values + offset, layout.run, type, channel, run);
      for (; i < layout.run; ++i) {
        run[i] = static_cast<Code>(type.Quantize(values[offset + i], channel));
      }
    });
  });
}

void DequantizeDense(const void* codes, Dimensions shape,
                     const UniformType& type, float* values) {
  const ChannelLayout layout(shape, type.axis());
  VisitCodeType(type.storage(), [&]<typename Code>(Code) {
    layout.ForEachRun([&](int64_t offset, int64_t channel) {
      const Code* run = static_cast<const Code*>(codes) + offset;
      int64_t i = HWY_DYNAMIC_DISPATCH(DequantizeVectors)(
          run, layout.run, type, channel, values + offset);
      for (; i < layout.run; ++i) {
        values[offset + i] = type.Dequantize(run[i], channel);
      }
    });
  });
  for (const float scale : BlockScales(type)) {
    for (int i = 0; i < type.block_size(); ++i) *values++ *= scale;
  }
}

}  // namespace qcast
#endif  // HWY_ONCE
