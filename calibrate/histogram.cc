#include "calibrate/histogram.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "quant/dense.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "calibrate/histogram.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace qcast::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int kDroppedBits = Histogram::kDroppedBits;
constexpr int kFirstPattern = Histogram::kFirstPattern;

// Half of a RELU's output is zero, and adding to one counter again and again is
// slow. So each lane counts its zeros in a spare bin of its own.
constexpr int kFirstSpareBin = Histogram::kLastBin + 1;

template <typename Tag>
HWY_INLINE void ListBins(Tag d, const float* values, int32_t* bins) {
  const auto bits = hn::BitCast(d, hn::LoadU(hn::RebindToFloat<Tag>(), values));
  const auto pattern =
      hn::ShiftRight<kDroppedBits>(hn::And(bits, hn::Set(d, INT32_MAX)));
  const auto size = hn::Min(hn::Sub(pattern, hn::Set(d, kFirstPattern)),
                            hn::Set(d, Histogram::kLastBin));
  const auto bin =
      hn::IfThenElse(hn::Lt(bits, hn::Zero(d)), hn::Neg(size), size);
  hn::StoreU(hn::IfThenElse(hn::Gt(size, hn::Zero(d)), bin,
                            hn::Iota(d, kFirstSpareBin)),
             d, bins);
}

void CountValues(std::span<const float> values, uint64_t weight,
                 uint64_t* HWY_RESTRICT zero_bin) {
  const hn::CappedTag<int32_t, Histogram::kSpareBins> d;
  std::array<int32_t, 512> bins;
  for (size_t start = 0; start < values.size(); start += bins.size()) {
    const size_t count = std::min(bins.size(), values.size() - start);
    size_t i = 0;
    for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
      ListBins(d, &values[start + i], &bins[i]);
    }
    for (; i < count; ++i) {
      ListBins(hn::CappedTag<int32_t, 1>(), &values[start + i], &bins[i]);
    }
#pragma GCC unroll 4
    for (i = 0; i < count; ++i) zero_bin[bins[i]] += weight;
  }
  for (int lane = 0; lane < Histogram::kSpareBins; ++lane) {
    *zero_bin += std::exchange(zero_bin[kFirstSpareBin + lane], 0);
  }
}

// Such values are few, and scattered.
void CountOutside(std::span<const float> values, Range range,
                  uint64_t* zero_bin) {
  const auto count = [=](const float* value) HWY_ATTR {
    int32_t bin = 0;
    ListBins(hn::CappedTag<int32_t, 1>(), value, &bin);
    ++zero_bin[bin < kFirstSpareBin ? bin : 0];
  };
  const hn::CappedTag<float, 16> d;
  constexpr size_t kLanes = hn::MaxLanes(d);
  const auto low = hn::Set(d, range.min);
  const auto high = hn::Set(d, range.max);
  size_t i = 0;
  for (; i + 4 * kLanes <= values.size(); i += 4 * kLanes) {
    uint64_t outside = 0;
#pragma GCC unroll 4
    for (size_t k = 0; k < 4 * kLanes; k += kLanes) {
      const auto value = hn::LoadU(d, &values[i + k]);
      uint64_t bits = 0;
      hn::StoreMaskBits(d, hn::Or(hn::Lt(value, low), hn::Gt(value, high)),
                        reinterpret_cast<uint8_t*>(&bits));
      outside |= bits << k;
    }
    for (; outside != 0; outside &= outside - 1)
      count(&values[i + std::countr_zero(outside)]);
  }
  for (; i < values.size(); ++i) {
    if (values[i] < range.min || values[i] > range.max) count(&values[i]);
  }
}

}  // namespace
}  // namespace qcast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace qcast {
namespace {

HWY_EXPORT(CountValues);
HWY_EXPORT(CountOutside);

// A share is one line of the cache from each stretch of so many.
constexpr size_t kLine = 16;
constexpr size_t kLongestStretch = 32;
constexpr size_t kLeastShare = 512;
// Shares shrink as the samples go on, which keeps the whole about as exact as
// twice this many values, however few samples there are.
constexpr size_t kFirstShare = 1 << 18;

constexpr size_t kBins = 2 * Histogram::kLastBin + 1 + Histogram::kSpareBins;

}  // namespace

