// From a candidate to the file.

#ifndef QCAST_PIPELINE_FINISH_H_
#define QCAST_PIPELINE_FINISH_H_

#include "improve/candidate.h"
#include "pipeline/steps.h"

namespace qcast {

// The parts of QuantizeOptions that say what to write.
struct ExportStep {
  // The other forms stand for the integer model, and do not run as it does.
  bool is_final() const {
    return emit == Emit::kTflite || emit == Emit::kC ||
           emit == Emit::kStablehlo;
  }
  // Fails if that size is beyond --max-size.
  absl::Status CheckSize(int64_t size) const;

  Emit emit = Emit::kTflite;
  Stage stage = Stage::kFused;
  // If set, even ports that came quantized get this type; nothing for float.
  std::optional<std::optional<StorageType>> io;
  std::optional<int64_t> max_bytes;
  bool elides_weights = false;
};

struct Finished {
  Model model;
  Quantized result;  // Its summary has no check yet.
};

// Takes the candidate as far as the step's stage, and verifies it. `summary` is
// that of the job so far.
absl::StatusOr<Finished> Finish(const LoadedModel& source,
                                const ExportStep& step,
                                const Candidate& candidate, Summary summary);

}  // namespace qcast

#endif  // QCAST_PIPELINE_FINISH_H_
