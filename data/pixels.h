// Decoding pictures.

#ifndef QCAST_DATA_PIXELS_H_
#define QCAST_DATA_PIXELS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "base/buffer.h"
#include "base/status.h"

namespace qcast {

struct Pixels {
  static constexpr int kRgba = 4;
  static constexpr uint64_t kMaxCount = uint64_t{1} << 28;
  static constexpr const char* kTooLarge = "it has over 2^28 pixels";

  // Makes it transparent black. False beyond the limit.
  bool Allocate(uint64_t new_width, uint64_t new_height);

  size_t pixel_size() const { return is_deep ? 2 * kRgba : kRgba; }
  size_t offset(int x, int y) const {
    return (static_cast<size_t>(y) * width + x) * pixel_size();
  }
  uint8_t* at(int x, int y) { return &rgba[offset(x, y)]; }
  int value(int x, int y, int channel) const {
    if (!is_deep) return rgba[offset(x, y) + channel];
    const uint8_t* bytes = &rgba[offset(x, y) + size_t{2} * channel];
    return bytes[0] << 8 | bytes[1];
  }

  bool is_deep = false;  // 16 bits for each value, the high byte first.
  int width = 0;
  int height = 0;
  std::vector<uint8_t> rgba;
  std::string exif;     // Empty, or from its mark on. It may turn the picture.
  int orientation = 1;  // EXIF's number for how it has been turned.
  // Before a JPEG was reduced.
  int whole_width = 0;
  int whole_height = 0;
};

// What makes a picture of that orientation upright, in this order.
inline bool Transposes(int orientation) { return orientation >= 5; }
inline bool Mirrors(int orientation) { return orientation % 4 >= 2; }
inline bool Flips(int orientation) { return (orientation - 1) % 4 >= 2; }

// How small a JPEG may come out, once it is upright. By default it stays whole.
struct LeastSize {
  int64_t width = INT64_MAX;
  int64_t height = INT64_MAX;
};

// Whether it decodes to 16 bits, by its header.
bool IsDeepPicture(const Buffer& file);

// A JPEG, PNG, WebP or BMP, turned as its EXIF orientation says. As in training
// pipelines, colour profiles and gamma are ignored.
absl::StatusOr<Pixels> DecodePicture(const Buffer& file,
                                     const LeastSize& least);

// A class for each pixel, row by row.
struct Mask {
  int at(int x, int y) const {
    return classes[static_cast<size_t>(y) * width + x];
  }

  int width = 0;
  int height = 0;
  std::vector<int> classes;
};

// A PNG's palette indices, or else its grey values.
absl::StatusOr<Mask> DecodeMask(const Buffer& file);

// Of pixels that are not deep.
std::string EncodePng(const Pixels& pixels);

}  // namespace qcast

#endif  // QCAST_DATA_PIXELS_H_
