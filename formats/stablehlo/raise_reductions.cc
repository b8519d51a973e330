// Reductions over whole axes, and over windows.

#include <algorithm>
#include <limits>

#include "formats/stablehlo/raise.h"
#include "ir/convert.h"
#include "ir/node.h"

namespace qcast::mlir {
namespace {

using enum OpCode;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct ReducerRow {
  std::string_view name;
  Reducer reducer;
  OpCode over_axes;
  OpCode of_two;
  OpCode in_region;
  double neutral;
};

constexpr ReducerRow kReducerRows[] = {
    {"stablehlo.add", Reducer::ADD, SUM, ADD, STABLEHLO_ADD, 0},
    {"stablehlo.multiply", Reducer::MUL, REDUCE_PROD, MUL, STABLEHLO_MULTIPLY,
     1},
    {"stablehlo.maximum", Reducer::MAXIMUM, REDUCE_MAX, MAXIMUM,
     STABLEHLO_MAXIMUM, -kInfinity},
    {"stablehlo.minimum", Reducer::MINIMUM, REDUCE_MIN, MINIMUM,
     STABLEHLO_MINIMUM, kInfinity},
    {"stablehlo.and", Reducer::ALL, REDUCE_ALL, LOGICAL_AND, STABLEHLO_AND, 1},
    {"stablehlo.or", Reducer::ANY, REDUCE_ANY, LOGICAL_OR, STABLEHLO_OR, 0}};

// Null unless LiteRT reduces that type so.
const ReducerRow* FindRow(Reducer reducer, ElementType type) {
  const ReducerRow* row =
      std::ranges::find(kReducerRows, reducer, &ReducerRow::reducer);
  const bool is_logical = reducer == Reducer::ALL || reducer == Reducer::ANY;
  const bool fits = is_logical ? type == ElementType::BOOL
                               : type == ElementType::FLOAT32 ||
                                     type == ElementType::INT32 ||
                                     type == ElementType::INT64;
  return row != std::end(kReducerRows) && fits ? row : nullptr;
}

// What a region that only compares and chooses returns for these numbers.
std::vector<double> Try(const Region& region,
                        const std::vector<double>& arguments) {
  std::map<ValueId, double> values;
  for (size_t i = 0; i < arguments.size(); ++i)
    values[region.arguments[i]] = arguments[i];
  for (const Operation& op : region.operations) {
    std::vector<double> x;
    for (const ValueId id : op.operands) {
      if (!values.contains(id)) return {};
      x.push_back(values[id]);
    }
    if (&op == &region.operations.back()) return x;
    if (op.results.size() != 1 || x.size() < 2) return {};
    const std::string_view direction =
        op.attributes["comparison_direction"].text;
    double& y = values[op.results[0]];
    if (op.name == "stablehlo.compare") {
      y = x[0] == x[1]
              ? direction == "EQ" || direction == "GE" || direction == "LE"
              : direction == "NE" ||
                    direction.starts_with(x[0] < x[1] ? 'L' : 'G');
    } else if (op.name == "stablehlo.select") {
      y = x[0] != 0 ? x[1] : x.back();
    } else if (op.name == "stablehlo.or" || op.name == "stablehlo.maximum") {
      y = std::max(x[0], x[1]);
    } else if (op.name == "stablehlo.and" || op.name == "stablehlo.minimum") {
      y = std::min(x[0], x[1]);
    } else {
      return {};
    }
  }
  return {};
}

// Whether a region of two values and their indices takes the one that is
// further towards `sign`, and of equal ones the first.
bool TakesExtreme(const Region& region, double sign) {
  if (region.arguments.size() != 4) return false;
  for (const double other : {-2 * sign, 0.0, 2 * sign}) {
    for (const double index : {4, 6}) {
      const bool wins = other * sign > 0 || (other == 0 && index < 5);
      if (Try(region, {0, 5, other, index}) !=
          (wins ? std::vector{other, index} : std::vector<double>{0, 5})) {
        return false;
      }
    }
  }
  return true;
}

bool Counts(const GraphBuilder& builder, const Value& value, int axis) {
  const auto numbers = ConstantInts(builder.graph(), value.id);
  const Operator* producer = builder.Producer(value.id);
  return value.layout == Layout{axis} &&
         (numbers ? std::ranges::equal(*numbers, PlainLayout(value.shape[axis]))
                  : producer != nullptr && producer->code == RANGE);
}

// The reduced axes stay, as spare ones, since a broadcast usually follows.
Value Reduce(GraphBuilder& builder, OpCode code, const Value& value,
             const Axes& axes) {
  Layout layout = builder.FullLayout(value);
  TensorId id = builder.Dense(value, layout);
  const Axes others = OtherAxes(value.rank(), axes);
  std::vector<int> positions;
  for (int i = 0; i < std::ssize(layout); ++i) {
    int& axis = layout[i];
    const bool stays = std::ranges::count(others, axis) > 0;
    if (!stays && axis != kSpare && value.shape[axis] != 1)
      positions.push_back(i);
    axis = stays ? PositionOf(axis, others) : kSpare;
  }
  if (!positions.empty()) {
    id = builder.Emit(code, {id, builder.Ints(positions)}, {.keep_dims = true});
  }
  return builder.View(id, layout);
}

absl::StatusOr<Values> RaiseArgExtreme(Site& site, const Axes& axes) {
  GraphBuilder& builder = site.builder;
  const Value& value = site.operands[0];
  if (site.operands.size() != 4 || axes.size() != 1 ||
      site.op.regions.size() != 1 || site.op.results.size() != 2 ||
      !Counts(builder, site.operands[1], axes[0]) ||
      (builder.type(value.id) != ElementType::FLOAT32 &&
       builder.type(value.id) != ElementType::INT32)) {
    return Unsupported("");
  }
  const bool is_max = TakesExtreme(site.op.regions[0], 1);
  if (!is_max && !TakesExtreme(site.op.regions[0], -1)) return Unsupported("");
  const TensorId places = builder.Emit(
      is_max ? ARG_MAX : ARG_MIN, {builder.Dense(value), builder.Ints(axes)},
      {}, builder.type(site.operands[1].id));
  return Values{Reduce(builder, is_max ? REDUCE_MAX : REDUCE_MIN, value, axes),
                builder.Whole(places)};
}

class WindowReduction {
 public:
  explicit WindowReduction(Site& site)
      : site_(site), builder_(site.builder), value_(site.operands[0]) {}

