// Constants, and the operations that only move all of their operands' elements.

#include <algorithm>
#include <numeric>

#include "formats/stablehlo/raise.h"
#include "ir/rearrange.h"

namespace qcast::mlir {
namespace {

using enum OpCode;

// The same tensor, for a value in which axis i has become axes[i].
Value Remapped(const Value& value, const Axes& axes, Shape shape) {
  Value result = {value.id, Picked(axes, value.layout, kSpare),
                  std::move(shape)};
  for (const auto& [axis, size] : value.sizes) {
    if (axes[axis] != kSpare) result.sizes[axes[axis]] = size;
  }
  return result;
}

// Takes the open sizes of a result from the operand that lists its shape.
absl::Status TakeSizes(Site& site, Value& result) {
  if (std::ranges::count(result.shape, kOpen) == 0) return absl::OkStatus();
  QCAST_REQUIRE(site.op.name.starts_with("stablehlo.dynamic_"),
                "its result has an open size");
  GraphBuilder& builder = site.builder;
  const std::vector<Size> sizes =
      builder.Sizes(builder.Dense(site.operands.back()));
  QCAST_REQUIRE(sizes.size() == result.shape.size(),
                "its shape has another rank");
  for (int axis = 0; axis < result.rank(); ++axis) {
    if (result.shape[axis] != kOpen) continue;
    result.sizes[axis] = builder.ListOf({sizes[axis]});
    if (!sizes[axis].is_of_input) builder.NoteOtherOpenSize();
  }
  return absl::OkStatus();
}

Axes LongAxes(const Shape& shape) {
  Axes axes = PlainLayout(std::ssize(shape));
  std::erase_if(axes, [&](int axis) { return shape[axis] == 1; });
  return axes;
}

bool AreZeros(const std::vector<int>& numbers) {
  return std::ranges::count(numbers, 0) == std::ssize(numbers);
}

absl::StatusOr<std::vector<int>> PadAmounts(Site& site, size_t operand,
                                            const char* attribute) {
  const int rank = site.operands[0].rank();
  if (site.operands.size() == 2) return NumbersOf(site[attribute], rank);
  QCAST_REQUIRE(site.operands.size() == 5,
                "it has the wrong number of operands");
  std::vector<int> amounts;
  for (const Size& size :
       site.builder.Sizes(site.builder.Dense(site.operands[operand]))) {
    if (!size.fixed || !std::in_range<int16_t>(*size.fixed))
      return Unsupported("");
    amounts.push_back(static_cast<int>(*size.fixed));
  }
  QCAST_REQUIRE(std::ssize(amounts) == rank,
                "its amounts do not fit its operand");
  return amounts;
}

}  // namespace

Raised RaiseConstant(Site& site) {
  QCAST_ASSIGN_OR_RETURN(Tensor values, site.importer.Constant(site["value"]));
  const Tensor declared = site.result();
  QCAST_REQUIRE(BitWidth(values.type) == BitWidth(declared.type) &&
                    site["value"].type.tensor->shape == declared.open_shape(),
                "its values do not fit its type");
  values.has_rank = true;
  if (declared.quantization) {
    // Each channel needs codes of its own.
    if (declared.quantization->axis() && values.shape != declared.shape) {
      site.importer.budget() -= declared.num_bytes();
      QCAST_REQUIRE(site.importer.budget() >= 0,
                    "the module's constants are too large");
      values = BroadcastTo(values, declared.shape);
    }
    values.type = declared.type;
    values.quantization = declared.quantization;
  }
  Value value = site.builder.Whole(site.builder.Add(std::move(values)));
  value.shape = declared.shape;
  return value;
}

Raised RaiseIota(Site& site) {
  GraphBuilder& builder = site.builder;
  Value value = {.shape = site.shape()};
  QCAST_ASSIGN_OR_RETURN(value.layout,
                         AxesOf(site["iota_dimension"], value.rank()));
  QCAST_REQUIRE(value.layout.size() == 1, "it needs one axis");
  QCAST_RETURN_IF_ERROR(TakeSizes(site, value));
  const int axis = value.layout[0];
  const ElementType type = site.result().type;
  if (!VisitElementType(type, [](auto) {}) || type == ElementType::UINT64) {
    return Unsupported("");
  }
  constexpr int kMostStored = 1 << 16;
  const int size = value.shape[axis];
  if (size != kOpen && size <= kMostStored) {
    VisitElementType(type, [&]<typename T>(T) {
      std::vector<T> numbers(size);
      std::iota(numbers.begin(), numbers.end(), T{0});
      value.id =
          builder.Add(MakeConstant("", type, {size}, std::move(numbers)));
    });
    return value;
  }
  const auto scalar = [&](TensorId list) { return builder.Reshape(list, {}); };
  const TensorId end = size == kOpen ? value.sizes[axis] : builder.Ints({size});
  value.id = builder.Cast(
      builder.EmitShaped(
          {RANGE,
           {scalar(builder.Ints({0})), scalar(end), scalar(builder.Ints({1}))}},
          {size}, ElementType::INT32),
      type);
  return value;
}

Raised RaiseDimensionSize(Site& site) {
  GraphBuilder& builder = site.builder;
  QCAST_ASSIGN_OR_RETURN(const Axes axis,
                         AxesOf(site["dimension"], site.operands[0].rank()));
  QCAST_REQUIRE(axis.size() == 1, "it needs one axis");
  return builder.View(
      builder.ListOf({builder.SizeOf(site.operands[0], axis[0])}), {kSpare});
}

Raised RaiseBroadcast(Site& site) {
  const Value& operand = site.operands[0];
  const Shape shape = site.shape();
  const auto rank = static_cast<int>(shape.size());
  QCAST_ASSIGN_OR_RETURN(Axes axes, AxesOf(site["broadcast_dimensions"], rank));
  if (site.op.attributes.has("broadcast_sizes")) {
    axes = PlainLayout(rank);
    axes.erase(axes.begin(), axes.end() - std::min(rank, operand.rank()));
  }
  QCAST_REQUIRE(
      axes.size() == operand.shape.size() &&
          std::ranges::equal(operand.shape, Picked(shape, axes),
                             [](int from, int to) {
                               return from == 1 || AreCompatible({from}, {to});
                             }),
      "cannot broadcast ", ToString(operand.shape), " to ", ToString(shape));
  Value result = Remapped(operand, axes, shape);
  QCAST_RETURN_IF_ERROR(TakeSizes(site, result));
  return result;
}

Raised RaiseTranspose(Site& site) {
  const Value& operand = site.operands[0];
  QCAST_ASSIGN_OR_RETURN(const Axes order,
                         AxesOf(site["permutation"], operand.rank()));
  QCAST_REQUIRE(order.size() == operand.shape.size(),
                "it does not name every axis");
  Axes places;
  for (int axis = 0; axis < operand.rank(); ++axis) {
    places.push_back(PositionOf(axis, order));
  }
  return Remapped(operand, places, Picked(operand.shape, order));
}

Raised RaiseReshape(Site& site) {
  GraphBuilder& builder = site.builder;
  const Value& operand = site.operands[0];
  const Shape shape = site.shape();
  const Axes from = LongAxes(operand.shape);
  const Axes to = LongAxes(shape);
  const auto open = std::ranges::count(shape, kOpen);
  if (open <= 1 && Picked(operand.shape, from) == Picked(shape, to)) {
    Axes places(operand.rank(), kSpare);
    for (size_t i = 0; i < from.size(); ++i) places[from[i]] = to[i];
    return Remapped(operand, places, shape);
  }
  if (open == 0 && builder.tensor(operand.id).num_elements() == 1 &&
      OpenProduct(operand.shape) == OpenProduct(shape)) {
    return Remapped(operand, Axes(operand.rank(), kSpare), shape);
  }
  if (open == 1 && !KeepsOpenAxes(operand.shape, shape))
    builder.NoteOtherOpenSize();
  const TensorId id = builder.Dense(operand);
  if (open <= 1) return builder.Whole(builder.Reshape(id, shape));
  QCAST_REQUIRE(site.operands.size() == 2, "its result has open sizes");
  const TensorId sizes =
      builder.Cast(builder.Dense(site.operands[1]), ElementType::INT32);
  return builder.Whole(
      builder.EmitShaped({RESHAPE, {id, sizes}}, shape, builder.type(id)));
}

Raised RaiseConcatenate(Site& site) {
  GraphBuilder& builder = site.builder;
  Values parts = site.operands;
  const int rank = parts[0].rank();
  QCAST_ASSIGN_OR_RETURN(const Axes axis, AxesOf(site["dimension"], rank));
  QCAST_REQUIRE(
      axis.size() == 1 &&
          std::ranges::count(parts, rank, &Value::rank) == std::ssize(parts),
      "its operands do not fit one another");
  // LiteRT does not take every empty tensor.
  std::erase_if(parts,
                [&](const Value& part) { return part.shape[axis[0]] == 0; });
  if (parts.size() < 2) return parts.empty() ? site.operands[0] : parts[0];
  const Layout layout = rank == 1
                            ? Layout{0}
                            : builder.FullLayout(*std::ranges::min_element(
                                  parts, {}, [&](const Value& part) {
                                    return builder.is_known(part.id);
                                  }));
  std::vector<TensorId> inputs;
  for (const Value& part : parts) {
    int64_t budget = 1 << 10;
    inputs.push_back(builder.Dense(part, layout, &budget));
    if (part.shape[axis[0]] == kOpen) builder.NoteOtherOpenSize();
  }
  return builder.View(builder.Emit(CONCATENATION, inputs,
                                   {.axis = PositionOf(axis[0], layout)}),
                      layout);
}

TensorId Pad(GraphBuilder& builder, TensorId id, std::vector<int> low,
             std::vector<int> high, TensorId fill) {
  if (!builder.ok()) return id;
  const Shape from = builder.shape(id);
  std::vector<int> pads;
  std::vector<int> starts;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    pads.insert(pads.end(), {std::max(low[axis], 0), std::max(high[axis], 0)});
    starts.push_back(std::max(-low[axis], 0));
    if (from[axis] != kOpen || (low[axis] == 0 && high[axis] == 0)) continue;
    builder.NoteOtherOpenSize();
    if (std::min(low[axis], high[axis]) < 0) builder.Fail(Unsupported(""));
  }
  if (!AreZeros(pads)) {
    const TensorId amounts =
        builder.Reshape(builder.Ints(pads), {static_cast<int>(from.size()), 2});
    const bool is_zero = fill == kNoTensor || builder.ScalarOf({fill}) == 0;
    id = is_zero ? builder.Emit(PAD, {id, amounts})
                 : builder.Emit(PADV2, {id, amounts, fill});
  }
  if (!builder.ok()) return id;
  Shape sizes = builder.shape(id);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == kOpen) continue;
    sizes[axis] =
        std::max(sizes[axis] - starts[axis] + std::min(high[axis], 0), 0);
  }
  return Slice(builder, id, starts, sizes);
}

