#ifndef QCAST_DATA_PICTURE_H_
#define QCAST_DATA_PICTURE_H_

#include <string>

#include "data/source.h"

namespace qcast {

// How an input holds a picture.
struct PictureLayout {
  // From a shape such as [1, H, W, 3], [1, 3, H, W] or [1, H, W].
  static absl::StatusOr<PictureLayout> Of(const Shape& shape);

  int height = 0;  // Negative to keep the picture's own.
  int width = 0;
  int channels = 3;  // Grey, RGB or RGBA.
  bool channels_first = false;
  bool bgr = false;
  Resize resize = Resize::kStretch;
  bool takes_bytes = false;  // So 16 bits are scaled to 8.
};

// Decodes a picture, turns it upright, and resizes it with antialiasing. The
// result is uint8 or uint16, and [H, W, C] or [C, H, W].
absl::StatusOr<Tensor> LoadPicture(const std::string& path,
                                   const PictureLayout& layout);

}  // namespace qcast

#endif  // QCAST_DATA_PICTURE_H_