  Raised Raise() {
    const ElementType type = builder_.type(value_.id);
    const ReducerRow* row = FindRow(ReducerOf(site_.op), type);
    if (row == nullptr || site_.operands.size() != 2) return Unsupported("");
    QCAST_RETURN_IF_ERROR(Read());
    const std::optional<double> start = builder_.ScalarOf(site_.operands[1]);
    const bool is_plain = std::ranges::count(Joined(spreads_, dilations_), 1) ==
                          int64_t{2} * value_.rank();
    if (is_plain && row->reducer == Reducer::ADD && start == 0) {
      if (const auto sums = AsCumulativeSum()) return *sums;
    }
    if (is_plain && type == ElementType::FLOAT32 && FindImageLayout() &&
        (row->reducer == Reducer::ADD
             ? start == 0
             : row->reducer == Reducer::MAXIMUM && StartsLowest())) {
      return Pool(row->reducer == Reducer::ADD);
    }
    const auto wide = [](const Axes& list) {
      return Attributes::Ints(list.begin(), list.end());
    };
    Attributes attributes = {.window_dimensions = wide(sizes_),
                             .window_strides = wide(strides_),
                             .base_dilations = wide(spreads_),
                             .window_dilations = wide(dilations_),
                             .window_padding = wide(pads_),
                             .region = row->reducer};
    QCAST_ASSIGN_OR_RETURN(attributes.body_subgraph_index,
                           AddReducer(site_, row->reducer, type));
    const TensorId id = builder_.Dense(value_);
    return builder_.Whole(builder_.Emit(STABLEHLO_REDUCE_WINDOW,
                                        {id, builder_.Dense(site_.operands[1])},
                                        attributes));
  }

