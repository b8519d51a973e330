// The factors by which qcast has multiplied tensors' channels. They are kept in
// a metadata entry, so that the tensors can still be matched with the float
// model's. docs/formats.md has the layout.

#ifndef QCAST_IR_CHANNEL_SCALES_H_
#define QCAST_IR_CHANNEL_SCALES_H_

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"

namespace qcast {

struct ChannelScales {
  std::vector<std::string> tensors;
  // They repeat along a tensor's elements. Each is a StorableFactor.
  std::vector<float> factors;
};

// The nearest factor that the entry holds exactly.
float StorableFactor(float factor);

// How the entry names a tensor. `name` is unique in its subgraph.
std::string ScaledTensorName(int subgraph, const std::string& name);

// Adds to the entry.
void StoreChannelScales(const std::vector<ChannelScales>& scales, Model& model);

// A model's entry, read once.
class StoredChannelScales {
 public:
  explicit StoredChannelScales(const Model& model);

  // The product of all that it lists for the tensor. Empty if there is nothing.
  std::vector<float> Find(const std::string& tensor) const;

 private:
  std::multimap<uint64_t, std::string_view> records_;  // By a name's hash.
};

// Multiplies by the factors, again and again along the values.
void ScaleChannels(std::span<const float> values,
                   std::span<const float> factors, float* results);

std::vector<float> Reciprocals(std::vector<float> factors);

}  // namespace qcast

#endif  // QCAST_IR_CHANNEL_SCALES_H_
