// The operators that move or pick data.

#include <algorithm>
#include <numeric>

#include "formats/stablehlo/lower.h"
#include "ir/geometry.h"
#include "ir/stablehlo.h"

namespace qcast::stablehlo {
namespace {

using enum OpCode;

constexpr ElementType kIndex = ElementType::INT32;

int FromEnd(int axis, int rank) { return axis < 0 ? axis + rank : axis; }

// The sizes in a parameter, of which those that the output fixes are constants.
Values SizesIn(const Site& site, int index) {
  Values sizes;
  for (const int size : site.outputs[0].shape) {
    sizes.push_back(
        size != kOpen
            ? List({size})
            : site.out.SliceAlong(site.out.Convert(site.stored(index), kIndex),
                                  0, static_cast<int>(sizes.size()), 1));
  }
  return sizes;
}

Value BroadcastTo(const Site& site, int data, int sizes) {
  const Value x = site.data(data);
  Axes axes(x.rank());
  std::iota(axes.begin(), axes.end(), site.outputs[0].rank() - x.rank());
  return site.out.Broadcast(x, axes, SizesIn(site, sizes));
}

Value Reshape(const Site& site) {
  Emitter& out = site.out;
  const Value x = site.data(0);
  const Shape& shape = site.outputs[0].shape;
  if (site.op.code != RESHAPE || std::ranges::count(shape, kOpen) < 2)
    return out.Reshape(x, shape);
  return out.Op("dynamic_reshape", {x, out.Concatenate(SizesIn(site, 1), 0)},
                x.With(shape));
}

// With starts that are known only at run time.
absl::StatusOr<Value> DynamicSlice(const Site& site) {
  Emitter& out = site.out;
  const Attributes& attributes = site.attributes();
  const Shape& shape = site.outputs[0].shape;
  const Value x = site.real(0);
  const Value starts = out.Convert(site.stored(1), kIndex);
  if (starts.shape != Shape{x.rank()} || attributes.ellipsis_mask != 0 ||
      attributes.new_axis_mask != 0) {
    return Unsupported("");
  }
  Shape sizes = shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if ((attributes.shrink_axis_mask >> axis & 1) == 0 ||
        axis > std::ssize(sizes))
      continue;
    sizes.insert(sizes.begin() + axis, 1);
  }
  if (sizes.size() != x.shape.size()) return Unsupported("");
  if (site.op.code == SLICE) {
    if (OpenProduct(sizes) != kOpen) return out.DynamicSlice(x, starts, sizes);
    // A size of -1 takes the rest.
    const Value given = out.Convert(site.stored(2), kIndex);
    const Value limits = out.Select(out.Compare("LT", given, List({0})),
                                    out.Concatenate(out.SizesOf(x), 0),
                                    out.Binary("add", starts, given));
    return out.Op("real_dynamic_slice",
                  {x, starts, limits, List(std::vector(x.rank(), 1))},
                  x.With(shape));
  }
  const Value all = out.Concatenate(out.SizesOf(x), 0);
  // A masked place is the axis's own end, and a negative one counts from there.
  const auto places = [&](int input, int mask, const Value& ends) {
    std::vector<int> is_masked;
    for (int axis = 0; axis < x.rank(); ++axis)
      is_masked.push_back(mask >> axis & 1);
    const Value given = out.Convert(site.stored(input), kIndex);
    const Value is_negative = out.Compare("LT", given, List({0}));
    const Value wrapped =
        out.Select(is_negative, out.Binary("add", given, all), given);
    return out.Select(out.Convert(List(is_masked), ElementType::BOOL), ends,
                      out.Binary("minimum", wrapped, all));
  };
  const Value first = places(1, attributes.begin_mask, List({0}));
  const auto steps = site.ints(3);
  if (!steps || std::ranges::min(*steps) < 1 || attributes.offset)
    return Unsupported("");
  if (OpenProduct(sizes) != kOpen && std::ranges::max(*steps) == 1) {
    return out.Reshape(out.DynamicSlice(x, first, sizes), shape);
  }
  if (attributes.shrink_axis_mask != 0) return Unsupported("");
  return out.Op("real_dynamic_slice",
                {x, first, places(2, attributes.end_mask, all), List(*steps)},
                x.With(shape));
}

absl::StatusOr<Value> Slice(const Site& site) {
  Emitter& out = site.out;
  for (int i = 1; site.has_input(i); ++i) {
    if (!site.ints(i)) return DynamicSlice(site);
  }
  QCAST_ASSIGN_OR_RETURN(qcast::Slice slice, site.op.code == SLICE
                                                 ? PlainSlice(site.node)
                                                 : StridedSlice(site.node));
  Value x = site.data(0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    int64_t& start = slice.starts[axis];
    int64_t& step = slice.steps[axis];
    int& size = slice.sizes[axis];
    if (step < 0) {
      x = out.Reverse(x, {axis});
      start = site.node.input(0).shape[axis] - 1 - start;
      step = -step;
    }
    if (x.shape[axis] != kOpen) continue;
    if (size == kProbe) {
      size = kOpen;
    } else if (start + size * step > kProbe / 2) {
      return Unsupported("it takes the end of an open axis");
    }
  }
  return out.Reshape(
      out.Slice(x, Narrow(slice.starts), slice.sizes, Narrow(slice.steps)),
      site.outputs[0].shape);
}

absl::StatusOr<Values> Split(const Site& site) {
  const OpCode code = site.op.code;
  const Value x = site.data(code == SPLIT ? 1 : 0);
  const int axis =
      FromEnd(code == UNPACK ? site.attributes().axis
                             : site.ints(code == SPLIT ? 0 : 2)->front(),
              x.rank());
  if (x.shape[axis] == kOpen) return Unsupported("its axis is open");
  Values parts;
  int start = 0;
  for (const Value& output : site.outputs) {
    const int size = code == UNPACK ? 1 : output.shape[axis];
    parts.push_back(site.out.Reshape(site.out.SliceAlong(x, axis, start, size),
                                     output.shape));
    start += size;
  }
  return parts;
}

Value Join(const Site& site) {
  const int axis = FromEnd(site.attributes().axis, site.outputs[0].rank());
  Values parts;
  for (int i = 0; site.has_input(i); ++i) {
    Value part = site.data(i);
    Shape shape = part.shape;
    if (site.op.code == PACK) shape.insert(shape.begin() + axis, 1);
    parts.push_back(site.out.Reshape(part, shape));
  }
  return site.out.Concatenate(parts, axis);
}

// The amounts before, and after, each axis from `first` on.
std::pair<std::vector<int>, std::vector<int>> Sides(
    const std::vector<int>& pairs, int rank, int first = 0, int sign = 1) {
  std::pair sides = {std::vector<int>(rank), std::vector<int>(rank)};
  for (size_t i = 0; i < pairs.size(); ++i) {
    (i % 2 == 0 ? sides.first : sides.second)[first + i / 2] = sign * pairs[i];
  }
  return sides;
}

Value ZeroOf(Emitter& out, const Value& like) {
  return out.Splat(0, like.With(Shape()));
}

absl::StatusOr<Value> Pad(const Site& site) {
  Emitter& out = site.out;
  const OpCode code = site.op.code;
  const Value x = site.data(0);
  if (code == PAD || code == PADV2) {
    const auto [low, high] = Sides(*site.ints(1), x.rank());
    return out.Pad(x, site.has_input(2) ? site.data(2) : ZeroOf(out, x), low,
                   high);
  }
  QCAST_ASSIGN_OR_RETURN(const Spread spread, Spread::Of(site.node));
  std::vector<int> gaps = Narrow(spread.steps);
  for (int& gap : gaps) --gap;
  std::vector<int> high = Narrow(site.attributes().edge_padding_high);
  high.resize(gaps.size());
  return out.Pad(x, site.data(code == DILATE ? 2 : 1), Narrow(spread.starts),
                 high, gaps);
}

// Each result has source(place), along each axis in turn.
template <typename Source>
absl::StatusOr<Value> Rearrange(const Site& site, const Source& source) {
  Value x = site.data(0);
  const Shape& shape = site.outputs[0].shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int size = site.node.input(0).shape[axis];
    if (site.node.output().shape[axis] == size) continue;
    if (x.shape[axis] == kOpen) return Unsupported("its axis is open");
    std::vector<int> places(shape[axis]);
    for (int i = 0; i < shape[axis]; ++i) places[i] = source(axis, size, i);
    x = site.out.Gather(x, List(places), axis);
  }
  return x;
}

