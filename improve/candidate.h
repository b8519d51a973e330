#ifndef QCAST_IMPROVE_CANDIDATE_H_
#define QCAST_IMPROVE_CANDIDATE_H_

#include <map>
#include <set>
#include <vector>

#include "calibrate/statistics.h"
#include "ir/channel_scales.h"
#include "rewrite/plan.h"
#include "rewrite/ranges.h"

namespace qcast {

// Of the peak that the calibration had in a tensor that has since changed.
constexpr int64_t kUnknownSample = -1;

// Float constants for a layer. The weights lie on their grid.
struct RoundedLayer {
  std::map<int, Tensor> constants;  // By the operator's input.
  int bits = 8;
};

// A float model with all that decides its quantized form. The steps that seek
// accuracy change copies of it, and keep the best.
struct Candidate {
  // Out of line, because they would cost each user seconds to compile.
  Candidate();
  Candidate(const Candidate& other);
  Candidate(Candidate&& other) noexcept;
  Candidate& operator=(const Candidate& other);
  Candidate& operator=(Candidate&& other) noexcept;
  ~Candidate();

  // From the calibration, in static mode.
  void ChooseRanges(int subgraph);
  // The values of an output that count: those within its pin, if it has one.
  Range Wanted(int subgraph, TensorId output) const;
  void NoteUsed(const std::vector<Sample>& samples);

  Model model;
  Calibration calibration;
  RangeOptions range_options;
  std::vector<GraphRanges> ranges;  // By subgraph.
  PlanOptions options;
  std::vector<ChannelScales> scales;
  std::map<Place, RoundedLayer> rounded;  // By the layer's result.
  // By the layer's result: what its bias gains to undo its mean error on
  // `shift_samples`. Any change of precision outdates these.
  std::map<Place, std::vector<float>> shifts;
  std::map<int, std::vector<Sample>> shift_samples;  // By subgraph.
  // By column of a table that is also a layer: how much its lookups count.
  std::map<ConstantKey, std::vector<float>> lookup_energies;
  // The indices of the samples that have fitted or chosen anything but a range.
  std::set<int64_t> used;
};

// The candidate's model with its rounded constants, and the plan for it.
struct Planned {
  Model model;
  Plan plan;
  int threads = 0;
  // For which to lower declined operators. A recipe asks for them as they are.
  std::optional<Target> target;
};

// Where --max-ram demands it, operators get less precision than it asks for.
absl::StatusOr<Planned> PlanCandidate(const Candidate& candidate);

// A candidate's overrides by names that last, and back.
std::map<TensorKey, PrecisionOverride> SaveOverrides(
    const Candidate& candidate);
absl::Status RestoreOverrides(
    const std::map<TensorKey, PrecisionOverride>& raises, Candidate& candidate);

// How far to go with the casts.
enum class CastForm { kInserted, kFolded, kFused };

absl::StatusOr<Model> CarryOut(Planned planned,
                               CastForm form = CastForm::kFused);

// The model that the job would write.
absl::StatusOr<Model> FinishCandidate(const Candidate& candidate,
                                      const Model& source);

// Its size as a file.
absl::StatusOr<int64_t> CandidateSize(Candidate candidate, const Model& source);

}  // namespace qcast

#endif  // QCAST_IMPROVE_CANDIDATE_H_