uint64_t* Histogram::OwnCounts() {
  if (counts_.use_count() != 1)
    counts_ = std::make_shared<std::vector<uint64_t>>(
        empty() ? std::vector<uint64_t>(kBins) : *counts_);
  return &(*counts_)[kLastBin];
}

void Histogram::Add(std::span<const float> values) {
  HWY_DYNAMIC_DISPATCH(CountValues)(values, 1, OwnCounts());
}

Histogram::Share Histogram::AddShare(std::span<const float> values,
                                     int64_t sample) {
  const auto add_all = [&] {
    Add(values);
    return Share();
  };
  uint64_t seed = std::max<int64_t>(sample, 0);
  const size_t wanted = std::max<size_t>(kFirstShare / (seed + 1), kLeastShare);
  const size_t stretch = std::min(values.size() / wanted, kLongestStretch);
  if (stretch < 2) return add_all();
  const size_t lines = values.size() / (stretch * kLine);
  const auto memory = std::make_unique_for_overwrite<float[]>(lines * kLine);
  std::span<float> share(memory.get(), lines * kLine);
  for (size_t i = 0; i < lines; ++i) {
    // Knuth's linear congruential generator. Its high bits are the good ones.
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    const size_t line = i * stretch + ((seed >> 32) * stretch >> 32);
    std::memcpy(&share[i * kLine], &values[line * kLine],
                kLine * sizeof(float));
  }
  const Extremes extremes = FindExtremes(share);
  if (extremes.range.empty()) return add_all();
  if (extremes.has_sentinel) {
    share = {share.begin(),
             std::remove_if(share.begin(), share.end(), [](float x) {
               return std::abs(x) >= Range::kSentinel;
             })};
  }
  HWY_DYNAMIC_DISPATCH(CountValues)(share, stretch, OwnCounts());
  // The share's own extremes stand for no others, since those are counted. The
  // weight wraps around, and so takes away.
  const std::array ends = {extremes.range.min, extremes.range.max};
  HWY_DYNAMIC_DISPATCH(CountValues)(
      std::span<const float>(ends).first(ends[0] == ends[1] ? 1 : 2),
      1 - stretch, OwnCounts());
  const size_t covered = lines * stretch * kLine;
  Add(values.subspan(covered));
  return {extremes.range, covered};
}

void Histogram::AddOutside(std::span<const float> values, const Range& range) {
  HWY_DYNAMIC_DISPATCH(CountOutside)(values, range, OwnCounts());
}

void Histogram::AddCount(int bin, uint64_t count) { OwnCounts()[bin] += count; }

void Histogram::Merge(const Histogram& other) {
  if (empty()) {
    counts_ = other.counts_;
    return;
  }
  for (int bin = -kLastBin; bin <= kLastBin && !other.empty(); ++bin) {
    AddCount(bin, other.count(bin));
  }
}

std::vector<Histogram::Bin> Histogram::Within(const Range& range) const {
  // The least magnitude in a bin.
  const auto edge = [](int bin) {
    return std::bit_cast<float>((bin + kFirstPattern) << kDroppedBits);
  };
  std::vector<Bin> bins;
  for (int bin = 1 - kLastBin; bin < kLastBin; ++bin) {
    if (count(bin) == 0) continue;
    const double low = bin == 0 ? 0 : bin > 0 ? edge(bin) : -edge(1 - bin);
    const double high = bin == 0 ? 0 : bin > 0 ? edge(bin + 1) : -edge(-bin);
    if (low > range.max || high < range.min) continue;
    bins.push_back({std::max<double>(low, range.min),
                    std::min<double>(high, range.max),
                    static_cast<double>(count(bin))});
  }
  return bins;
}

}  // namespace qcast
#endif  // HWY_ONCE
