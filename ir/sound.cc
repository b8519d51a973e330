#include "ir/sound.h"

#include <algorithm>
#include <bit>

#include "ir/settings.h"

namespace qcast {

absl::StatusOr<Frames> Frames::Of(const Attributes& attributes) {
  Frames frames = {.squares = Setting(attributes, "magnitude_squared") != 0};
  QCAST_ASSIGN_OR_RETURN(frames.window,
                         CountSetting(attributes, "window_size", 2));
  QCAST_ASSIGN_OR_RETURN(frames.stride, CountSetting(attributes, "stride"));
  frames.transform = static_cast<int>(std::bit_ceil<unsigned>(frames.window));
  return frames;
}

absl::StatusOr<MelBands> MelBands::Of(const Node& node) {
  const Attributes& attributes = node.attributes();
  const Shape& spectra = node.input(0).shape;
  const std::vector<int64_t> rate = node.input(1).Ints();
  QCAST_REQUIRE(
      spectra.size() == 3 && spectra[2] > 1 && rate.size() == 1 && rate[0] > 0,
      "it needs a spectrogram and a sample rate");
  MelBands bands = {.bin_width =
                        0.5 * static_cast<double>(rate[0]) / (spectra[2] - 1)};
  QCAST_ASSIGN_OR_RETURN(bands.count,
                         CountSetting(attributes, "filterbank_channel_count"));
  QCAST_ASSIGN_OR_RETURN(bands.coefficients,
                         CountSetting(attributes, "dct_coefficient_count"));
  // LiteRT drops the limits' fractions.
  QCAST_ASSIGN_OR_RETURN(bands.lowest,
                         CountSetting(attributes, "lower_frequency_limit", 0));
  QCAST_ASSIGN_OR_RETURN(bands.highest,
                         CountSetting(attributes, "upper_frequency_limit"));
  QCAST_REQUIRE(bands.coefficients <= bands.count,
                "it has more coefficients than bands");
  QCAST_REQUIRE(bands.lowest < bands.highest &&
                    bands.highest / bands.bin_width < spectra[2],
                "its spectrogram does not have the frequencies from ",
                bands.lowest, " to ", bands.highest, " Hz");
  return bands;
}

namespace shape_rules {

Result Fourier(const Node& node) {
  QCAST_RETURN_IF_ERROR(CheckInput(node, 0, ElementType::FLOAT32));
  QCAST_RETURN_IF_ERROR(CheckOutputs(node, {ElementType::COMPLEX64}));
  Sizes sizes = SizesOf(node.input(0).shape);
  const Sizes lengths = node.input(1).Ints();
  QCAST_REQUIRE(
      sizes.size() >= 2 && lengths.size() == 2 &&
          std::ranges::all_of(lengths, std::has_single_bit<uint64_t>) &&
          std::ranges::max(lengths) < kMaxElements / 2,
      "it needs a matrix, and two lengths that are powers of two");
  sizes[sizes.size() - 2] = lengths[0];
  sizes.back() = lengths[1] / 2 + 1;
  return One(sizes);
}

Result ComplexPart(const Node& node) {
  QCAST_RETURN_IF_ERROR(CheckInput(node, 0, ElementType::COMPLEX64));
  QCAST_RETURN_IF_ERROR(CheckOutputs(node, {ElementType::FLOAT32}));
  return SameAsInput(node);
}

Result Spectrogram(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Frames frames, Frames::Of(node.attributes()));
  const Shape& wave = node.input(0).shape;
  QCAST_REQUIRE(wave.size() == 2, "its input is not [samples, channels]");
  const int spare = wave[0] - frames.window;
  return One({wave[1], spare < 0 ? 0 : 1 + spare / frames.stride,
              frames.transform / 2 + 1});
}

Result Cepstrum(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const MelBands bands, MelBands::Of(node));
  const Shape& spectra = node.input(0).shape;
  return One({spectra[0], spectra[1], bands.coefficients});
}

}  // namespace shape_rules
}  // namespace qcast
