// The passes that keep a model's float results. They are under passes/, and
// change nothing where they are not sure that they apply.

#ifndef QCAST_REWRITE_PASSES_H_
#define QCAST_REWRITE_PASSES_H_

#include <vector>

#include "base/status.h"
#include "ir/graph.h"
#include "targets/target.h"

namespace qcast {

// Groups of passes, in the order in which they run. The model has passed
// CheckStructure.

// Gives a model that was read from StableHLO the operators that a converter
// would have written. With `has_halves`, its constants may be rounded to 16
// bits.
void RaisePatterns(Model& model, bool has_halves);

// Lets qcast's kernels compute what LiteRT computes for the model as it is.
absl::Status MakeRunnable(Model& model);

// Makes, of a runnable model, one plain float32 graph of all that is not an
// integer operator.
absl::Status Normalize(Model& model);

struct OptimizeOptions {
  // The form that the operators are to get, and whether the target allows it.
  Form form() const { return for_int16 ? Form::kInt16 : Form::kInt8; }
  bool Allows(OpCode code) const { return target.Allows(code, form()); }

  bool for_int16 = false;
  // A float kernel is no reason to keep an operator.
  bool integer_only = false;
  Target target = DefaultTarget();
};

// Makes quantization cheaper or more exact.
void Optimize(Model& model, const OptimizeOptions& options = {});

// Gives an entry's inputs these shapes (an empty one stays as it is), and makes
// all that depends on them static.
absl::Status FixShapes(Model& model, int subgraph,
                       const std::vector<Shape>& input_shapes);

// TensorFlow's converter writes list[i] = item, as a Keras RNN does at each
// step, by joining two slices whose sizes change. That becomes
// DYNAMIC_UPDATE_SLICE.
void UpdateListsInPlace(Subgraph& graph);

// After fusing: a loop hands on the codes that it only reads, and does not copy
// them at each step.
void RemoveLoopCopies(Model& model);

// Normalizing.

void LowerStablehlo(Subgraph& graph);
// Elementwise operators that together compute an activation become its builtin.
void RaiseActivations(Subgraph& graph, float tolerance);
// The Flex delegate's list, which a loop fills, becomes a tensor.
void LowerTensorLists(Model& model);
// FAKE_QUANT becomes a pinned qcast and dcast.
void PinFakeQuant(Subgraph& graph);

// Optimizing.

// Constants that a WHILE carries or an IF is given move into the subgraphs that
// use them, where they are seen to be weights.
void SinkConstants(Model& model);
// A composite that is called GELU, and computes it, becomes the builtin.
void ReplaceGeluComposites(Model& model);
void FoldConstants(Subgraph& graph);
// The dead code goes too.
void RemoveIdentities(Subgraph& graph);
void RemoveDeadCode(Subgraph& graph);
// A convolution between SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND becomes a
// dilated one.
void FoldSpaceToBatch(Subgraph& graph);
// TRANSPOSE of the last two axes becomes BATCH_MATMUL's flag.
void FoldTransposes(Subgraph& graph);
// BATCH_MATMUL with a constant becomes FULLY_CONNECTED, which has a scale for
// each channel.
void MatmulToFullyConnected(Subgraph& graph);
// MUL, ADD or SUB of a constant for each channel goes into the layer before it.
void FoldBatchNorm(Subgraph& graph);
// RELU, RELU6 and the same clamps by MINIMUM and MAXIMUM go into their
// producer.
void FuseActivations(Subgraph& graph);
// PAD goes into a convolution where it is exactly SAME padding.
void FoldPads(Subgraph& graph);
// An average over the whole image becomes MEAN, whose output has its own scale.
void PoolToMean(Subgraph& graph);
// SQUARED_DIFFERENCE becomes SUB and MUL where its integer kernel does not fit.
void SplitSquaredDifference(Subgraph& graph, const OptimizeOptions& options);
// Where it cannot stay float, the softplus log(1 + exp(x)) becomes
// relu(x) - log(sigmoid(|x|)), none of whose parts outgrows x.
void BoundSoftplus(Subgraph& graph, const OptimizeOptions& options);
// An operator that the target lacks becomes equal ones that it has, and DIV by
// a constant becomes MUL on any target.
void LowerForTarget(Subgraph& graph, const OptimizeOptions& options);
// The same for operators on booleans and integers without a scale.
void LowerPlainOperators(Subgraph& graph, const Target& target);
// The same for GATHER_ND, GATHER, SQUEEZE and EXPAND_DIMS, of any type.
void LowerIndexing(Subgraph& graph, const OptimizeOptions& options);
// For a target without variable tensors, an LSTM over a sequence becomes the
// operators of each step. Its state then starts at zero in every call.
void UnrollLstms(Subgraph& graph, const Target& target);
// Gives a bias one axis, and adds a zero one where kernels need it. Adds the
// tensors that carry an LSTM's inner ranges.
void CompleteOperands(Subgraph& graph);

}  // namespace qcast

#endif  // QCAST_REWRITE_PASSES_H_
