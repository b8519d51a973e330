#include "data/picture.h"

#include <algorithm>
#include <cmath>
#include <vector>
#include <zimg++.hpp>

#include "base/os/file.h"
#include "data/file_source.h"
#include "data/pixels.h"

namespace qcast {
namespace {

struct Box {
  int width;
  int height;
  int left = 0;
  int top = 0;
};

// The largest box of the proportions of `like` in the middle of `frame`.
Box Inscribed(const Box& like, const Box& frame) {
  const double scale =
      std::min(static_cast<double>(frame.width) / like.width,
               static_cast<double>(frame.height) / like.height);
  const int width = std::max<int>(std::lround(like.width * scale), 1);
  const int height = std::max<int>(std::lround(like.height * scale), 1);
  return {width, height, (frame.width - width) / 2,
          (frame.height - height) / 2};
}

// zimg needs each row aligned.
struct alignas(64) Block {
  static constexpr int kSize = 16;
  float values[kSize];
};

// One channel of a picture.
struct Plane {
  size_t row_blocks() const {
    return (static_cast<size_t>(width) + Block::kSize - 1) / Block::kSize;
  }
  ptrdiff_t stride() const { return row_blocks() * sizeof(Block); }
  float* row(int y) { return blocks[row_blocks() * y].values; }

