// The ranges file: a Calibration as JSON that people can read and edit, and its
// reservoir as an .npz beside it. docs/formats.md describes both.

#ifndef QCAST_CALIBRATE_RANGES_FILE_H_
#define QCAST_CALIBRATE_RANGES_FILE_H_

#include <string>
#include <vector>

#include "base/os/file.h"
#include "calibrate/statistics.h"

namespace qcast {

// What ties a ranges file to the bytes of its model.
std::string ModelHash(const Buffer& model_file);

// ranges.json has its reservoir in ranges.reservoir.npz.
std::string ReservoirPath(const std::string& ranges_path);

// The ranges file, then its reservoir if that has samples.
absl::StatusOr<std::vector<OutputFile>> EncodeRanges(
    const Calibration& calibration, const std::string& path);

// Fails if the file is of another model. A missing reservoir is no error.
absl::StatusOr<Calibration> LoadRanges(const std::string& path,
                                       const std::string& model_hash,
                                       const Contents& contents = {});

// Fails if the samples that a file gave do not fit the model.
absl::Status CheckRangesFit(const Calibration& calibration, const Model& model);

}  // namespace qcast

#endif  // QCAST_CALIBRATE_RANGES_FILE_H_
