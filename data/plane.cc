#include "data/plane.h"

#include <zimg++.hpp>

namespace qcast {

absl::StatusOr<Plane> Plane::Resized(int width, int height) && try {
  if (width == width_ && height == height_) return std::move(*this);
  const auto format = [](const Plane& plane) {
    zimgxx::zimage_format format;
    format.width = plane.width();
    format.height = plane.height();
    format.pixel_type = ZIMG_PIXEL_FLOAT;
    return format;
  };
  Plane resized(width, height);
  zimgxx::zfilter_graph_builder_params settings;
  settings.resample_filter = ZIMG_RESIZE_BILINEAR;
  const zimgxx::FilterGraph graph(
      zimgxx::FilterGraph::build(format(*this), format(resized), &settings));
  zimgxx::zimage_buffer_const from;
  zimgxx::zimage_buffer to;
  from.plane[0] = {row(0), static_cast<ptrdiff_t>(stride()), ZIMG_BUFFER_MAX};
  to.plane[0] = {resized.row(0), static_cast<ptrdiff_t>(resized.stride()),
                 ZIMG_BUFFER_MAX};
  std::vector<Block> scratch(graph.get_tmp_size() / sizeof(Block) + 1);
  graph.process(from, to, scratch.data());
  return resized;
} catch (const zimgxx::zerror& error) {
  return Invalid("cannot resize the picture (", error.msg, ").");
}

}  // namespace qcast
