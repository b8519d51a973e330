#include "ir/channel_scales.h"

#include <xxhash.h>

#include <algorithm>
#include <string_view>

#include "quant/float16.h"

namespace qcast {
namespace {

constexpr const char* kEntryName = "qcast.channel_scales";
constexpr uint32_t kVersion = 1;

uint64_t NameHash(const std::string& name) {
  return XXH64(name.data(), name.size(), 0);
}

template <typename T>
void Append(T value, std::string& bytes) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

// Zero past the end.
template <typename T>
T Consume(std::string_view& bytes) {
  T value = 0;
  if (bytes.size() >= sizeof(T)) {
    bytes.copy(reinterpret_cast<char*>(&value), sizeof(T));
  }
  bytes.remove_prefix(std::min(bytes.size(), sizeof(T)));
  return value;
}

}  // namespace

float StorableFactor(float factor) { return FromBfloat16(ToBfloat16(factor)); }

std::string ScaledTensorName(int subgraph, const std::string& name) {
  return absl::StrCat(subgraph, ":", name);
}

void StoreChannelScales(const std::vector<ChannelScales>& scales,
                        Model& model) {
  if (scales.empty()) return;
  auto entry = std::ranges::find(model.metadata, kEntryName, &Metadata::name);
  if (entry == model.metadata.end()) {
    entry = model.metadata.insert(entry, {kEntryName});
  }
  std::string bytes(entry->data.view());
  if (bytes.empty()) Append(kVersion, bytes);
  for (const auto& [tensors, factors] : scales) {
    Append(static_cast<uint32_t>(tensors.size()), bytes);
    Append(static_cast<uint32_t>(factors.size()), bytes);
    for (const std::string& name : tensors) Append(NameHash(name), bytes);
    for (const float factor : factors) Append(ToBfloat16(factor), bytes);
  }
  entry->data = Buffer::Own(std::move(bytes));
}

StoredChannelScales::StoredChannelScales(const Model& model) {
  const auto entry =
      std::ranges::find(model.metadata, kEntryName, &Metadata::name);
  if (entry == model.metadata.end()) return;
  std::string_view bytes = entry->data.view();
  if (Consume<uint32_t>(bytes) != kVersion) return;
  while (!bytes.empty()) {
    const size_t names = Consume<uint32_t>(bytes);
    const size_t size = Consume<uint32_t>(bytes) * sizeof(uint16_t);
    if (names * sizeof(uint64_t) + size > bytes.size()) break;
    const std::string_view factors =
        bytes.substr(names * sizeof(uint64_t), size);
    for (size_t i = 0; i < names; ++i)
      records_.emplace(Consume<uint64_t>(bytes), factors);
    bytes.remove_prefix(size);
  }
}

std::vector<float> StoredChannelScales::Find(const std::string& tensor) const {
  std::vector<float> factors;
  for (auto [record, end] = records_.equal_range(NameHash(tensor));
       record != end; ++record) {
    std::string_view bytes = record->second;
    factors.resize(bytes.size() / sizeof(uint16_t), 1);
    for (float& factor : factors)
      factor *= FromBfloat16(Consume<uint16_t>(bytes));
  }
  return factors;
}

void ScaleChannels(std::span<const float> values,
                   std::span<const float> factors, float* results) {
  for (size_t row = 0; row < values.size(); row += factors.size()) {
    const size_t count = std::min(factors.size(), values.size() - row);
    for (size_t c = 0; c < count; ++c) {
      results[row + c] = values[row + c] * factors[c];
    }
  }
}

std::vector<float> Reciprocals(std::vector<float> factors) {
  for (float& factor : factors) factor = 1 / factor;
  return factors;
}

}  // namespace qcast
