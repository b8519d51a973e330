// Matrix products, convolutions, and the batch norm that follows them.

#include <algorithm>

#include "formats/stablehlo/raise.h"
#include "ir/geometry.h"

namespace qcast::mlir {
namespace {

using enum OpCode;

// One operand of a product.
struct Side {
  int SizeOf(const Axes& axes) const {
    return OpenProduct(Picked(value.shape, axes));
  }

  Value value;
  Axes batch;
  Axes summed;
  Axes free;
  Axes places;  // Of the free axes, in the result.
};

absl::StatusOr<Side> ReadSide(const Site& site, int index) {
  Side side = {site.operands[index]};
  const int rank = side.value.rank();
  const Attribute& numbers = site["dot_dimension_numbers"];
  const std::string name = index == 0 ? "lhs" : "rhs";
  QCAST_ASSIGN_OR_RETURN(side.batch,
                         AxesOf(numbers[name + "_batching_dimensions"], rank));
  QCAST_ASSIGN_OR_RETURN(
      side.summed, AxesOf(numbers[name + "_contracting_dimensions"], rank));
  if (site.op.name == "stablehlo.dot" && rank > 0) {
    side.summed = {index == 0 ? rank - 1 : 0};
  }
  side.free = OtherAxes(rank, side.batch, side.summed);
  QCAST_REQUIRE(side.free.size() + side.batch.size() + side.summed.size() ==
                    side.value.shape.size(),
                "it names an axis twice");
  return side;
}

// Lists the free axes in the order in which they lie.
void SortFreeAxes(const GraphBuilder& builder, Side& side) {
  Axes free = builder.FullLayout(side.value);
  std::erase_if(
      free, [&](int axis) { return std::ranges::count(side.free, axis) == 0; });
  Axes places;
  for (const int axis : free)
    places.push_back(side.places[PositionOf(axis, side.free)]);
  side.free = free;
  side.places = places;
}

Value Dense(Site& site, const Side& data, const Side& weights) {
  GraphBuilder& builder = site.builder;
  const Shape rows = Picked(data.value.shape, data.free);
  const int depth = weights.SizeOf(weights.summed);
  const TensorId x =
      builder.Reshape(builder.Dense(data.value, Joined(data.free, data.summed)),
                      Joined(rows.empty() ? Shape{1} : rows, {depth}));
  const TensorId matrix = builder.Reshape(
      builder.Dense(weights.value, Joined(weights.free, weights.summed),
                    &site.importer.budget()),
      {weights.SizeOf(weights.free), depth});
  const TensorId sums = builder.Emit(FULLY_CONNECTED, {x, matrix, kNoTensor},
                                     {.keep_num_dims = rows.size() > 1});
  return builder.View(
      builder.Reshape(sums,
                      Joined(rows, Picked(weights.value.shape, weights.free))),
      Joined(data.places, weights.places));
}

Value Batched(GraphBuilder& builder, const Side& left, const Side& right) {
  // Of LiteRT's kernel.
  constexpr size_t kMostBatchAxes = 3;
  const Shape batch = Picked(left.value.shape, left.batch);
  const Shape merged =
      batch.size() > kMostBatchAxes ? Shape{OpenProduct(batch)} : batch;
  const auto matrices = [&](const Side& side, const Axes& rows,
                            const Axes& columns) {
    return builder.Reshape(
        builder.Dense(side.value, Joined(side.batch, rows, columns)),
        Joined(merged, {side.SizeOf(rows), side.SizeOf(columns)}));
  };
  const TensorId first = matrices(left, left.free, left.summed);
  const TensorId product = builder.Emit(
      BATCH_MATMUL, {first, matrices(right, right.summed, right.free)});
  return builder.View(
      builder.Reshape(product,
                      Joined(batch, Picked(left.value.shape, left.free),
                             Picked(right.value.shape, right.free))),
      Joined(PlainLayout(std::ssize(batch)), left.places, right.places));
}

// The axes that "b, 0, 1, f" or "0, 1, i, o" names: that of the first letter,
// the spatial ones, and that of the second letter.
absl::StatusOr<Layout> ReadLayout(const Attribute& numbers, size_t index,
                                  int rank) {
  constexpr const char* kNames[][3] = {
      {"input_batch_dimension", "input_spatial_dimensions",
       "input_feature_dimension"},
      {"kernel_output_feature_dimension", "kernel_spatial_dimensions",
       "kernel_input_feature_dimension"},
      {"output_batch_dimension", "output_spatial_dimensions",
       "output_feature_dimension"}};
  Layout layout;
  if (numbers.kind == Attribute::Kind::kList && numbers.items.size() == 3) {
    const std::vector<Attribute>& letters = numbers.items[index].items;
    for (int place = 0; place < rank; ++place) {
      const std::string letter = place == 0          ? (index == 1 ? "o" : "b")
                                 : place == rank - 1 ? (index == 1 ? "i" : "f")
                                                     : absl::StrCat(place - 1);
      layout.push_back(static_cast<int>(
          std::ranges::find(letters, letter, &Attribute::text) -
          letters.begin()));
    }
  } else {
    for (const char* name : kNames[index]) {
      QCAST_ASSIGN_OR_RETURN(const Axes axes, AxesOf(numbers[name], rank));
      layout = Joined(layout, axes);
    }
  }
  QCAST_REQUIRE(std::ranges::is_permutation(layout, PlainLayout(rank)),
                "its dimension numbers do not fit its operands");
  return layout;
}

class Convolution {
 public:
  explicit Convolution(Site& site) : site_(site), builder_(site.builder) {}