 private:
  absl::Status Read() {
    const int rank = value_.rank();
    QCAST_ASSIGN_OR_RETURN(sizes_, NumbersOf(site_["window_dimensions"], rank));
    QCAST_ASSIGN_OR_RETURN(strides_,
                           NumbersOf(site_["window_strides"], rank, 1));
    QCAST_ASSIGN_OR_RETURN(spreads_,
                           NumbersOf(site_["base_dilations"], rank, 1));
    QCAST_ASSIGN_OR_RETURN(dilations_,
                           NumbersOf(site_["window_dilations"], rank, 1));
    QCAST_ASSIGN_OR_RETURN(pads_,
                           NumbersOf(site_["padding"], int64_t{2} * rank, 0));
    for (int axis = 0; axis < rank; ++axis) {
      QCAST_REQUIRE(sizes_[axis] > 0 && strides_[axis] > 0,
                    "its window is not valid");
      if (sizes_[axis] > 1 || strides_[axis] > 1 || before(axis) != 0 ||
          after(axis) != 0) {
        sliding_.push_back(axis);
      }
    }
    return absl::OkStatus();
  }

  // As a float, or as a code of its operand's type.
  bool StartsLowest() const {
    const Value& start = site_.operands[1];
    const TensorId code = builder_.CodesOf(start.id);
    const TensorId codes = builder_.CodesOf(value_.id);
    if (code == kNoTensor || codes == kNoTensor) {
      return builder_.ScalarOf(start).value_or(0) <=
             std::numeric_limits<float>::lowest();
    }
    const Tensor& lowest = builder_.tensor(code);
    return lowest.is_constant() && lowest.num_elements() == 1 &&
           ToFloat32(lowest)->values<float>()[0] <=
               builder_.tensor(codes).quantization->range().min;
  }

  int before(size_t axis) const { return pads_[2 * axis]; }
  int after(size_t axis) const { return pads_[2 * axis + 1]; }

  std::optional<Value> AsCumulativeSum() {
    if (sliding_.size() != 1) return std::nullopt;
    const int axis = sliding_[0];
    const int size = sizes_[axis];
    if (size != value_.shape[axis] || strides_[axis] != 1 ||
        std::min(before(axis), after(axis)) != 0 ||
        before(axis) + after(axis) != size - 1) {
      return std::nullopt;
    }
    const TensorId id = builder_.Dense(value_);
    return builder_.Whole(
        builder_.Emit(CUMSUM, {id, builder_.Scalar(axis, ElementType::INT32)},
                      {.reverse = before(axis) == 0}));
  }

  // Four axes, of which only the middle ones slide.
  bool FindImageLayout() {
    const auto slides = [&](int axis) {
      return std::ranges::count(sliding_, axis) > 0;
    };
    layout_ = builder_.FullLayout(value_);
    if (layout_.size() == 4 && !slides(layout_[0]) && !slides(layout_[3]))
      return true;
    Axes others = OtherAxes(value_.rank(), sliding_);
    while (others.size() + sliding_.size() > 4 && !others.empty() &&
           value_.shape[others[0]] == 1) {
      others.erase(others.begin());
    }
    if (sliding_.size() > 2 || others.size() + sliding_.size() > 4)
      return false;
    layout_.assign(4, kSpare);
    std::ranges::copy_backward(sliding_, layout_.begin() + 3);
    for (const int axis : others) {
      layout_[axis == others.back() && axis != others[0]
                  ? 3
                  : PositionOf(kSpare, layout_)] = axis;
    }
    return true;
  }

  Value Pool(bool sums) {
    TensorId image = builder_.Dense(value_, layout_);
    const Axes middle = {layout_[1], layout_[2]};
    const std::vector<int> sizes = Picked(sizes_, middle);
    const std::vector<int> strides = Picked(strides_, middle);
    std::vector<int> low(4);
    std::vector<int> high(4);
    for (const int i : {1, 2}) {
      if (layout_[i] == kSpare) continue;
      low[i] = before(layout_[i]);
      high[i] = after(layout_[i]);
    }
    Attributes attributes = {.padding = Padding::VALID,
                             .stride_h = strides[0],
                             .stride_w = strides[1],
                             .filter_height = sizes[0],
                             .filter_width = sizes[1]};
    if (!sums) {
      attributes.padding = PadForWindow(builder_, image, sizes, strides,
                                        {low[1], high[1], low[2], high[2]},
                                        builder_.Dense(site_.operands[1]));
      return builder_.View(builder_.Emit(MAX_POOL_2D, {image}, attributes),
                           layout_, value_.rank());
    }
    // With SAME, an average would not count the padding.
    const TensorId means = builder_.Emit(
        AVERAGE_POOL_2D, {Pad(builder_, image, low, high)}, attributes);
    const TensorId count =
        builder_.Scalar(OpenProduct(sizes), ElementType::FLOAT32);
    return builder_.View(builder_.Emit(MUL, {means, count}), layout_,
                         value_.rank());
  }

