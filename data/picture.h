#ifndef QCAST_DATA_PICTURE_H_
#define QCAST_DATA_PICTURE_H_

#include <string>

#include "data/coordinates.h"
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

// Where a labelled picture lies in the input. All coordinates are shares of a
// width and a height.
class Framing {
 public:
  // `layout` has the input's actual size. The labels give the picture's size,
  // or zeros. If `path` is no picture, that size stands for it.
  static absl::StatusOr<Framing> Of(const std::string& path, int width,
                                    int height, const PictureLayout& layout);

  // From the labels' coordinates to the input's.
  Point Map(Point point) const;
  BoundingBox Map(const BoundingBox& box) const;
  Point Unmap(Point point) const;

  // With a crop it reaches past the input.
  const BoundingBox& picture() const { return picture_; }
  // In the picture's own pixels.
  int width() const { return width_; }
  int height() const { return height_; }

 private:
  BoundingBox picture_ = {0, 0, 1, 1};
  int width_ = 0;
  int height_ = 0;
  int orientation_ = 1;  // Of the picture as it was labelled.
};

}  // namespace qcast

#endif  // QCAST_DATA_PICTURE_H_
