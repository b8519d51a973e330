#include "calibrate/statistics.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"

namespace qcast {
namespace {

absl::Status CheckApart(const Shard& a, const Shard& b) {
  // Whole runs may be of different data.
  if (a.count == 1 && b.count == 1) return absl::OkStatus();
  QCAST_REQUIRE(a != b, "shard ", b.index, "/", b.count,
                " is given twice. Give each shard once.");
  const auto ends_before = [](const Shard& first, const Shard& second) {
    return (int64_t{first.index} + 1) * second.count <=
           int64_t{second.index} * first.count;
  };
  QCAST_REQUIRE(ends_before(a, b) || ends_before(b, a), "shard ", b.index, "/",
                b.count, " overlaps shard ", a.index, "/", a.count,
                ". Give the shards of one split.");
  return absl::OkStatus();
}

}  // namespace

void Peaks::Add(Peak peak) {
  const auto before = [](const Peak& a, const Peak& b) {
    return std::tie(b.value, a.sample) < std::tie(a.value, b.sample);
  };
  if (peaks_.size() == kCapacity && !before(peak, peaks_.back())) return;
  const auto same = std::ranges::find(peaks_, peak.sample, &Peak::sample);
  if (same != peaks_.end()) {
    peak.value = std::max(peak.value, same->value);
    peaks_.erase(same);
  }
  peaks_.insert(std::ranges::upper_bound(peaks_, peak, before), peak);
  if (peaks_.size() > kCapacity) peaks_.pop_back();
}

void Peaks::Merge(const Peaks& other) {
  for (const Peak& peak : other.peaks_) Add(peak);
}

std::optional<float> Peaks::Without(const std::set<int64_t>& samples) const {
  for (const Peak& peak : peaks_) {
    if (!samples.contains(peak.sample)) return peak.value;
  }
  return std::nullopt;
}

Extremes ChannelExtremes::Add(std::span<const float> values, size_t channels) {
  lows.resize(std::max(size(), channels));
  highs.resize(size());
  return WidenToColumns(values, std::span(lows).first(channels),
                        std::span(highs).first(channels));
}

void ChannelExtremes::Merge(const ChannelExtremes& other) {
  Add(other.lows, other.size());
  Add(other.highs, other.size());
}

bool TensorStatistics::Observe(std::span<const float> values, int64_t sample,
                               bool with_histogram, const ValueFacts& facts) {
  const auto& [width, limits, extremes] = facts;
  const Histogram::Share share =
      with_histogram ? histogram.AddShare(values, sample) : Histogram::Share();
  // One pass goes through memory. Only a band that has a value beyond the share
  // is read again, from the cache.
  constexpr size_t kBand = 2048;
  const size_t rows = 16 * std::max<size_t>(width, 1);
  const bool may_stop =
      !with_histogram && width == 0 && std::isfinite(limits.magnitude());
  const size_t step = extremes.empty() && (share.covered > 0 || may_stop)
                          ? (kBand + rows - 1) / rows * rows
                          : values.size();
  Range range;
  bool has_nan = false;
  for (size_t start = 0; start < values.size(); start += step) {
    const auto band =
        values.subspan(start, std::min(step, values.size() - start));
    const auto read = extremes.empty() ? band : extremes;
    const Extremes own =
        width > 0 ? channels.Add(read, width) : FindExtremes(read);
    range = range.Union(own.range);
    has_nan = has_nan || own.has_nan;
    has_sentinel = has_sentinel || own.has_sentinel;
    if (start < share.covered &&
        (own.has_sentinel || own.range.Union(share.range) != share.range)) {
      histogram.AddOutside(
          band.first(std::min(band.size(), share.covered - start)),
          share.range);
    }
    if (may_stop && range == limits) break;
  }
  if (!range.empty()) {
    highest.Add({range.max, sample});
    lowest.Add({0 - range.min, sample});
  }
  return !has_nan;
}

void TensorStatistics::Merge(const TensorStatistics& other) {
  highest.Merge(other.highest);
  lowest.Merge(other.lowest);
  histogram.Merge(other.histogram);
  channels.Merge(other.channels);
  has_sentinel = has_sentinel || other.has_sentinel;
  if (other.pinned) pinned = other.pinned->Union(pinned.value_or(Range()));
}

Range TensorStatistics::range(const std::set<int64_t>& without) const {
  const std::optional<float> high = highest.Without(without);
  const std::optional<float> low = lowest.Without(without);
  if (high && low) return {0 - *low, *high};
  return without.empty() ? Range() : range();
}

void Reservoir::Add(Sample sample) {
  samples_.emplace(XXH64(&sample.index, sizeof(sample.index), 0),
                   std::move(sample));
  while (samples_.size() > capacity_) samples_.erase(std::prev(samples_.end()));
}

void Reservoir::Merge(const Reservoir& other) {
  capacity_ = std::max(capacity_, other.capacity_);
  for (const auto& [hash, sample] : other.samples_) Add(sample);
}

void Reservoir::Remove(const std::set<int64_t>& indices) {
  std::erase_if(samples_, [&](const auto& entry) {
    return indices.contains(entry.second.index);
  });
}

std::vector<Sample> Reservoir::samples(size_t limit) const {
  std::vector<Sample> samples;
  for (const auto& [hash, sample] : samples_) {
    if (samples.size() < limit) samples.push_back(sample);
  }
  return samples;
}

std::vector<TensorKey> TensorKeys(const Model& model, int subgraph) {
  std::vector<TensorKey> keys;
  std::set<std::string> taken = {""};
  for (const Tensor& tensor : model.subgraphs[subgraph].tensors) {
    // Names need not be valid UTF-8, and JSON must be.
    std::string name = tensor.name;
    std::ranges::replace_if(
        name, [](char c) { return !absl::ascii_isprint(c); }, '?');
    while (!taken.insert(name).second) absl::StrAppend(&name, "#", keys.size());
    keys.push_back({subgraph, name});
  }
  return keys;
}

absl::Status Calibration::Merge(const Calibration& other) {
  for (const auto& [input, scaling] : other.scalings) {
    const std::vector<std::string> unlike =
        scaling.DifferenceFrom(scalings.emplace(input, scaling).first->second);
    QCAST_REQUIRE(unlike.empty(), "input '", input, "' was read with ",
                  unlike[0], " here, and with ", unlike[1],
                  " before. Calibrate all parts alike.");
  }
  for (const auto& [total, parts] : other.shards) {
    for (const Shard& shard : parts) {
      for (const Shard& own : shards[total]) {
        QCAST_RETURN_IF_ERROR(CheckApart(own, shard));
      }
    }
    shards[total].insert(parts.begin(), parts.end());
  }
  feedback.insert(other.feedback.begin(), other.feedback.end());
  samples += other.samples;
  for (const auto& [key, statistics] : other.tensors) {
    tensors[key].Merge(statistics);
  }
  reservoir.Merge(other.reservoir);
  return absl::OkStatus();
}

void Calibration::Renumber(int64_t offset) {
  for (auto& [key, statistics] : tensors) {
    for (Peaks* peaks : {&statistics.highest, &statistics.lowest}) {
      const Peaks old = std::exchange(*peaks, {});
      for (const auto& [value, sample] : old.peaks())
        peaks->Add({value, sample + offset});
    }
  }
  for (Sample& sample :
       std::exchange(reservoir, Reservoir(reservoir.capacity())).samples()) {
    sample.index += offset;
    reservoir.Add(std::move(sample));
  }
}

absl::Status Calibration::CheckWhole() const {
  for (const auto& [total, parts] : shards) {
    // Each must end where another starts, and the first start at zero.
    const auto has_start = [&](int64_t index, int64_t count) {
      return index == count || std::ranges::any_of(parts, [&](const Shard& s) {
               return s.index * count == index * s.count;
             });
    };
    for (const auto [index, count] : parts) {
      for (const int next : {0, index + 1}) {
        QCAST_REQUIRE(has_start(next, count), "shard ", next, "/", count,
                      total > 0 ? absl::StrCat(" of ", total, " samples") : "",
                      " is missing. Give every shard of the same data with "
                      "--ranges; --samples calibrates on a part of it.");
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace qcast
