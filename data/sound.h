#ifndef QCAST_DATA_SOUND_H_
#define QCAST_DATA_SOUND_H_

#include <cstdint>
#include <string>

#include "base/status.h"
#include "ir/tensor.h"

namespace qcast {

// How an input holds a waveform.
struct SoundLayout {
  // From a shape such as [N], [1, N], [1, N, 2] or [1, 2, N].
  static absl::StatusOr<SoundLayout> Of(const Shape& shape);

  Shape shape;
  int time_axis = 0;
  int frames = 0;       // Negative to keep the sound's own.
  int64_t windows = 1;  // Of that many frames, one after another.
  int channels = 1;
  bool channels_first = false;
  bool is_pcm16 = false;  // Whole numbers, in place of -1 to 1.
  int rate = 0;
  bool resamples = false;  // Else a sound at another rate is refused.
};

struct SoundInfo {
  int64_t frames;
  int rate;
};

absl::StatusOr<SoundInfo> DescribeSound(const std::string& path);

// Decodes a sound to float32, cut or padded with silence at its end. One
// channel is the mean of all.
absl::StatusOr<Tensor> LoadSound(const std::string& path,
                                 const SoundLayout& layout);

}  // namespace qcast

#endif  // QCAST_DATA_SOUND_H_
