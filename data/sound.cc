#include "data/sound.h"

#include <sndfile.h>
#include <soxr.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <mutex>
#include <numeric>
#include <vector>

#include "data/stored_bytes.h"

namespace qcast {
namespace {

// More would be a spectrogram's bands.
constexpr int kMaxChannels = 8;
constexpr int64_t kMaxFrames = int64_t{1} << 28;
constexpr const char* kTooLong =
    "it would have over 2^28 frames. Cut it into shorter clips.";
constexpr float kPcm16Scale = 32768;

struct SoundFile {
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file{nullptr, sf_close};
  SF_INFO info{};
};

// libsndfile would read what is left of a truncated file, and say nothing.
bool IsTruncated(SNDFILE* file, uint64_t file_size) {
  // Programs that write to a pipe put a size above this in the header.
  constexpr unsigned kUnknownSize = 0x7FFF0000;
  SF_CHUNK_INFO chunk = {.id = "data", .id_size = 4};
  const SF_CHUNK_ITERATOR* found = sf_get_chunk_iterator(file, &chunk);
  return found != nullptr && sf_get_chunk_size(found, &chunk) == 0 &&
         chunk.datalen > file_size && chunk.datalen < kUnknownSize;
}

absl::StatusOr<SoundFile> OpenSound(const std::string& path) {
  QCAST_ASSIGN_OR_RETURN(const StoredBytes bytes, OpenBytes(path));
  // Why a file did not open is kept in a global.
  static std::mutex opening;
  const std::scoped_lock lock(opening);
  SoundFile sound;
  sound.file.reset(sf_open(path.c_str(), SFM_READ, &sound.info));
  QCAST_REQUIRE(sound.file != nullptr, "cannot decode the sound (",
                sf_strerror(nullptr), "). Replace or remove it.");
  if (IsTruncated(sound.file.get(), bytes.size)) return Damaged();
  QCAST_REQUIRE(sound.info.frames > 0,
                "the sound is empty. Replace or remove it.");
  return sound;
}

// The first `count` frames at `rate`, or as many as there are.
absl::StatusOr<std::vector<float>> ReadFrames(const SoundFile& sound,
                                              int64_t count, int rate) {
  const SF_INFO& info = sound.info;
  const double ratio = static_cast<double>(info.samplerate) / rate;
  // The filter looks ahead by far less than a second.
  const double wanted = static_cast<double>(count) * ratio +
                        (rate == info.samplerate ? 0 : info.samplerate);
  const auto expected =
      static_cast<int64_t>(std::min(wanted, static_cast<double>(info.frames)));
  QCAST_REQUIRE(expected <= kMaxFrames, kTooLong);
  std::vector<float> stored(expected * info.channels);
  const int64_t read =
      sf_readf_float(sound.file.get(), stored.data(), expected);
  // The length of an MP3 may be only an estimate.
  const bool is_mp3 = (info.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_MPEG;
  if (read == 0 || (read != expected && !is_mp3)) return Damaged();
  stored.resize(read * info.channels);
  if (rate == info.samplerate) return stored;
  std::vector<float> resampled(count * info.channels);
  const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
  size_t done = 0;
  const soxr_error_t error = soxr_oneshot(
      info.samplerate, rate, info.channels, stored.data(), read, nullptr,
      resampled.data(), count, &done, nullptr, &quality, nullptr);
  QCAST_REQUIRE(error == nullptr, "cannot resample the sound (", error, ").");
  resampled.resize(done * info.channels);
  return resampled;
}

}  // namespace

absl::StatusOr<SoundLayout> SoundLayout::Of(const Shape& shape) {
  SoundLayout layout = {.shape = shape};
  if (shape.size() > 1 && shape[0] < 0 &&
      std::ranges::any_of(
          shape.begin() + 1, shape.end(),
          [](int size) { return size < 0 || size > kMaxChannels; })) {
    layout.shape[0] = 1;  // A dynamic batch.
  }
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (layout.shape[axis] != 1) axes.push_back(axis);
  }
  // Time is the longest axis, and a dynamic one counts as that.
  std::ranges::stable_sort(axes, std::greater(), [&](int axis) {
    return static_cast<unsigned>(shape[axis]);
  });
  if (axes.size() == 2) layout.channels = shape[axes[1]];
  QCAST_REQUIRE(!axes.empty() && axes.size() <= 2 && layout.channels > 0 &&
                    layout.channels <= kMaxChannels,
                "an input of shape ", ToString(shape),
                " does not take a waveform. Compute its features, and give "
                "them as .npy or .npz.");
  layout.time_axis = axes[0];
  layout.frames = shape[axes[0]];
  layout.channels_first = axes.back() < axes[0];
  return layout;
}

absl::StatusOr<SoundInfo> DescribeSound(const std::string& path) {
  QCAST_ASSIGN_OR_RETURN(const SoundFile sound, OpenSound(path));
  return SoundInfo{sound.info.frames, sound.info.samplerate};
}

absl::StatusOr<Tensor> LoadSound(const std::string& path,
                                 const SoundLayout& layout) {
  QCAST_ASSIGN_OR_RETURN(const SoundFile sound, OpenSound(path));
  const SF_INFO& info = sound.info;
  QCAST_REQUIRE(layout.resamples || info.samplerate == layout.rate,
                "its rate is ", info.samplerate, " Hz, and the first file's ",
                layout.rate, ". Give the model's rate with --sample-rate.");
  QCAST_REQUIRE(layout.channels == info.channels || layout.channels == 1 ||
                    info.channels == 1,
                "it has ", info.channels, " channels, and the input takes ",
                layout.channels, ". Save it with that many.");
  const double length =
      layout.frames >= 0 ? static_cast<double>(layout.frames * layout.windows)
                         : std::ceil(static_cast<double>(info.frames) *
                                     layout.rate / info.samplerate);
  QCAST_REQUIRE(length <= kMaxFrames, kTooLong);
  const auto frames = static_cast<int64_t>(length);
  QCAST_ASSIGN_OR_RETURN(const std::vector<float> stored,
                         ReadFrames(sound, frames, layout.rate));
  const int64_t count = std::ssize(stored) / info.channels;
  std::vector<float> values(frames * layout.channels);
  for (int64_t i = 0; i < count; ++i) {
    const float* frame = &stored[i * info.channels];
    for (int c = 0; c < layout.channels; ++c) {
      float value = layout.channels == info.channels
                        ? frame[c]
                        : std::accumulate(frame, frame + info.channels, 0.0F) /
                              static_cast<float>(info.channels);
      if (layout.is_pcm16) {
        value = std::clamp(std::nearbyint(value * kPcm16Scale), -kPcm16Scale,
                           kPcm16Scale - 1);
      }
      values[layout.channels_first ? c * frames + i : i * layout.channels + c] =
          value;
    }
  }
  Shape shape = layout.shape;
  shape[layout.time_axis] = static_cast<int>(frames);
  return MakeConstant("", ElementType::FLOAT32, shape, std::move(values));
}

}  // namespace qcast
