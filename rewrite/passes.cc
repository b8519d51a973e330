#include "rewrite/passes.h"

namespace qcast {

void Optimize(Model& model, const OptimizeOptions& options) {
  ReplaceGeluComposites(model);
  for (Subgraph& graph : model.subgraphs) FoldConstants(graph);
  SinkConstants(model);
  for (Subgraph& graph : model.subgraphs) {
    FoldConstants(graph);
    RemoveIdentities(graph);
    UnrollLstms(graph, options.target);
    FoldSpaceToBatch(graph);
    FoldTransposes(graph);
    if (options.Allows(OpCode::FULLY_CONNECTED)) MatmulToFullyConnected(graph);
    FoldBatchNorm(graph);
    FuseActivations(graph);
    FoldPads(graph);
    if (options.Allows(OpCode::MEAN)) PoolToMean(graph);
    SplitSquaredDifference(graph, options);
    BoundSoftplus(graph, options);
    LowerForTarget(graph, options);
    LowerIndexing(graph, options);
    LowerPlainOperators(graph, options.target);
    CompleteOperands(graph);
    RemoveDeadCode(graph);
  }
}

}  // namespace qcast
