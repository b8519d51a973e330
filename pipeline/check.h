// Comparing a model with the one that it was made from. Not part of the public
// interface.

#ifndef QCAST_PIPELINE_CHECK_H_
#define QCAST_PIPELINE_CHECK_H_

#include <string>
#include <vector>

#include "pipeline/pipeline.h"

namespace qcast {

// The outputs. Where an operator cannot run, such as a detector's last, the
// last float tensors that can be computed stand in for them.
std::vector<TensorId> LastResults(const Model& model, int subgraph);

void DropUnrunnable(Model& model, int subgraph);

struct ModelPair {
  const Model& reference;  // Runnable.
  const Model& quantized;
};

// Compares the outputs or their stand-ins, on samples that are all for
// `subgraph`.
absl::StatusOr<Comparison> CompareOnSamples(const ModelPair& models,
                                            int subgraph, SampleStream& samples,
                                            const RunOptions& run,
                                            ComparisonOptions options = {});

// The same on all the data of the first signature that has any.
absl::StatusOr<Comparison> CompareOnData(const ModelPair& models,
                                         const CompareOptions& options,
                                         ComparisonOptions settings = {});

// Puts a comparison, and what it warns of, into the summary. One that qcast has
// no kernels for is only a warning.
absl::Status AddCheck(absl::StatusOr<Comparison> check, Summary& summary);

}  // namespace qcast

#endif  // QCAST_PIPELINE_CHECK_H_