absl::StatusOr<Value> MirrorPad(const Site& site) {
  const std::vector<int> pairs = *site.ints(1);
  const int edge = site.attributes().mode == MirrorMode::SYMMETRIC ? 1 : 0;
  return Rearrange(site, [&](int axis, int size, int place) {
    const int i = place - pairs[2 * static_cast<size_t>(axis)];
    return i < 0 ? -i - edge : i >= size ? 2 * size - 2 + edge - i : i;
  });
}

absl::StatusOr<Value> Resize(const Site& site) {
  Emitter& out = site.out;
  const bool is_nearest = site.op.code == RESIZE_NEAREST_NEIGHBOR;
  Value x = is_nearest ? site.data(0) : site.real(0);
  for (const int axis : {1, 2}) {
    if (x.shape[axis] == kOpen) return Unsupported("its axis is open");
    std::vector<int> lows;
    std::vector<int> highs;
    std::vector<float> weights;
    for (const ResizeTap& tap : ResizeTaps(site.node, axis)) {
      lows.push_back(tap.low);
      highs.push_back(tap.high);
      weights.push_back(tap.weight);
    }
    const Value low = out.Gather(x, List(lows), axis);
    Shape shape(4 - axis, 1);
    shape[0] = static_cast<int>(weights.size());
    x = is_nearest
            ? low
            : out.Binary(
                  "add", low,
                  out.Binary(
                      "multiply",
                      out.Binary("subtract", out.Gather(x, List(highs), axis),
                                 low),
                      {shape, ElementType::FLOAT32, {}, Buffer::Own(weights)}));
  }
  return x;
}

