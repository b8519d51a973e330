#include "calibrate/histogram.h"

#include <algorithm>
#include <array>
#include <bit>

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

// Lists the bins of one vector, but for bin 0, and returns how many that is.
template <typename Tag>
HWY_INLINE size_t ListBins(Tag d, const float* values, int32_t* bins) {
  const auto bits = hn::BitCast(d, hn::LoadU(hn::RebindToFloat<Tag>(), values));
  const auto pattern = hn::ShiftRight<kDroppedBits>(hn::And(bits, hn::Set(d, INT32_MAX)));
  const auto size = hn::Min(hn::Sub(pattern, hn::Set(d, kFirstPattern)), hn::Set(d, Histogram::kLastBin));
  const auto bin = hn::IfThenElse(hn::Lt(bits, hn::Zero(d)), hn::Neg(size), size);
  return hn::CompressStore(bin, hn::Gt(size, hn::Zero(d)), d, bins);
}

// Half of a RELU's output is zero, and adding to one counter again and again is
// slow. So zeros are counted by what is missing from the list.
void CountValues(std::span<const float> values, uint64_t* HWY_RESTRICT zero_bin) {
  constexpr size_t kChunk = 512;
  const hn::ScalableTag<int32_t> d;
  std::array<int32_t, kChunk + HWY_MAX_BYTES> bins;
  for (size_t start = 0; start < values.size(); start += kChunk) {
    const size_t end = std::min(start + kChunk, values.size());
    size_t listed = 0;
    size_t i = start;
    for (; i + hn::Lanes(d) <= end; i += hn::Lanes(d)) {
      listed += ListBins(d, &values[i], &bins[listed]);
    }
    for (; i < end; ++i) listed += ListBins(hn::CappedTag<int32_t, 1>(), &values[i], &bins[listed]);
    for (size_t j = 0; j < listed; ++j) ++zero_bin[bins[j]];
    *zero_bin += end - start - listed;
  }
}



}  // namespace
}  // namespace qcast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace qcast {
namespace {

HWY_EXPORT(CountValues);


constexpr size_t kBins = 2 * Histogram::kLastBin + 1;

}  // namespace

void Histogram::Add(std::span<const float> values) {
  counts_.resize(kBins);
  HWY_DYNAMIC_DISPATCH(CountValues)(values, &counts_[kLastBin]);
}

void Histogram::AddCount(int bin, uint64_t count) {
  counts_.resize(kBins);
  counts_[bin + kLastBin] += count;
}

void Histogram::Merge(const Histogram& other) {
  for (int bin = -kLastBin; bin <= kLastBin && !other.empty(); ++bin) {
    AddCount(bin, other.count(bin));
  }
}

std::vector<Histogram::Bin> Histogram::Within(const Range& range) const {
  // The least magnitude in a bin.
  const auto edge = [](int bin) { return std::bit_cast<float>((bin + kFirstPattern) << kDroppedBits); };
  std::vector<Bin> bins;
  for (int bin = 1 - kLastBin; bin < kLastBin; ++bin) {
    if (count(bin) == 0) continue;
    const double low = bin == 0 ? 0 : bin > 0 ? edge(bin) : -edge(1 - bin);
    const double high = bin == 0 ? 0 : bin > 0 ? edge(bin + 1) : -edge(-bin);
    if (low > range.max || high < range.min) continue;
    bins.push_back({std::max<double>(low, range.min), std::min<double>(high, range.max),
                    static_cast<double>(count(bin))});
  }
  return bins;
}

}  // namespace qcast
#endif  // HWY_ONCE
