// Operators that move or pick elements of any type.

#include "ir/geometry.h"
#include "kernels/gpu/lowering.h"

namespace qcast::gpu {
namespace {

void CopyToOutput(Lowering& l, const View& source) {
  l.Copy(source, l.Output().Transformed(source.each()));
}

View Spread(const View& input, const Shape& each) {
  const bool is_scalar = NumElements(input.each()) == 1;
  return (is_scalar ? input.Transformed({}) : input).BroadcastTo(each);
}

// The plan leaves a reshaped result where its input is.
void Reshape(Lowering& l) {
  if (l.node.input(0).is_constant) CopyToOutput(l, l.Input(0));
}

void Transpose(Lowering& l) {
  CopyToOutput(l, l.Input(0).Permuted(l.node.input(1).Ints()));
}

void MoveBlocks(Lowering& l) {
  const int block = l.node.attributes().block_size;
  const Shape& from = l.node.input(0).shape;
  const Shape& to = l.node.output().shape;
  const Shape split =
      l.node.op->code == OpCode::SPACE_TO_DEPTH
          ? Shape{to[0], to[1], block, to[2], block, from[3]}
          : Shape{from[0], from[1], from[2], block, block, to[3]};
  CopyToOutput(l, l.Input(0).Transformed(split).Permuted({0, 1, 3, 2, 4, 5}));
}

template <absl::StatusOr<Slice> (*kGeometry)(const Node&)>
void TakeSlice(Lowering& l) {
  const Slice slice = *kGeometry(l.node);
  View view = l.Input(0);
  for (int axis = 0; axis < std::ssize(slice.sizes); ++axis) {
    view = view.Sliced(axis, slice.starts[axis], slice.sizes[axis],
                       slice.steps[axis]);
  }
  CopyToOutput(l, view);
}

void Reverse(Lowering& l) {
  const std::vector<bool> flags = *AxisFlags(l.node.input(0), l.node.input(1));
  View view = l.Input(0);
  for (int axis = 0; axis < std::ssize(flags); ++axis) {
    const int size = view.shape[axis + 1];
    if (flags[axis]) view = view.Sliced(axis, size - 1, size, -1);
  }
  CopyToOutput(l, view);
}

// Copies between `whole` and `parts`, which follow each other along an axis.
void CopyParts(Lowering& l, const View& whole, int64_t axis,
               const std::vector<View>& parts, bool into_whole) {
  const Shape each = whole.each();
  const auto rows = static_cast<int>(
      NumElements(each, 0, *CheckedAxis(axis, whole.rank() - 1)));
  const auto as_rows = [&](const View& view) {
    return view.Transformed(
        {rows, static_cast<int>(NumElements(view.each()) / rows)});
  };
  int start = 0;
  for (const View& part : parts) {
    const View own = as_rows(part);
    const View place = as_rows(whole).Sliced(1, start, own.shape.back());
    l.Copy(into_whole ? own : place, into_whole ? place : own);
    start += own.shape.back();
  }
}

void Join(Lowering& l) {
  std::vector<View> parts;
  for (int i = 0; i < std::ssize(l.node.inputs); ++i) {
    parts.push_back(l.Input(i));
  }
  CopyParts(l, l.Output(), l.node.attributes().axis, parts, true);
}

// The axis is in the options if there is no input for it.
auto Splitting(int data, int axis) {
  return [=](Lowering& l) {
    std::vector<View> parts;
    for (int i = 0; i < std::ssize(l.node.outputs); ++i) {
      parts.push_back(l.Output(i));
    }
    CopyParts(l, l.Input(data),
              l.node.has_input(axis) ? l.node.input(axis).Ints()[0]
                                     : l.node.attributes().axis,
              parts, false);
  };
}

void Pad(Lowering& l) {
  View place = l.Output();
  if (l.node.has_input(2)) {
    l.Copy(Spread(l.Input(2), place.each()), place);
  } else {
    l.Zero(place);
  }
  const std::vector<int64_t> pads = l.node.input(1).Ints();
  const Shape& shape = l.node.input(0).shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    place = place.Sliced(static_cast<int>(axis), pads[2 * axis], shape[axis]);
  }
  l.Copy(l.Input(0), place);
}

// Mirrors along one axis after another, so corners come from finished edges.
void MirrorPad(Lowering& l) {
  Pad(l);
  const View result = l.Output();
  const std::vector<int64_t> pads = l.node.input(1).Ints();
  const int edge = l.node.attributes().mode == MirrorMode::REFLECT ? 1 : 0;
  for (size_t i = 0; i < l.node.input(0).shape.size(); ++i) {
    const auto mirror = [&](int64_t source, int64_t target, int64_t count) {
      if (count == 0) return;
      const auto axis = static_cast<int>(i);
      const auto size = static_cast<int>(count);
      l.Copy(result.Sliced(axis, source, size, -1),
             result.Sliced(axis, target, size));
    };
    const int64_t before = pads[2 * i];
    const int64_t end = before + l.node.input(0).shape[i];
    mirror(2 * before - 1 + edge, 0, before);
    mirror(end - 1 - edge, end, pads[2 * i + 1]);
  }
}

void Tile(Lowering& l) {
  const Shape& shape = l.node.input(0).shape;
  if (2 * shape.size() > kMaxRank) return l.Refuse("it has too many axes");
  Shape once;
  Shape tiled;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    once.insert(once.end(), {1, shape[axis]});
    tiled.insert(tiled.end(),
                 {l.node.output().shape[axis] / shape[axis], shape[axis]});
  }
  CopyToOutput(l, l.Input(0).Transformed(once).BroadcastTo(tiled));
}