  int width;
  int height;
  std::vector<Block> blocks = std::vector<Block>(row_blocks() * height);
};

// With a triangle filter as wide as the reduction: Pillow's BILINEAR.
absl::StatusOr<Plane> Resized(Plane source, int width, int height) try {
  if (width == source.width && height == source.height) return source;
  const auto format = [](const Plane& plane) {
    zimgxx::zimage_format format;
    format.width = plane.width;
    format.height = plane.height;
    format.pixel_type = ZIMG_PIXEL_FLOAT;
    return format;
  };
  Plane resized = {width, height};
  zimgxx::zfilter_graph_builder_params settings;
  settings.resample_filter = ZIMG_RESIZE_BILINEAR;
  const zimgxx::FilterGraph graph(
      zimgxx::FilterGraph::build(format(source), format(resized), &settings));
  zimgxx::zimage_buffer_const from;
  zimgxx::zimage_buffer to;
  from.plane[0] = {source.row(0), source.stride(), ZIMG_BUFFER_MAX};
  to.plane[0] = {resized.row(0), resized.stride(), ZIMG_BUFFER_MAX};
  std::vector<Block> scratch(graph.get_tmp_size() / sizeof(Block) + 1);
  graph.process(from, to, scratch.data());
  return resized;
} catch (const zimgxx::zerror& error) {
  return Invalid("cannot resize the picture (", error.msg, ").");
}

// One channel of that part of a picture. Grey is ITU-R 601 luma.
Plane Extract(const Pixels& pixels, const Box& part, int channel,
              const PictureLayout& layout) {
  const int stored = layout.bgr && channel < 3 ? 2 - channel : channel;
  Plane plane = {part.width, part.height};
  for (int y = 0; y < part.height; ++y) {
    float* row = plane.row(y);
    for (int x = 0; x < part.width; ++x) {
      const auto value = [&](int c) {
        return static_cast<float>(pixels.value(part.left + x, part.top + y, c));
      };
      row[x] = layout.channels > 1
                   ? value(stored)
                   : 0.299F * value(0) + 0.587F * value(1) + 0.114F * value(2);
    }
  }
  return plane;
}

// Twice the input's, so that the filter still decides how sharp the result is.
LeastSize LeastSizeFor(const PictureLayout& layout) {
  if (layout.width < 0 || layout.height < 0) return {};
  return {int64_t{2} * layout.width, int64_t{2} * layout.height};
}

// The values are whole numbers of type T, divided by `divisor`.
template <typename T>
absl::StatusOr<Tensor> Arrange(const Pixels& pixels,
                               const PictureLayout& layout, ElementType type,
                               float divisor) {
  const Box whole = {pixels.width, pixels.height};
  const Box size = {layout.width < 0 ? whole.width : layout.width,
                    layout.height < 0 ? whole.height : layout.height};
  const size_t count = static_cast<size_t>(size.width) * size.height;
  QCAST_REQUIRE(count <= Pixels::kMaxCount,
                "the input takes over 2^28 pixels. Check the model's shapes.");
  const Box source =
      layout.resize == Resize::kCrop ? Inscribed(size, whole) : whole;
  const Box target =
      layout.resize == Resize::kLetterbox ? Inscribed(whole, size) : size;
  const size_t step = layout.channels_first ? 1 : layout.channels;
  std::vector<T> values(count * layout.channels);
  for (int c = 0; c < layout.channels; ++c) {
    QCAST_ASSIGN_OR_RETURN(
        Plane plane, Resized(Extract(pixels, source, c, layout), target.width,
                             target.height));
    for (int y = 0; y < target.height; ++y) {
      const float* from = plane.row(y);
      const size_t first =
          static_cast<size_t>(target.top + y) * size.width + target.left;
      T* to = &values[first * step + (layout.channels_first ? c * count : c)];
      for (int x = 0; x < target.width; ++x) {
        to[x * step] = static_cast<T>(std::lrint(from[x] / divisor));
      }
    }
  }
  Shape shape = {size.height, size.width};
  shape.insert(layout.channels_first ? shape.begin() : shape.end(),
               layout.channels);
  return MakeConstant("", type, shape, std::move(values));
}

}  // namespace

absl::StatusOr<PictureLayout> PictureLayout::Of(const Shape& shape) {
  const auto is_channels = [](int size) {
    return size == 1 || size == 3 || size == Pixels::kRgba;
  };
  if (shape.size() >= 3 && std::ranges::count(shape, 0) == 0) {
    const bool is_single = std::abs(shape[0]) == 1;
    const auto last = shape.end() - 3;
    if (shape.size() == 3 && is_single) {
      return PictureLayout{last[1], last[2], 1};
    }
    if (shape.size() == 3 || (shape.size() == 4 && is_single)) {
      if (is_channels(last[2])) return PictureLayout{last[0], last[1], last[2]};
      if (is_channels(last[0])) {
        return PictureLayout{last[1], last[2], last[0], true};
      }
    }
  }
  return Invalid("an input of shape ", ToString(shape),
                 " does not take a picture. Give its samples as .npy or .npz.");
}

absl::StatusOr<Tensor> LoadPicture(const std::string& path,
                                   const PictureLayout& layout) {
  QCAST_ASSIGN_OR_RETURN(const Buffer file, MapFile(path));
  QCAST_ASSIGN_OR_RETURN(const Pixels pixels,
                         DecodePicture(file, LeastSizeFor(layout)));
  if (pixels.is_deep && !layout.takes_bytes) {
    return Arrange<uint16_t>(pixels, layout, ElementType::UINT16, 1);
  }
  return Arrange<uint8_t>(pixels, layout, ElementType::UINT8,
                          pixels.is_deep ? 65535 / 255 : 1);
}

absl::StatusOr<Framing> Framing::Of(const std::string& path, int width,
                                    int height, const PictureLayout& layout) {
  const Box size = {layout.width, layout.height};
  Box whole = width > 0 ? Box{width, height} : size;
  Framing framing;
  if (KindOf(path) == FileKind::kPicture) {
    QCAST_ASSIGN_OR_RETURN(const Buffer file, MapFile(path));
    QCAST_ASSIGN_OR_RETURN(const Pixels pixels, DecodePicture(file, {1, 1}));
    whole = {pixels.whole_width, pixels.whole_height};
    // Some labelling tools show a picture as it is stored.
    if (Transposes(pixels.orientation) &&
        int64_t{width - height} * (whole.width - whole.height) < 0) {
      framing.orientation_ = pixels.orientation;
    } else {
      QCAST_REQUIRE(
          width == height || width != whole.height || height != whole.width,
          "it is ", whole.width, " wide and ", whole.height,
          " high, and its labels are for ", width, " by ", height,
          ". Turn one of them to fit the other.");
    }
  }
  framing.width_ = whole.width;
  framing.height_ = whole.height;
  const Box source =
      layout.resize == Resize::kCrop ? Inscribed(size, whole) : whole;
  const Box target =
      layout.resize == Resize::kLetterbox ? Inscribed(whole, size) : size;
  const auto x = [&](double at) {
    return (target.left + (at - source.left) * target.width / source.width) /
           size.width;
  };
  const auto y = [&](double at) {
    return (target.top + (at - source.top) * target.height / source.height) /
           size.height;
  };
  framing.picture_ = {x(0), y(0), x(whole.width), y(whole.height)};
  return framing;
}

Point Framing::Map(Point point) const {
  if (Transposes(orientation_)) std::swap(point.x, point.y);
  if (Mirrors(orientation_)) point.x = 1 - point.x;
  if (Flips(orientation_)) point.y = 1 - point.y;
  return {picture_.left + point.x * picture_.width(),
          picture_.top + point.y * picture_.height()};
}

Point Framing::Unmap(Point point) const {
  point = {(point.x - picture_.left) / picture_.width(),
           (point.y - picture_.top) / picture_.height()};
  if (Mirrors(orientation_)) point.x = 1 - point.x;
  if (Flips(orientation_)) point.y = 1 - point.y;
  if (Transposes(orientation_)) std::swap(point.x, point.y);
  return point;
}

BoundingBox Framing::Map(const BoundingBox& box) const {
  const Point a = Map(Point{box.left, box.top});
  const Point b = Map(Point{box.right, box.bottom});
  return {std::min(a.x, b.x), std::min(a.y, b.y), std::max(a.x, b.x),
          std::max(a.y, b.y)};
}

}  // namespace qcast
