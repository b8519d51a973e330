// One channel of a picture, and resizing it.

#ifndef QCAST_DATA_PLANE_H_
#define QCAST_DATA_PLANE_H_

#include <cstddef>
#include <vector>

#include "base/status.h"

namespace qcast {

class Plane {
 public:
  Plane(int width, int height)
      : width_(width),
        height_(height),
        blocks_(stride() / sizeof(Block) * height) {}

  int width() const { return width_; }
  int height() const { return height_; }
  // In bytes.
  size_t stride() const {
    return (width_ * sizeof(float) + sizeof(Block) - 1) / sizeof(Block) *
           sizeof(Block);
  }
  float* row(int y) { return blocks_[stride() / sizeof(Block) * y].values; }

  // With a triangle filter as wide as the reduction: Pillow's BILINEAR.
  absl::StatusOr<Plane> Resized(int width, int height) &&;

 private:
  // zimg needs each row aligned.
  struct alignas(64) Block {
    float values[16];
  };

  int width_;
  int height_;
  std::vector<Block> blocks_;
};

}  // namespace qcast

#endif  // QCAST_DATA_PLANE_H_