  Site& site_;
  GraphBuilder& builder_;
  const Value& value_;
  std::vector<int> sizes_;
  std::vector<int> strides_;
  std::vector<int> spreads_;
  std::vector<int> dilations_;
  std::vector<int> pads_;
  Axes sliding_;
  Layout layout_;
};

}  // namespace

Reducer ReducerOf(const Operation& op) {
  std::string_view name = op.attributes["applies"].text;
  if (op.regions.size() == 1 && op.regions[0].arguments.size() == 2) {
    const Region& region = op.regions[0];
    const std::vector<Operation>& steps = region.operations;
    if (steps.size() == 1 &&
        steps[0].operands == std::vector{region.arguments[1]}) {
      return Reducer::REPLACE;
    }
    if (steps.size() == 2 && steps[1].operands == steps[0].results &&
        std::ranges::is_permutation(steps[0].operands, region.arguments)) {
      name = steps[0].name;
    }
  }
  const ReducerRow* row =
      std::ranges::find(kReducerRows, name, &ReducerRow::name);
  return row != std::end(kReducerRows) ? row->reducer : Reducer::UNSUPPORTED;
}

absl::StatusOr<int> AddReducer(Site& site, Reducer reducer, ElementType type) {
  const ReducerRow* row = FindRow(reducer, type);
  if (row == nullptr && reducer != Reducer::REPLACE) return Unsupported("");
  if (type == ElementType::BOOL) return Unsupported("");
  return site.importer.AddSubgraph("reducer", [&](GraphBuilder& builder) {
    builder.Begin("reducer");
    const TensorId first = builder.Input({.type = type, .has_rank = true});
    const TensorId second = builder.Input({.type = type, .has_rank = true});
    return Values{builder.Whole(
        row != nullptr ? builder.Emit(row->in_region, {first, second})
                       : second)};
  });
}

absl::StatusOr<Values> RaiseReduce(Site& site) {
  GraphBuilder& builder = site.builder;
  QCAST_REQUIRE(site.operands.size() >= 2, "it has too few operands");
  const Value& value = site.operands[0];
  QCAST_ASSIGN_OR_RETURN(const Axes axes,
                         AxesOf(site["dimensions"], value.rank()));
  if (site.operands.size() > 2) return RaiseArgExtreme(site, axes);
  const ReducerRow* row = FindRow(ReducerOf(site.op), builder.type(value.id));
  if (row == nullptr) return Unsupported("");
  Value start = site.operands[1];
  QCAST_REQUIRE(start.rank() == 0, "it starts with no scalar");
  const Value result = Reduce(builder, row->over_axes, value, axes);
  if (builder.ScalarOf(start) == row->neutral || !builder.ok())
    return Values{result};
  start.shape = result.shape;
  return Values{Elementwise(builder, row->of_two, {start, result})};
}

absl::StatusOr<Values> RaiseTopK(Site& site, const Attribute& k) {
  GraphBuilder& builder = site.builder;
  QCAST_ASSIGN_OR_RETURN(const auto count, NumbersOf(k, 1));
  QCAST_REQUIRE(site.operands.size() == 1 && site.op.results.size() == 2,
                "it takes one operand, and has two results");
  const TensorId x = builder.Dense(site.operands[0]);
  const std::vector<TensorId> results =
      builder.Emit({TOPK_V2, {x, builder.Scalar(count[0], ElementType::INT32)}},
                   site.results());
  return Values{builder.Whole(results[0]), builder.Whole(results[1])};
}

Raised RaiseReduceWindow(Site& site) { return WindowReduction(site).Raise(); }

}  // namespace qcast::mlir
