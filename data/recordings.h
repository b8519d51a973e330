// Files that each hold many steps of a streaming model.

#ifndef QCAST_DATA_RECORDINGS_H_
#define QCAST_DATA_RECORDINGS_H_

#include <memory>

#include "data/sound.h"
#include "data/source.h"

namespace qcast {

// Cuts each sound into windows of the input's length, or takes the rows of each
// .npy file. `whole` reads the same files as one sample each, and is returned
// if none holds more.
std::unique_ptr<Source> AsRecordings(std::unique_ptr<Source> whole,
                                     const SoundLayout& sound);

}  // namespace qcast

#endif  // QCAST_DATA_RECORDINGS_H_
