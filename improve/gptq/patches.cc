#include "improve/gptq/patches.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "ir/geometry.h"

namespace qcast {
namespace {

// One place in each of `count` equal stretches. Steps of the golden ratio never
// fall in with an image's rows.
std::vector<int64_t> SpreadPositions(int64_t total, int64_t count,
                                     int64_t seed) {
  count = std::min(count, total);
  std::vector<int64_t> positions(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t start = i * total / count;
    const int64_t size = (i + 1) * total / count - start;
    const double share =
        std::fmod(static_cast<double>(i) * std::numbers::phi +
                      static_cast<double>(seed) * std::numbers::sqrt2,
                  1);
    positions[i] =
        start + static_cast<int64_t>(share * static_cast<double>(size));
  }
  return positions;
}

// The input position that a TRANSPOSE_CONV's tap brings to an output, or -1.
int TransposedSource(const WindowAxis& axis, int position, int tap) {
  const int spread = position + axis.pad_before - tap;
  return spread % axis.stride == 0 ? spread / axis.stride : -1;
}

void GatherWindow(const Window& window, bool is_transposed,
                  const Operand& image, int64_t position, float* patch) {
  const auto& [rows, columns] = window;
  const int64_t channels = image.shape[3];
  const int64_t taps = int64_t{rows.filter} * columns.filter;
  const auto x = static_cast<int>(position % columns.output);
  const auto y = static_cast<int>(position / columns.output % rows.output);
  const int64_t item = position / columns.output / rows.output;
  for (int tap = 0; tap < taps; ++tap) {
    const auto source = [&](const WindowAxis& axis, int at, int own) {
      return is_transposed ? TransposedSource(axis, at, own)
                           : axis.Source(at, own);
    };
    const int row = source(rows, y, tap / columns.filter);
    const int column = source(columns, x, tap % columns.filter);
    if (!rows.Contains(row) || !columns.Contains(column)) continue;
    const float* pixel =
        image.as<float>() +
        ((item * rows.input + row) * columns.input + column) * channels;
    if (taps == 1) std::copy_n(pixel, channels, patch);
    for (int64_t c = 0; taps > 1 && c < channels; ++c)
      patch[c * taps + tap] = pixel[c];
  }
}

}  // namespace

Patches Patches::Join(const std::vector<Patches>& parts) {
  Patches all;
  const auto join = [&](auto list) {
    size_t size = 0;
    for (const Patches& part : parts) size += (part.*list).size();
    (all.*list).reserve(size);
    for (const Patches& part : parts) {
      (all.*list).insert((all.*list).end(), (part.*list).begin(),
                         (part.*list).end());
    }
  };
  join(&Patches::positions);
  join(&Patches::inputs);
  join(&Patches::is_active);
  return all;
}

std::vector<int64_t> PatchPositions(const LinearLayer& layer, int64_t total,
                                    int64_t seed, int64_t samples) {
  const int64_t needed = std::clamp<int64_t>(
      16 * layer.columns(), layer.is_depthwise ? 1024 : 2048, 6144);
  return SpreadPositions(total, (needed + samples - 1) / samples, seed);
}

absl::StatusOr<Patches> GatherInputs(const Operator& op,
                                     const LinearLayer& layer,
                                     const Shape& filter, const Operand& input,
                                     int64_t seed, int64_t samples,
                                     const Shape& result) {
  const int64_t width = layer.groups * layer.columns();
  Patches patches;
  if (filter.size() == 2) {
    patches.positions =
        PatchPositions(layer, input.size() / width, seed, samples);
    for (const int64_t row : patches.positions) {
      const auto values = input.floats().subspan(row * width, width);
      patches.inputs.insert(patches.inputs.end(), values.begin(), values.end());
    }
    return patches;
  }
  const bool is_transposed = op.code == OpCode::TRANSPOSE_CONV;
  QCAST_ASSIGN_OR_RETURN(
      Window window,
      MakeWindow(op.attributes, is_transposed ? result : input.shape, filter[1],
                 filter[2]));
  if (is_transposed) {
    window.rows.output = std::exchange(window.rows.input, input.shape[1]);
    window.columns.output = std::exchange(window.columns.input, input.shape[2]);
  }
  QCAST_REQUIRE(input.shape[3] * layer.taps == width, "its input has ",
                input.shape[3], " channels, which its weights do not fit");
  patches.positions = PatchPositions(
      layer,
      int64_t{input.shape[0]} * window.rows.output * window.columns.output,
      seed, samples);
  patches.inputs.resize(patches.positions.size() * width);
  for (size_t row = 0; row < patches.positions.size(); ++row) {
    GatherWindow(window, is_transposed, input, patches.positions[row],
                 &patches.inputs[row * width]);
  }
  return patches;
}

void GatherActivity(const Operator& op, const LinearLayer& layer,
                    const Operand& output, Patches& patches) {
  const Range clamp = FusedClamp(op.attributes).value_or(Range::All());
  const int64_t outputs = layer.outputs;
  const float low = clamp.min;
  const float high = clamp.max;
  patches.is_active.resize(patches.positions.size() * outputs);
  float* flags = patches.is_active.data();
  for (const int64_t position : patches.positions) {
    const float* values =
        output.floats().subspan(position * outputs, outputs).data();
#pragma omp simd
    for (int64_t o = 0; o < outputs; ++o) {
      const float is_below = values[o] < high ? 1 : 0;
      flags[o] = values[o] > low ? is_below : 0;
    }
    flags += outputs;
  }
}

}  // namespace qcast