  Raised Raise() {
    QCAST_RETURN_IF_ERROR(Read());
    image_ = builder_.Dense(site_.operands[0], layouts_[0]);
    filter_ = builder_.Dense(site_.operands[1], layouts_[1],
                             &site_.importer.budget());
    QCAST_RETURN_IF_ERROR(builder_.TakeStatus());
    const Shape filter = builder_.shape(filter_);
    QCAST_REQUIRE(
        IsStatic(builder_.tensor(filter_)) && groups_ > 0 &&
            builder_.shape(image_).back() == int64_t{filter.back()} * groups_,
        "its filter does not fit its input");
    for (size_t i = 0; i < strides_.size(); ++i) {
      QCAST_REQUIRE(std::min({strides_[i], dilations_[i], spreads_[i]}) > 0 &&
                        int64_t{filter[i + 1]} * dilations_[i] < 1 << 28,
                    "its window is not valid");
      extents_.push_back((filter[i + 1] - 1) * dilations_[i] + 1);
    }
    return builder_.View(IsTransposed() ? Transposed() : Plain(), layouts_[2]);
  }

 private:
  absl::Status Read() {
    const int rank = site_.operands[0].rank();
    QCAST_REQUIRE(rank >= 2 && site_.operands[1].rank() == rank,
                  "its operands differ in rank");
    QCAST_ASSIGN_OR_RETURN(const auto batches,
                           NumbersOf(site_["batch_group_count"], 1, 1));
    QCAST_ASSIGN_OR_RETURN(const auto groups,
                           NumbersOf(site_["feature_group_count"], 1, 1));
    groups_ = groups[0];
    if (rank > 5 || batches[0] != 1 || (rank == 5 && groups_ != 1))
      return Unsupported("");
    // Fewer than two spatial axes become an image of one row.
    const int missing = std::max(4 - rank, 0);
    for (size_t i = 0; i < 3; ++i) {
      QCAST_ASSIGN_OR_RETURN(layouts_[i],
                             ReadLayout(site_["dimension_numbers"], i, rank));
      layouts_[i].insert(layouts_[i].begin() + 1, missing, kSpare);
    }
    for (auto [list, name, each, absent] :
         {std::tuple(&strides_, "window_strides", 1, 1),
          {&dilations_, "rhs_dilation", 1, 1},
          {&spreads_, "lhs_dilation", 1, 1},
          {&reversals_, "window_reversal", 1, 0},
          {&pads_, "padding", 2, 0}}) {
      QCAST_ASSIGN_OR_RETURN(
          *list, NumbersOf(site_[name], int64_t{each} * (rank - 2), absent));
      list->insert(list->begin(), int64_t{each} * missing, absent);
    }
    return absl::OkStatus();
  }

