// MediaPipe's .task bundle: a zip of models, other files and further bundles.

#ifndef QCAST_FORMATS_BUNDLE_TASK_H_
#define QCAST_FORMATS_BUNDLE_TASK_H_

#include "formats/bundle/container.h"

namespace qcast {

// A .tflite file with an appended zip is none.
bool IsTask(const Buffer& file);

// The files of a nested bundle are sections in its place.
absl::StatusOr<Container> ParseTask(const Buffer& file);

}  // namespace qcast

#endif  // QCAST_FORMATS_BUNDLE_TASK_H_
