// What a layer reads at some of its output positions.

#ifndef QCAST_IMPROVE_GPTQ_PATCHES_H_
#define QCAST_IMPROVE_GPTQ_PATCHES_H_

#include <cstdint>
#include <vector>

#include "improve/linear_layer.h"
#include "ir/node.h"

namespace qcast {

// Each list has a row for each position.
struct Patches {
  static Patches Join(const std::vector<Patches>& parts);

  std::vector<int64_t> positions;
  std::vector<float> inputs;  // The layer's columns, through all groups.
  // By output: 1 unless the activation clips it, which also clips its error.
  std::vector<float> is_active;
};

// Which of an output's `total` positions to look at. They are spread evenly,
// and differ from seed to seed. One of `samples` samples gives its share of the
// rows that the layer needs.
std::vector<int64_t> PatchPositions(const LinearLayer& layer, int64_t total,
                                    int64_t seed, int64_t samples);

// At the PatchPositions. `result` is needed only for a TRANSPOSE_CONV.
absl::StatusOr<Patches> GatherInputs(const Operator& op,
                                     const LinearLayer& layer,
                                     const Shape& filter, const Operand& input,
                                     int64_t seed, int64_t samples,
                                     const Shape& result = {});

void GatherActivity(const Operator& op, const LinearLayer& layer,
                    const Operand& output, Patches& patches);

}  // namespace qcast

#endif  // QCAST_IMPROVE_GPTQ_PATCHES_H_
