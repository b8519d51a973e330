// Operators that make spectra, or take them apart. Like LiteRT's, they compute
// in double.

#include "ir/sound.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <unsupported/Eigen/FFT>

#include "kernels/reference/kernels.h"

namespace qcast::reference {
namespace {

using Complex = std::complex<double>;
using std::numbers::pi;

// It keeps its tables from one line to the next.
class Fourier {
 public:
  Fourier() { fft_.SetFlag(Eigen::FFT<double>::HalfSpectrum); }

  // Of a real line, only the first half and one. It lasts until the next call.
  template <typename T>
  const std::vector<Complex>& operator()(const std::vector<T>& line) {
    if (line.size() == 1) {  // Eigen fails on this.
      spectrum_ = {line[0]};
    } else {
      fft_.fwd(spectrum_, line);
    }
    return spectrum_;
  }

 private:
  Eigen::FFT<double> fft_;
  std::vector<Complex> spectrum_;
};

// Each matrix is cropped or padded with zeros to the lengths.
absl::Status Transform(const Node& node) {
  const Operand& input = node.input(0);
  const int axis = input.rank() - 2;
  const int64_t rows = input.shape[axis];
  const int64_t columns = input.shape.back();
  const int64_t height = node.output().shape[axis];
  const int64_t bins = node.output().shape.back();
  Fourier fourier;
  std::vector<double> line(node.input(1).Ints()[1]);
  std::vector bin_columns(bins, std::vector<Complex>(height));
  for (int64_t item = 0; item < NumElements(input.shape, 0, axis); ++item) {
    for (int64_t y = 0; y < std::min(rows, height); ++y) {
      std::copy_n(input.as<float>() + (item * rows + y) * columns,
                  std::min<int64_t>(columns, std::ssize(line)), line.begin());
      const std::vector<Complex>& spectrum = fourier(line);
      for (int64_t x = 0; x < bins; ++x) bin_columns[x][y] = spectrum[x];
    }
    auto* result =
        node.output().as<std::complex<float>>() + item * height * bins;
    for (int64_t x = 0; x < bins; ++x) {
      const std::vector<Complex>& spectrum = fourier(bin_columns[x]);
      for (int64_t y = 0; y < height; ++y) result[y * bins + x] = spectrum[y];
    }
  }
  return absl::OkStatus();
}

template <auto kPart>
absl::Status TakePart(const Node& node) {
  const auto* values = node.input(0).as<std::complex<float>>();
  std::transform(values, values + node.input(0).size(),
                 node.output().as<float>(), kPart);
  return absl::OkStatus();
}

absl::Status Spectrogram(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Frames frames, Frames::Of(node.attributes()));
  const int64_t channels = node.output().shape[0];
  std::vector<double> hann;
  for (int i = 0; i < frames.window; ++i) {
    hann.push_back(0.5 - 0.5 * std::cos(2 * pi * i / frames.window));
  }
  Fourier fourier;
  std::vector<double> line(frames.transform);
  float* result = node.output().as<float>();
  for (int64_t channel = 0; channel < channels; ++channel) {
    const float* wave = node.input(0).as<float>() + channel;
    for (int64_t frame = 0; frame < node.output().shape[1]; ++frame) {
      for (int i = 0; i < frames.window; ++i) {
        line[i] = hann[i] * wave[(frame * frames.stride + i) * channels];
      }
      for (const Complex& bin : fourier(line)) {
        *result++ =
            static_cast<float>(frames.squares ? std::norm(bin) : std::abs(bin));
      }
    }
  }
  return absl::OkStatus();
}

double Mel(double hertz) { return 1127 * std::log1p(hertz / 700); }

// The logarithms of sums of magnitudes, under triangles that are evenly spaced
// in mels.
std::vector<double> LogBands(const MelBands& bands, const float* powers) {
  constexpr double kLeastSum = 1e-12;
  const double origin = Mel(bands.lowest);
  const double spacing = (Mel(bands.highest) - origin) / (bands.count + 1);
  std::vector<double> sums(bands.count);
  const auto first = static_cast<int64_t>(bands.lowest / bands.bin_width + 1.5);
  const auto last = static_cast<int64_t>(bands.highest / bands.bin_width);
  for (int64_t bin = first; bin <= last; ++bin) {
    // Band k peaks at the place k + 1.
    const double place =
        (Mel(static_cast<double>(bin) * bands.bin_width) - origin) / spacing;
    const int rising = static_cast<int>(place);
    for (const int band : {rising - 1, rising}) {
      if (band < 0 || band >= bands.count) continue;
      sums[band] +=
          (1 - std::abs(place - (band + 1))) * std::sqrt(double{powers[bin]});
    }
  }
  for (double& sum : sums) sum = std::log(std::max(sum, kLeastSum));
  return sums;
}

absl::Status Cepstrum(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const MelBands bands, MelBands::Of(node));
  const Operand& spectra = node.input(0);
  float* result = node.output().as<float>();
  for (int64_t at = 0; at < spectra.size(); at += spectra.shape[2]) {
    const std::vector<double> logs = LogBands(bands, spectra.as<float>() + at);
    for (int k = 0; k < bands.coefficients; ++k) {
      double sum = 0;
      for (int band = 0; band < bands.count; ++band) {
        sum += logs[band] * std::cos(pi * k * (band + 0.5) / bands.count);
      }
      *result++ = static_cast<float>(sum * std::sqrt(2.0 / bands.count));
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<Entry> SoundKernels() {
  using enum OpCode;
  return {{RFFT2D, Transform},
          {COMPLEX_ABS, TakePart<[](auto z) { return std::abs(z); }>},
          {REAL, TakePart<[](auto z) { return z.real(); }>},
          {IMAG, TakePart<[](auto z) { return z.imag(); }>},
          {AUDIO_SPECTROGRAM, Spectrogram},
          {MFCC, Cepstrum}};
}

}  // namespace qcast::reference