// Between blocks of pixels, and channels or samples.
absl::StatusOr<Value> Shuffle(const Site& site) {
  Emitter& out = site.out;
  const OpCode code = site.op.code;
  Value x = site.data(0);
  const Shape& shape = site.outputs[0].shape;
  const bool is_of_batch =
      code == SPACE_TO_BATCH_ND || code == BATCH_TO_SPACE_ND;
  if (OpenProduct({x.shape.begin() + 1, x.shape.end()}) == kOpen) {
    return Unsupported("its axes are open");
  }
  std::vector<int> block = is_of_batch
                               ? *site.ints(1)
                               : std::vector(2, site.attributes().block_size);
  block.resize(2, 1);
  const auto [low, high] =
      Sides(is_of_batch ? *site.ints(2) : std::vector<int>(), x.rank(), 1,
            code == BATCH_TO_SPACE_ND ? -1 : 1);
  if (code == SPACE_TO_BATCH_ND) x = out.Pad(x, ZeroOf(out, x), low, high);
  const int height = x.shape[1];
  const int width = x.rank() == 4 ? x.shape[2] : 1;
  const int depth = x.shape.back();
  const auto moved = [&](const Shape& split, const Axes& order,
                         const Shape& joined) {
    return out.Reshape(out.Transpose(out.Reshape(x, split), order), joined);
  };
  const Shape cells = {x.shape[0],       height / block[0], block[0],
                       width / block[1], block[1],          depth};
  if (code == SPACE_TO_DEPTH) return moved(cells, {0, 1, 3, 2, 4, 5}, shape);
  if (code == SPACE_TO_BATCH_ND) return moved(cells, {2, 4, 0, 1, 3, 5}, shape);
  if (code == DEPTH_TO_SPACE) {
    return moved({shape[0], height, width, block[0], block[1], shape[3]},
                 {0, 1, 3, 2, 4, 5}, shape);
  }
  Shape whole = shape;
  for (int axis = 1; axis + 1 < x.rank(); ++axis)
    whole[axis] = x.shape[axis] * block[axis - 1];
  return out.Pad(moved({block[0], block[1], shape[0], height, width, depth},
                       {2, 3, 0, 4, 1, 5}, whole),
                 ZeroOf(out, x), low, high);
}

Value GatherWindows(const Site& site) {
  const Attributes& attributes = site.attributes();
  const Value table = site.data(0);
  return site.out.Op(
      "gather", {table, site.stored(1)}, table.With(site.outputs[0].shape),
      absl::StrCat(
          "dimension_numbers = #stablehlo.gather<offset_dims = ",
          ListText(Narrow(attributes.offset_dims)), ", collapsed_slice_dims = ",
          ListText(Narrow(attributes.collapsed_slice_dims)),
          ", start_index_map = ", ListText(Narrow(attributes.start_index_map)),
          ", index_vector_dim = ", attributes.index_vector_dim,
          ">, slice_sizes = ", ArrayText(Narrow(attributes.slice_sizes))));
}

// A gather takes no scales by row, so they are gathered beside the codes. The
// table is then never whole in float.
Value Lookup(const Site& site) {
  Emitter& out = site.out;
  const Value ids = site.stored(0);
  Value table = site.stored(1);
  const std::optional<UniformType> type = table.quantization;
  if (!type || type->axis() != 0 || !table.is_constant() ||
      std::ranges::count(type->zero_points(), 0) != table.shape[0]) {
    return out.Gather(table, ids, 0);
  }
  table.quantization = *UniformType::PerTensor(type->storage(), 1, 0);
  Value scales = {Shape(table.rank(), 1)};
  scales.shape[0] = table.shape[0];
  scales.data = Buffer::Own(
      std::vector<float>(type->scales().begin(), type->scales().end()));
  const Value codes = out.Real(out.Gather(table, ids, 0));
  return out.Binary("multiply", codes, out.Gather(scales, ids, 0));
}