auto Broadcasting(int input) {
  return [=](Lowering& l) {
    CopyToOutput(l, Spread(l.Input(input), l.node.output().shape));
  };
}

void Select(Lowering& l) {
  if (l.node.input(0).type != ElementType::BOOL) {
    return l.Refuse("its condition is not bool");
  }
  const View result = l.Output();
  const Shape each = result.each();
  std::vector<View> views = {l.Input(0), l.Input(1), l.Input(2)};
  if (l.node.op->code == OpCode::SELECT) {
    // The older SELECT broadcasts only its condition, and from the front.
    Shape condition = l.node.input(0).size() == 1 ? Shape() : views[0].each();
    condition.resize(each.size(), 1);
    views = {views[0].Transformed(condition), views[1],
             views[2].Transformed(each)};
  }
  std::vector<Strides> strides;
  for (const View& view : views) {
    strides.push_back(view.BroadcastTo(each).strides);
  }
  l.Emit(SelectTask{views[0].as<uint8_t>(),
                    views[1].as<void>(),
                    views[2].as<void>(),
                    {result.as<void>(), result.width},
                    l.WalkOver<3>(result.shape, strides)});
}

void GatherAlong(Lowering& l, int table_input, int axis, int batch_axes) {
  const Operand& indices = l.node.input(1 - table_input);
  if (indices.type != ElementType::INT32 &&
      indices.type != ElementType::INT64) {
    return l.Refuse("its indices are neither int32 nor int64");
  }
  const View table = l.Input(table_input);
  const View picks = l.Input(1 - table_input);
  const View result = l.Output();
  const Shape each = table.each();
  const auto count = [](const Shape& shape, int first, int last = kMaxRank) {
    return static_cast<int>(NumElements(shape, first, last));
  };
  const int step = count(each, axis + 1);
  const int picked = count(indices.shape, batch_axes);
  const Shape shape = {l.site.samples, count(each, 0, batch_axes),
                       count(each, batch_axes, axis), picked, step};
  l.Emit(GatherTask{
      .table = table.as<void>(),
      .picks = picks.as<void>(),
      .has_long_picks = indices.type == ElementType::INT64,
      .choices = each[axis],
      .step = step,
      .result = {result.as<void>(), result.width},
      .bad_samples = PointerTo<uint32_t>(l.site.bad_samples),
      .walk = l.WalkOver<3>(shape, {{table.strides[0], count(each, batch_axes),
                                     count(each, axis), 0, 1},
                                    {picks.strides[0], picked, 0, 1, 0},
                                    {1, 0, 0, 0, 0}})});
}

void Gather(Lowering& l) {
  const int batch = l.node.attributes().batch_dims;
  GatherAlong(l, 0,
              *CheckedAxis(l.node.attributes().axis, l.node.input(0).rank()),
              batch < 0 ? batch + l.node.input(1).rank() : batch);
}

void Lookup(Lowering& l) { GatherAlong(l, 1, 0, 0); }

}  // namespace

std::vector<Rule> MovementRules() {
  using enum OpCode;
  return {{RESHAPE, Reshape},
          {SQUEEZE, Reshape},
          {EXPAND_DIMS, Reshape},
          {TRANSPOSE, Transpose},
          {SPACE_TO_DEPTH, MoveBlocks},
          {DEPTH_TO_SPACE, MoveBlocks},
          {SLICE, TakeSlice<PlainSlice>},
          {STRIDED_SLICE, TakeSlice<StridedSlice>},
          {REVERSE_V2, Reverse},
          {CONCATENATION, Join},
          {PACK, Join},
          {UNPACK, Splitting(0, -1)},
          {SPLIT, Splitting(1, 0)},
          {SPLIT_V, Splitting(0, 2)},
          {PAD, Pad},
          {PADV2, Pad},
          {MIRROR_PAD, MirrorPad},
          {TILE, Tile},
          {BROADCAST_TO, Broadcasting(0)},
          {FILL, Broadcasting(1)},
          {SELECT, Select},
          {SELECT_V2, Select},
          {GATHER, Gather},
          {EMBEDDING_LOOKUP, Lookup}};
}

}  // namespace qcast::gpu
