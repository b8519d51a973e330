// The passes that carry out a plan.

#ifndef QCAST_REWRITE_CASTS_H_
#define QCAST_REWRITE_CASTS_H_

#include <map>
#include <vector>

#include "base/status.h"
#include "ir/constant_key.h"
#include "ir/graph.h"
#include "rewrite/plan.h"

namespace qcast {

// Puts a volatile qcast and dcast on every planned edge, and marks operators
// with their precision. The graph then simulates quantization in float.
void InsertCasts(Subgraph& graph, const SubgraphPlan& plan);

// dcast, operator, qcast becomes an integer operator, and a hybrid operator
// takes in the dcast of its weights.
void FuseCasts(Subgraph& graph);

// Quantizes each constant once, however many subgraphs share it.
class ConstantQuantizer {
 public:
  explicit ConstantQuantizer(int threads = 0) : threads_(threads) {}

  absl::StatusOr<Tensor> operator()(const Tensor& constant,
                                    const UniformType& type);

 private:
  int threads_;
  std::map<ConstantKey, std::vector<Tensor>> made_;
};

// The qcast of a constant becomes a constant. A bias goes back to float32, on
// its grid, if a dcast still needs it: LiteRT cannot dequantize 32 bits.
absl::Status FoldConstantCasts(Subgraph& graph, ConstantQuantizer& quantize);

// Spells out what LiteRT lacks for weights in blocks: their DEQUANTIZE, and the
// activation that its own FULLY_CONNECTED skips.
void LowerBlocks(Subgraph& graph);

// Gives the inputs and outputs that are quantized that storage; or float, if
// there is none.
void ConvertPorts(Subgraph& graph, const std::optional<StorageType>& storage);

// dcast, qcast becomes a requantize or nothing, and volatile pairs that nothing
// has absorbed vanish.
void SimplifyCasts(Subgraph& graph);

// Writes the int8 operators that IsSlowInInt8 as others that the delegate
// takes, where there is such a form.
void LowerDeclined(Subgraph& graph, const Target& target);

// Rewrites the fused operators that the target would refuse or get wrong. It
// does so for the target's companion too, where that costs the target nothing.
void FitToTarget(Model& model, const PlanOptions& options);

}  // namespace qcast

#endif  // QCAST_REWRITE_CASTS_H_