Value OneHot(const Site& site) {
  Emitter& out = site.out;
  const Value indices = out.Convert(site.stored(0), kIndex);
  const int axis = FromEnd(site.attributes().axis, indices.rank() + 1);
  Shape spread = indices.shape;
  spread.insert(spread.begin() + axis, 1);
  Shape classes(spread.size(), 1);
  classes[axis] = site.outputs[0].shape[axis];
  const Value column = out.Reshape(indices, spread);
  const Value is_hot = out.Compare("EQ", column, out.Iota({classes}, axis));
  const Value hot = site.data(2);
  return out.Select(is_hot, hot, site.data(3));
}

Value Sequence(const Site& site) {
  Emitter& out = site.out;
  const Values ends = {site.real(0), site.real(1), site.real(2)};
  Value places = {site.outputs[0].shape, kIndex};
  if (places.is_static()) {
    places = out.Iota(places, 0);
  } else {
    const Value span = out.Convert(out.Binary("subtract", ends[1], ends[0]),
                                   ElementType::FLOAT32);
    const Value count = out.Unary(
        "ceil",
        out.Binary("divide", span, out.Convert(ends[2], ElementType::FLOAT32)));
    const bool only_counts =
        site.ints(0) == std::vector{0} && site.ints(2) == std::vector{1};
    places = out.Op(
        "dynamic_iota",
        {out.Reshape(out.Convert(only_counts ? ends[1] : count, kIndex), {1})},
        places, "iota_dimension = 0 : i64");
  }
  return out.Binary(
      "add", out.Binary("multiply", out.Convert(places, ends[0].type), ends[2]),
      ends[0]);
}

// clang-format off
absl::StatusOr<Value> LowerMove(const Site& site) {
  Emitter& out = site.out;
  const Attributes& attributes = site.attributes();
  const Shape& shape = site.node.input(0).shape;
  const int rank = site.node.input(0).rank();
  switch (site.op.code) {
    case RESHAPE: case SQUEEZE: case EXPAND_DIMS: return Reshape(site);
    case SLICE: case STRIDED_SLICE: return Slice(site);
    case CONCATENATION: case PACK: return Join(site);
    case PAD: case PADV2: case STABLEHLO_PAD: case DILATE: return Pad(site);
    case MIRROR_PAD: return MirrorPad(site);
    case RESIZE_BILINEAR: case RESIZE_NEAREST_NEIGHBOR: return Resize(site);
    case SPACE_TO_DEPTH: case DEPTH_TO_SPACE:
    case SPACE_TO_BATCH_ND: case BATCH_TO_SPACE_ND: return Shuffle(site);
    case BROADCAST_TO: return BroadcastTo(site, 0, 1);
    case FILL: return BroadcastTo(site, 1, 0);
    case STABLEHLO_GATHER: return GatherWindows(site);
    case ONE_HOT: return OneHot(site);
    case RANGE: return Sequence(site);
    case REVERSE_V2: return out.Reverse(site.real(0), *site.axes(1, rank));
    // clang-format on
    case TILE:
      return Rearrange(
          site, [&](int axis, int, int place) { return place % shape[axis]; });
    case TRANSPOSE: {
      Axes order = *site.ints(1);
      for (int& axis : order) axis = FromEnd(axis, rank);
      return out.Transpose(site.data(0), order);
    }
    case GATHER: {
      const Value indices = site.stored(1);
      return out.Gather(site.data(0), indices, FromEnd(attributes.axis, rank),
                        FromEnd(attributes.batch_dims, indices.rank()));
    }
    case GATHER_ND: {
      const Value indices = site.stored(1);
      return out.Gather(site.data(0), indices, 0, 0, indices.shape.back());
    }
    case EMBEDDING_LOOKUP:
      return Lookup(site);
    case DYNAMIC_UPDATE_SLICE: {
      const Values operands = {site.real(0), site.real(1), site.stored(2)};
      return out.Update(operands[0], operands[1], operands[2]);
    }
    case SHAPE:
      return out.Convert(
          rank == 0 ? List({}) : out.Concatenate(out.SizesOf(site.data(0)), 0),
          site.outputs[0].type);
    default:
      return Unsupported("");
  }
}

}  // namespace

Lowered LowerMovement(const Site& site) {
  const OpCode code = site.op.code;
  if (code == SPLIT || code == SPLIT_V || code == UNPACK) return Split(site);
  QCAST_ASSIGN_OR_RETURN(Value result, LowerMove(site));
  return Values{std::move(result)};
}

}  // namespace qcast::stablehlo
