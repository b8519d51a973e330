// The operators that work over axes and windows.

#include <algorithm>

#include "absl/strings/str_join.h"
#include "formats/stablehlo/lower.h"
#include "ir/geometry.h"
#include "ir/stablehlo.h"

namespace qcast::stablehlo {
namespace {

using enum OpCode;

constexpr std::tuple<OpCode, Reducer, const char*> kReductions[] = {
    {MEAN, Reducer::ADD, "add"},
    {SUM, Reducer::ADD, "add"},
    {REDUCE_PROD, Reducer::MUL, "multiply"},
    {REDUCE_MAX, Reducer::MAXIMUM, "maximum"},
    {REDUCE_MIN, Reducer::MINIMUM, "minimum"},
    {REDUCE_ALL, Reducer::ALL, "and"},
    {REDUCE_ANY, Reducer::ANY, "or"}};

// Null for one that only replaces.
const char* NameOf(Reducer reducer) {
  for (const auto& [code, own, name] : kReductions) {
    if (own == reducer) return name;
  }
  return nullptr;
}

struct Windows {
  std::vector<int> sizes;
  std::vector<int> strides;
  std::vector<int> pads;  // Before and after each axis.
  std::string more;       // Attributes.
};

Value ReduceWindows(Emitter& out, const char* name, const Value& x,
                    const Value& start, const Windows& windows,
                    const Shape& shape) {
  std::vector<std::string> pairs;
  for (size_t i = 0; i < windows.pads.size(); i += 2) {
    pairs.push_back(ListText({windows.pads[i], windows.pads[i + 1]}));
  }
  return out.Op(
      "reduce_window", {x, start}, x.With(shape),
      absl::StrCat("padding = dense<[", absl::StrJoin(pairs, ", "),
                   "]> : tensor<", pairs.size(),
                   "x2xi64>, window_dimensions = ", ArrayText(windows.sizes),
                   ", window_strides = ", ArrayText(windows.strides),
                   windows.more),
      {out.Reducer(name, x)});
}

absl::StatusOr<Value> Pool(const Site& site) {
  Emitter& out = site.out;
  QCAST_ASSIGN_OR_RETURN(const Window window, PoolWindow(site.node));
  const auto& [rows, columns] = window;
  const Windows windows = {{1, rows.filter, columns.filter, 1},
                           {1, rows.stride, columns.stride, 1},
                           {0, 0, rows.pad_before, rows.pad_after(),
                            columns.pad_before, columns.pad_after(), 0, 0}};
  const Shape& shape = site.outputs[0].shape;
  if (site.attributes().padding == Padding::SAME &&
      OpenProduct({shape[1], shape[2]}) == kOpen &&
      (site.op.code != MAX_POOL_2D || rows.stride * columns.stride != 1)) {
    return Unsupported("its padding depends on an open size");
  }
  if (site.op.code == MAX_POOL_2D) {
    const Value x = site.data(0);
    const Value start = x.quantization
                            ? out.Splat(-Range::kInfinity, x.With(Shape()))
                            : NeutralOf("maximum", x.type);
    return Activate(site,
                    ReduceWindows(out, "maximum", x, start, windows, shape));
  }
  const Value sums =
      ReduceWindows(out, "add", site.real(0), Scalar(0, ElementType::FLOAT32),
                    windows, shape);
  // The padding does not count.
  std::vector<float> counts;
  for (int y = 0; y < rows.output; ++y) {
    for (int x = 0; x < columns.output; ++x) {
      const auto [top, bottom] = rows.Covered(y);
      const auto [left, right] = columns.Covered(x);
      counts.push_back(static_cast<float>((bottom - top) * (right - left)));
    }
  }
  if (std::ranges::adjacent_find(counts, std::not_equal_to()) == counts.end()) {
    return Activate(site,
                    out.Binary("divide", sums, counts.empty() ? 1 : counts[0]));
  }
  return Activate(site, out.Binary("divide", sums,
                                   {{rows.output, columns.output, 1},
                                    ElementType::FLOAT32,
                                    {},
                                    Buffer::Own(std::move(counts))}));
}

// It pads first, since runtimes differ in whether padding counts as the start.
absl::StatusOr<Value> GeneralWindows(const Site& site) {
  QCAST_ASSIGN_OR_RETURN(const SlidingWindows sliding,
                         SlidingWindows::Of(site.node));
  const Value x = site.real(0);
  const Value start = site.out.Reshape(site.real(1), {});
  std::vector<int> gaps = Narrow(sliding.spread.steps);
  std::vector<int> high;
  for (int axis = 0; axis < x.rank(); ++axis) {
    --gaps[axis];
    const auto& pads = site.attributes().window_padding;
    high.push_back(pads.empty() ? 0 : static_cast<int>(pads[2 * axis + 1]));
  }
  return ReduceWindows(
      site.out, NameOf(sliding.reducer),
      site.out.Pad(x, start, Narrow(sliding.spread.starts), high, gaps), start,
      {Narrow(sliding.sizes), Narrow(sliding.strides),
       std::vector<int>(2 * high.size()),
       ", window_dilations = " + ArrayText(Narrow(sliding.dilations))},
      site.outputs[0].shape);
}

absl::StatusOr<Value> Scatter(const Site& site) {
  QCAST_ASSIGN_OR_RETURN(const IndexedWindows windows,
                         IndexedWindows::Of(site.node));
  if (windows.CanOverhang())
    return Unsupported("its windows could overhang its input");
  Emitter& out = site.out;
  const Attributes& attributes = site.attributes();
  const Values operands = {site.real(0), site.stored(1), site.real(2)};
  const Value scalar = operands[0].With(Shape());
  const char* name = NameOf(attributes.region);
  return out.Op(
      "scatter", operands, operands[0],
      absl::StrCat("scatter_dimension_numbers = "
                   "#stablehlo.scatter<update_window_dims = ",
                   ListText(Narrow(attributes.update_window_dims)),
                   ", inserted_window_dims = ",
                   ListText(Narrow(attributes.inserted_window_dims)),
                   ", scatter_dims_to_operand_dims = ",
                   ListText(Narrow(attributes.scatter_dims_to_operand_dims)),
                   ", index_vector_dim = ", attributes.index_vector_dim, ">"),
      {name != nullptr ? out.Reducer(name, scalar)
                       : out.Region({scalar, scalar}, [](const Values& pair) {
                           return Values{pair[1]};
                         })});
}

absl::StatusOr<Value> CumulativeSum(const Site& site, int axis) {
  const Value x = site.real(0);
  const int size = x.shape[axis];
  if (size == kOpen) return Unsupported("its axis is open");
  Windows windows = {std::vector(x.rank(), 1), std::vector(x.rank(), 1),
                     std::vector<int>(2 * x.shape.size())};
  const Attributes& attributes = site.attributes();
  windows.sizes[axis] = size;
  windows.pads[2 * axis + attributes.reverse] = size - !attributes.exclusive;
  windows.pads[2 * axis + !attributes.reverse] = attributes.exclusive ? -1 : 0;
  return ReduceWindows(site.out, "add", x, Scalar(0, x.type), windows, x.shape);
}

// The first place that holds the extreme.
Value PlaceOfExtreme(const Site& site, int axis) {
  Emitter& out = site.out;
  const Value x = site.real(0);
  const Value extreme = out.Reduce(
      site.op.code == ARG_MAX ? "maximum" : "minimum", x, {axis}, true);
  const Value is_extreme = out.Compare("EQ", x, extreme);
  const Value places = out.Select(is_extreme, out.Iota(x, axis),
                                  NeutralOf("minimum", ElementType::INT32));
  return out.Convert(out.Reduce("minimum", places, {axis}, false),
                     site.outputs[0].type);
}

Values TopK(const Site& site) {
  Emitter& out = site.out;
  const Value x = site.real(0);
  const int axis = x.rank() - 1;
  const Value places = out.Iota(x, axis);
  const Value value = x.With(Shape());
  const Value place = places.With(Shape());
  const std::string order =
      out.Region({value, value, place, place}, [&](const Values& pairs) {
        return Values{out.Compare("GT", pairs[0], pairs[1])};
      });
  Values sorted = out.Emit(
      "stablehlo.sort", {x, places}, {x, places},
      absl::StrCat("dimension = ", axis, " : i64, is_stable = true"), {order});
  for (Value& each : sorted)
    each = out.SliceAlong(each, axis, 0, site.outputs[0].shape.back());
  return {sorted[0], out.Convert(sorted[1], site.outputs[1].type)};
}

Value AlongLastAxis(const Site& site) {
  Emitter& out = site.out;
  const Value x = site.real(0);
  const Axes last = {x.rank() - 1};
  if (site.op.code == L2_NORMALIZATION) {
    constexpr double kLeastNorm = 1e-6;  // LiteRT's.
    const Value norm = out.Unary(
        "sqrt", out.Reduce("add", out.Binary("multiply", x, x), last, true));
    return out.Binary("divide", x, out.Binary("maximum", norm, kLeastNorm));
  }
  const float beta = site.op.code == SOFTMAX ? site.attributes().beta : 1;
  const Value logits = beta == 1 ? x : out.Binary("multiply", x, beta);
  const Value shifted =
      out.Binary("subtract", logits, out.Reduce("maximum", logits, last, true));
  const Value powers = out.Unary("exponential", shifted);
  const Value sum = out.Reduce("add", powers, last, true);
  return site.op.code == SOFTMAX
             ? out.Binary("divide", powers, sum)
             : out.Binary("subtract", shifted, out.Unary("log", sum));
}

Value OverAxes(const Site& site, const char* name, const Axes& axes) {
  Emitter& out = site.out;
  const Value x = site.real(0);
  const Value result = out.Reduce(name, x, axes, site.attributes().keep_dims);
  if (site.op.code != MEAN) return result;
  Shape sizes;
  for (const int axis : axes) sizes.push_back(x.shape[axis]);
  if (OpenProduct(sizes) != kOpen)
    return out.Binary("divide", result, OpenProduct(sizes));
  Value count = List({1});
  for (const int axis : axes)
    count = out.Binary("multiply", count, out.SizeOf(x, axis));
  return out.Binary("divide", result,
                    out.Convert(out.Reshape(count, {}), x.type));
}

absl::StatusOr<Value> LowerReducing(const Site& site) {
  const OpCode code = site.op.code;
  if (code == MAX_POOL_2D || code == AVERAGE_POOL_2D) return Pool(site);
  if (code == STABLEHLO_REDUCE_WINDOW || code == REDUCE_WINDOW)
    return GeneralWindows(site);
  if (code == STABLEHLO_SCATTER) return Scatter(site);
  if (code == SOFTMAX || code == LOG_SOFTMAX || code == L2_NORMALIZATION) {
    return AlongLastAxis(site);
  }
  const std::optional<Axes> axes = site.axes(1, site.node.input(0).rank());
  if (!axes) return Unsupported("");
  if (code == CUMSUM) return CumulativeSum(site, axes->front());
  if (code == ARG_MAX || code == ARG_MIN)
    return PlaceOfExtreme(site, axes->front());
  for (const auto& [own, reducer, name] : kReductions) {
    if (own == code) return OverAxes(site, name, *axes);
  }
  return Unsupported("");
}

}  // namespace

Lowered LowerReduction(const Site& site) {
  if (site.op.code == TOPK_V2) return TopK(site);
  QCAST_ASSIGN_OR_RETURN(Value result, LowerReducing(site));
  return Values{std::move(result)};
}

}  // namespace qcast::stablehlo