TensorId Spread(GraphBuilder& builder, TensorId id,
                const std::vector<int>& gaps, TensorId fill) {
  if (AreZeros(gaps)) return id;
  builder.NoteOtherOpenSize();
  return builder.Emit(STABLEHLO_PAD, {id, fill},
                      {.edge_padding_low = Attributes::Ints(gaps.size()),
                       .edge_padding_high = Attributes::Ints(gaps.size()),
                       .interior_padding = {gaps.begin(), gaps.end()}});
}

Raised RaisePad(Site& site) {
  GraphBuilder& builder = site.builder;
  QCAST_ASSIGN_OR_RETURN(const auto low,
                         PadAmounts(site, 2, "edge_padding_low"));
  QCAST_ASSIGN_OR_RETURN(const auto high,
                         PadAmounts(site, 3, "edge_padding_high"));
  QCAST_ASSIGN_OR_RETURN(const auto gaps,
                         PadAmounts(site, 4, "interior_padding"));
  QCAST_REQUIRE(site.operands[1].rank() == 0, "it fills with no scalar");
  const Layout layout = builder.FullLayout(site.operands[0]);
  const TensorId fill = builder.Dense(site.operands[1]);
  const TensorId spread =
      Spread(builder, builder.Dense(site.operands[0], layout),
             Picked(gaps, layout, 0), fill);
  return builder.View(Pad(builder, spread, Picked(low, layout, 0),
                          Picked(high, layout, 0), fill),
                      layout);
}

Raised RaiseReverse(Site& site) {
  GraphBuilder& builder = site.builder;
  Value value = site.operands[0];
  QCAST_ASSIGN_OR_RETURN(const Axes axes,
                         AxesOf(site["dimensions"], value.rank()));
  // LiteRT reverses only neighbouring axes at once.
  for (const int axis : axes) {
    const int position = PositionOf(axis, value.layout);
    if (!builder.ok() || position == std::ssize(value.layout)) continue;
    value.id = builder.Emit(REVERSE_V2, {value.id, builder.Ints({position})});
  }
  return value;
}

}  // namespace qcast::mlir
