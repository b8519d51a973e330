// The operators that make spectra, with their settings and shape rules.

#ifndef QCAST_IR_SOUND_H_
#define QCAST_IR_SOUND_H_

#include "ir/shape_rules.h"

namespace qcast {

// Of AudioSpectrogram.
struct Frames {
  static absl::StatusOr<Frames> Of(const Attributes& attributes);

  int window = 0;
  int stride = 0;
  int transform = 0;  // The window's length, padded to a power of two.
  bool squares = false;
};

// Of Mfcc. Frequencies are in hertz.
struct MelBands {
  static absl::StatusOr<MelBands> Of(const Node& node);

  int count = 0;
  int coefficients = 0;
  double lowest = 0;
  double highest = 0;
  double bin_width = 0;
};

namespace shape_rules {

Result Fourier(const Node& node);
Result ComplexPart(const Node& node);
Result Spectrogram(const Node& node);
Result Cepstrum(const Node& node);

}  // namespace shape_rules
}  // namespace qcast

#endif  // QCAST_IR_SOUND_H_
