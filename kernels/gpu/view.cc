#include "kernels/gpu/view.h"

namespace qcast::gpu {
namespace {

View WithSample(View view, const Shape& each, const Strides& strides) {
  view.shape.resize(1);
  view.shape.insert(view.shape.end(), each.begin(), each.end());
  view.strides.resize(1);
  view.strides.insert(view.strides.end(), strides.begin(), strides.end());
  return view;
}

}  // namespace

View View::Of(Address address, int width, int samples, const Shape& shape) {
  return View{address, width, {samples}, {NumElements(shape)}}.Transformed(
      shape);
}

View View::Transformed(const Shape& each) const {
  return WithSample(*this, each, StridesOf(each));
}

View View::BroadcastTo(const Shape& each) const {
  Strides steps(each.size());
  for (int axis = 1; axis < rank(); ++axis) {
    if (shape[axis] > 1) steps[each.size() + axis - rank()] = strides[axis];
  }
  return WithSample(*this, each, steps);
}

View View::Permuted(const std::vector<int64_t>& order) const {
  View view = *this;
  for (size_t to = 0; to < order.size(); ++to) {
    const int64_t from = order[to] < 0 ? order[to] + rank() : order[to] + 1;
    view.shape[to + 1] = shape[from];
    view.strides[to + 1] = strides[from];
  }
  return view;
}

View View::Sliced(int axis, int64_t start, int size, int64_t step) const {
  View view = *this;
  view.address += start * strides[axis + 1] * width;
  view.shape[axis + 1] = size;
  if (size > 1) view.strides[axis + 1] *= step;
  return view;
}

std::vector<JoinedAxis> JoinAxes(const Shape& shape,
                                 const std::vector<Strides>& views) {
  std::vector<JoinedAxis> axes;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    JoinedAxis next = {shape[axis]};
    bool joins = !axes.empty();
    for (size_t view = 0; view < views.size(); ++view) {
      next.steps.push_back(views[view][axis]);
      joins = joins &&
              next.steps[view] == axes.back().steps[view] * axes.back().size;
    }
    if (joins) {
      axes.back().size *= next.size;
    } else {
      axes.push_back(next);
    }
  }
  return axes;
}

}  // namespace qcast::gpu
