// The sums over a layer's inputs from which its output's error follows for any
// change of its weights.

#ifndef QCAST_IMPROVE_GPTQ_MOMENTS_H_
#define QCAST_IMPROVE_GPTQ_MOMENTS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "calibrate/statistics.h"
#include "improve/gptq/patches.h"
#include "kernels/program.h"

namespace qcast {

struct LayerMoments {
  // Columns of one group whose products are kept. A wide layer has several
  // blocks, which bounds memory and time.
  struct Block {
    int64_t group = 0;
    int64_t first = 0;  // Through all groups.
    int64_t size = 0;
    std::vector<float> products;
    // The columns' products with the errors that earlier layers' rounding has
    // left in them, and in what the result is added to. Each may be empty.
    std::vector<float> drift;
    std::vector<float> residual_drift;
  };

  // Other samples may not clip where these did.
  static constexpr float kClippedRowWeight = 0.03F;

  explicit LayerMoments(const LinearLayer& layer, int64_t largest_block = 1024);

  // The products are symmetric, so Add sums only half, and Finish mirrors that.
  void Add(Patches patches);
  void Finish();

  // Takes in the rows of another layer that has the same weights.
  void Merge(const LayerMoments& other);

  // A group with one output can leave out its clipped rows altogether.
  bool weighs_rows() const { return layer.group_outputs() == 1; }

  LinearLayer layer;
  std::vector<Block> blocks;
  std::vector<float> sums;  // By column, through all groups.
  std::vector<float> rows;  // By group. A row may count for less than one.

  // Over the rows at which an output is active: by output, then by column. They
  // are empty while no output has been clipped.
  std::vector<float> active_sums;
  std::vector<float> active_rows;
};

// By the result of each layer, and by the matrices of recurrent operators.
using GraphMoments = std::map<TensorId, LayerMoments>;

// Those of no samples.
GraphMoments EmptyMoments(const Program& program, int subgraph);

// It is called for each sample, in order.
using PeaksTaker = std::function<void(const SamplePeaks&)>;

struct MomentOptions {
  PeaksTaker take_peaks;  // The same pass finds them.
  // A subgraph that the samples' own calls, to measure in its place.
  std::optional<int> callee;
  bool keeps_state = false;  // From one sample to the next.
};

absl::StatusOr<GraphMoments> MeasureMoments(const Program& program,
                                            const std::vector<Sample>& samples,
                                            int threads,
                                            const MomentOptions& options = {});

}  // namespace qcast

#endif  // QCAST_IMPROVE_GPTQ_MOMENTS_H_