  void Reverse(bool flips) {
    for (int i = 0; i < std::ssize(reversals_); ++i) {
      if ((reversals_[i] != 0) == flips) continue;
      filter_ = builder_.Emit(REVERSE_V2, {filter_, builder_.Ints({i + 1})});
    }
  }

  bool IsTransposed() const {
    const std::vector<int> ones = {1, 1};
    return spreads_ != ones && strides_ == ones && dilations_ == ones &&
           groups_ == 1 && IsStatic(builder_.tensor(image_), 1);
  }

  // It is the convolution with all the padding that a filter can reach into.
  TensorId Transposed() {
    Reverse(/*flips=*/true);
    Shape whole = builder_.shape(image_);
    Shape same = whole;
    std::vector<int> low(4);
    std::vector<int> high(4);
    bool is_same = true;
    for (size_t i = 0; i < 2; ++i) {
      const int crop = std::max(extents_[i] - spreads_[i], 0);
      low[i + 1] = pads_[2 * i] - (extents_[i] - 1);
      high[i + 1] = pads_[2 * i + 1] - (extents_[i] - 1);
      is_same = is_same && low[i + 1] == -crop / 2 &&
                low[i + 1] + high[i + 1] == spreads_[i] - extents_[i];
      same[i + 1] = std::min(OpenProduct({same[i + 1], spreads_[i]}), 1 << 30);
      whole[i + 1] = same[i + 1] - spreads_[i] + extents_[i];
    }
    Shape shape = is_same ? same : whole;
    shape[3] = builder_.shape(filter_)[0];
    const TensorId sizes = builder_.ListOf(
        {builder_.SizeOf(image_, 0), {shape[1]}, {shape[2]}, {shape[3]}});
    const std::vector<TensorId> inputs = {sizes, filter_, image_};
    const Attributes attributes = {
        .padding = is_same ? Padding::SAME : Padding::VALID,
        .stride_h = spreads_[0],
        .stride_w = spreads_[1]};
    const TensorId sums =
        shape[0] != kOpen
            ? builder_.Emit(TRANSPOSE_CONV, inputs, attributes)
            : builder_.EmitShaped({TRANSPOSE_CONV, inputs, {}, attributes},
                                  shape, ElementType::FLOAT32);
    return is_same ? sums : Pad(builder_, sums, low, high);
  }

  TensorId Plain() {
    Reverse(/*flips=*/false);
    std::vector<int> gaps = Joined({1}, spreads_, {1});
    for (int& gap : gaps) --gap;
    image_ = Spread(builder_, image_, gaps,
                    builder_.Scalar(0, ElementType::FLOAT32));
    const size_t h = strides_.size() - 2;
    Attributes attributes = {
        .padding = PadForWindow(builder_, image_, extents_, strides_, pads_),
        .stride_h = strides_[h],
        .stride_w = strides_[h + 1],
        .dilation_h_factor = dilations_[h],
        .dilation_w_factor = dilations_[h + 1]};
    if (!builder_.ok()) return image_;
    const Shape filter = builder_.shape(filter_);
    if (filter.size() == 5) {
      attributes.stride_d = strides_[0];
      attributes.dilation_d_factor = dilations_[0];
      return builder_.Emit(
          CONV_3D,
          {image_, builder_.Transpose(filter_, {1, 2, 3, 4, 0}), kNoTensor},
          attributes);
    }
    if (groups_ == 1 || filter[3] != 1) {
      return builder_.Emit(CONV_2D, {image_, filter_, kNoTensor}, attributes);
    }
    attributes.depth_multiplier = filter[0] / groups_;
    return builder_.Emit(
        DEPTHWISE_CONV_2D,
        {image_, builder_.Transpose(filter_, {3, 1, 2, 0}), kNoTensor},
        attributes);
  }

