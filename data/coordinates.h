// Places in a picture, with x to the right and y down.

#ifndef QCAST_DATA_COORDINATES_H_
#define QCAST_DATA_COORDINATES_H_

#include <cstdint>

namespace qcast {

struct Point {
  double x = 0;
  double y = 0;
};

struct BoundingBox {
  static BoundingBox Around(Point centre, double width, double height) {
    return {centre.x - width / 2, centre.y - height / 2, centre.x + width / 2,
            centre.y + height / 2};
  }

  double width() const { return right - left; }
  double height() const { return bottom - top; }
  double area() const { return width() * height(); }

  double left = 0;
  double top = 0;
  double right = 0;
  double bottom = 0;
};

struct Detection {
  BoundingBox box;
  int64_t category = 0;
  double score = 0;
};

}  // namespace qcast

#endif  // QCAST_DATA_COORDINATES_H_