  Site& site_;
  GraphBuilder& builder_;
  Layout layouts_[3];  // Of the image, the filter and the result.
  int groups_ = 1;
  // By spatial axis.
  std::vector<int> strides_;
  std::vector<int> dilations_;
  std::vector<int> spreads_;
  std::vector<int> reversals_;
  std::vector<int> extents_;
  std::vector<int> pads_;  // Before and after.
  TensorId image_ = kNoTensor;
  TensorId filter_ = kNoTensor;
};

bool AreFloats(const Site& site) {
  return std::ranges::all_of(site.operands, [&](const Value& operand) {
    return site.builder.tensor(operand.id).is_float();
  });
}

}  // namespace

Padding PadForWindow(GraphBuilder& builder, TensorId& image,
                     const std::vector<int>& extents,
                     const std::vector<int>& strides,
                     const std::vector<int>& pads, TensorId fill) {
  if (!builder.ok()) return Padding::VALID;
  const Shape shape = builder.shape(image);
  std::vector<int> low(shape.size());
  std::vector<int> high(shape.size());
  bool is_same = std::ranges::count(pads, 0) < std::ssize(pads);
  for (size_t i = 0; i < extents.size(); ++i) {
    low[i + 1] = pads[2 * i];
    high[i + 1] = pads[2 * i + 1];
    const bool is_open = shape[i + 1] == kOpen;
    if (is_open) builder.NoteOtherOpenSize();
    const int size = is_open ? 1 : shape[i + 1];
    const auto same =
        Slide({.input = size, .filter = extents[i], .stride = strides[i]},
              {.padding = Padding::SAME});
    const int64_t spare = int64_t{size} + low[i + 1] + high[i + 1] - extents[i];
    is_same = is_same && same.ok() && (!is_open || strides[i] == 1) &&
              low[i + 1] == same->pad_before && high[i + 1] >= 0 &&
              spare >= 0 && spare / strides[i] + 1 == same->output;
  }
  if (is_same) return Padding::SAME;
  image = Pad(builder, image, low, high, fill);
  return Padding::VALID;
}

Raised RaiseDot(Site& site) {
  GraphBuilder& builder = site.builder;
  QCAST_ASSIGN_OR_RETURN(Side left, ReadSide(site, 0));
  QCAST_ASSIGN_OR_RETURN(Side right, ReadSide(site, 1));
  QCAST_REQUIRE(
      AreCompatible(
          Picked(left.value.shape, Joined(left.batch, left.summed)),
          Picked(right.value.shape, Joined(right.batch, right.summed))) &&
          left.batch.size() == right.batch.size(),
      "its operands, ", ToString(left.value.shape), " and ",
      ToString(right.value.shape), ", do not fit one another");
  if (!AreFloats(site)) return Unsupported("");
  auto next = static_cast<int>(left.batch.size());
  for (Side* side : {&left, &right}) {
    for (size_t i = 0; i < side->free.size(); ++i)
      side->places.push_back(next++);
    SortFreeAxes(builder, *side);
  }
  // Weights go second.
  if (builder.is_known(left.value.id) && !builder.is_known(right.value.id)) {
    std::swap(left, right);
  }
  return left.batch.empty() && builder.is_known(right.value.id) &&
                 OpenProduct(right.value.shape) != kOpen
             ? Dense(site, left, right)
             : Batched(builder, left, right);
}

Raised RaiseConvolution(Site& site) {
  if (!AreFloats(site)) return Unsupported("");
  return Convolution(site).Raise();
}

Raised RaiseBatchNorm(Site& site) {
  GraphBuilder& builder = site.builder;
  const Value x = site.operands[0];
  QCAST_ASSIGN_OR_RETURN(const Axes axis,
                         AxesOf(site["feature_index"], x.rank()));
  const std::optional<double> epsilon = site["epsilon"].Number();
  QCAST_REQUIRE(axis.size() == 1 && epsilon && site.operands.size() == 5 &&
                    AreFloats(site),
                "it needs five floats, an axis and an epsilon");
  Values lists;  // The scale, the offset, the mean and the variance.
  for (size_t i = 1; i < site.operands.size(); ++i) {
    QCAST_REQUIRE(site.operands[i].shape == Shape{x.shape[axis[0]]},
                  "its operands do not fit one another");
    lists.push_back({builder.Dense(site.operands[i]), axis, x.shape, x.sizes});
  }
  const auto f = [&](OpCode code, const Values& operands) {
    return Elementwise(builder, code, operands);
  };
  const Value factors = f(
      MUL,
      {lists[0], f(RSQRT, {f(ADD, {lists[3], Splat(builder, *epsilon, x)})})});
  return f(ADD, {f(MUL, {f(SUB, {x, lists[2]}), factors}), lists[1]});
}

}  // namespace qcast::mlir
