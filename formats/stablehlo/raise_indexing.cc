// The operations that take or replace a part of their operand. StableHLO moves
// an index that is out of range back into it, where LiteRT would stop.

#include <algorithm>
#include <limits>

#include "formats/stablehlo/raise.h"
#include "ir/stablehlo.h"

namespace qcast::mlir {
namespace {

using enum OpCode;
constexpr ElementType kIndex = ElementType::INT32;

// The indices, with a last axis for the `size` places that each one starts.
TensorId Window(GraphBuilder& builder, TensorId starts, int size,
                TensorId table, int axis) {
  const Size length = builder.SizeOf(table, axis);
  const TensorId last =
      length.fixed
          ? builder.Scalar(static_cast<double>(*length.fixed - size), kIndex)
          : builder.Emit(SUB, {builder.Reshape(length.list, {}),
                               builder.Scalar(size, kIndex)});
  starts = builder.Emit(
      MAXIMUM, {builder.Cast(starts, kIndex), builder.Scalar(0, kIndex)});
  starts = builder.Emit(MINIMUM, {starts, last});
  if (size == 1) return starts;
  constexpr int kLongest = 1 << 20;
  if (size > kLongest) builder.Fail(Unsupported(""));
  return builder.Emit(
      ADD, {builder.Reshape(starts, Joined(builder.shape(starts), {1})),
            builder.Ints(PlainLayout(std::min(size, kLongest)))});
}

// `starts` and `sizes` are by the value's axis.
Raised SliceAt(GraphBuilder& builder, const Value& value,
               const std::vector<Size>& starts, const Shape& sizes) {
  for (int axis = 0; axis < value.rank(); ++axis) {
    const int length = value.shape[axis];
    QCAST_REQUIRE(length == kOpen ? sizes[axis] >= kOpen
                                  : sizes[axis] >= 0 && sizes[axis] <= length,
                  "it takes ", ToString(sizes), " of ", ToString(value.shape));
  }
  const Layout layout = builder.FullLayout(value);
  TensorId id = builder.Dense(value, layout);
  std::vector<int> fixed(layout.size());
  for (int i = 0; i < std::ssize(layout); ++i) {
    const int axis = layout[i];
    if (axis == kSpare || sizes[axis] == value.shape[axis]) continue;
    const Size& start = starts[axis];
    if (start.fixed && (value.shape[axis] != kOpen || start.fixed <= 0)) {
      fixed[i] = static_cast<int>(std::clamp<int64_t>(
          *start.fixed, 0, std::max(value.shape[axis] - sizes[axis], 0)));
      continue;
    }
    const TensorId window =
        Window(builder, builder.ListOf({start}), sizes[axis], id, i);
    id = builder.Emit(GATHER, {id, builder.Reshape(window, {sizes[axis]})},
                      {.axis = i});
  }
  return builder.View(Slice(builder, id, fixed, Picked(sizes, layout)), layout);
}

absl::StatusOr<std::vector<Size>> ReadSizes(Site& site, size_t operand,
                                            int count) {
  const std::vector<Size> sizes =
      site.builder.Sizes(site.builder.Dense(site.operands[operand]));
  QCAST_REQUIRE(std::ssize(sizes) == count, "its operand ", operand,
                " does not have ", count, " numbers");
  return sizes;
}

// The scalars that follow the other operands.
absl::StatusOr<std::vector<Size>> ReadStarts(Site& site, size_t first) {
  QCAST_REQUIRE(site.operands.size() == first + site.operands[0].rank(),
                "it needs a start for each axis");
  std::vector<Size> starts;
  for (size_t i = first; i < site.operands.size(); ++i) {
    QCAST_ASSIGN_OR_RETURN(const std::vector<Size> one, ReadSizes(site, i, 1));
    starts.push_back(one[0]);
  }
  return starts;
}

// Slices the axes whose sizes are known only at run time, unless that surely
// takes the whole of them. What is then left to do has fixed sizes.
Value CutOpenAxes(GraphBuilder& builder, const Value& value,
                  std::vector<Size> starts, std::vector<Size> sizes) {
  Shape shape = value.shape;
  bool cuts = false;
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (sizes[axis].fixed || (shape[axis] == kOpen && sizes[axis].is_of_input &&
                              builder.has_one_open_size())) {
      starts[axis] = {0};
      sizes[axis] = {kOpen};
    } else {
      cuts = true;
      shape[axis] = kOpen;
    }
  }
  if (!cuts) return value;
  builder.NoteOtherOpenSize();
  const TensorId id = builder.Dense(value);
  return builder.Whole(builder.EmitShaped(
      {SLICE, {id, builder.ListOf(starts), builder.ListOf(sizes)}}, shape,
      builder.type(id)));
}

// JAX writes x.at[1:3].set(y) as a scatter of one window, at a constant place.
std::optional<Value> AsUpdate(Site& site, const Attributes& attributes) {
  GraphBuilder& builder = site.builder;
  const Value& whole = site.operands[0];
  const std::vector<Size> given =
      builder.Sizes(builder.Dense(site.operands[1]));
  const Attributes::Ints& indexed = attributes.scatter_dims_to_operand_dims;
  const Value& update = site.operands[2];
  Layout layout;
  for (int axis = 0, next = 0; axis < whole.rank(); ++axis) {
    layout.push_back(
        std::ranges::count(attributes.inserted_window_dims, axis) > 0 ? kSpare
                                                                      : next++);
  }
  if (given.size() != indexed.size() ||
      whole.rank() - std::ranges::count(layout, kSpare) != update.rank()) {
    return std::nullopt;
  }
  const Shape sizes = Picked(update.shape, layout);
  std::vector<Size> starts(sizes.size(), {0});
  for (size_t i = 0; i < given.size(); ++i) {
    const int64_t axis = indexed[i];
    if (axis < 0 || axis >= whole.rank() || !(given[i].fixed >= 0) ||
        sizes[axis] == kOpen ||
        *given[i].fixed > whole.shape[axis] - sizes[axis]) {
      return std::nullopt;
    }
    starts[axis] = given[i];
  }
  const TensorId id = builder.Dense(whole);
  const TensorId part = builder.Dense(update, layout);
  return builder.Whole(
      builder.Emit(DYNAMIC_UPDATE_SLICE, {id, part, builder.ListOf(starts)}));
}

class Gather {
 public:
  explicit Gather(Site& site)
      : site_(site),
        builder_(site.builder),
        table_(site.operands[0]),
        indices_(site.operands[1]) {}

  Raised Raise() {
    QCAST_RETURN_IF_ERROR(Read());
    QCAST_RETURN_IF_ERROR(builder_.TakeStatus());
    return batch_.empty() ? OfOneWindow() : OfManyWindows();
  }

 private:
  absl::Status ReadSliceSizes() {
    if (site_.operands.size() == 2) {
      QCAST_ASSIGN_OR_RETURN(sizes_,
                             NumbersOf(site_["slice_sizes"], table_.rank()));
      QCAST_REQUIRE(std::ranges::count(sizes_, kOpen) == 0,
                    "a size is negative");
      return absl::OkStatus();
    }
    QCAST_ASSIGN_OR_RETURN(const std::vector<Size> sizes,
                           ReadSizes(site_, 2, table_.rank()));
    std::vector<Size> starts(sizes.size(), {0});
    for (int axis = 0; axis < table_.rank(); ++axis) {
      const Size& size = sizes[axis];
      QCAST_REQUIRE(std::in_range<int>(size.fixed.value_or(0)),
                    "a size is too large");
      const size_t index = PositionOf(axis, indexed_);
      if (!size.fixed && index < indexed_.size()) {
        if (!batch_.empty()) return Unsupported("");
        QCAST_ASSIGN_OR_RETURN(
            const auto given,
            ReadSizes(site_, 1, static_cast<int>(indexed_.size())));
        starts[axis] = given[index];
      }
      sizes_.push_back(static_cast<int>(size.fixed.value_or(kOpen)));
    }
    table_ = CutOpenAxes(builder_, table_, starts, sizes);
    return absl::OkStatus();
  }

  absl::Status Read() {
    const Attribute& numbers = site_["dimension_numbers"];
    const int rank = table_.rank();
    shape_ = site_.shape();
    QCAST_ASSIGN_OR_RETURN(offsets_, AxesOf(numbers["offset_dims"],
                                            static_cast<int>(shape_.size())));
    QCAST_ASSIGN_OR_RETURN(collapsed_,
                           AxesOf(numbers["collapsed_slice_dims"], rank));
    QCAST_ASSIGN_OR_RETURN(indexed_, AxesOf(numbers["start_index_map"], rank));
    QCAST_ASSIGN_OR_RETURN(table_batch_,
                           AxesOf(numbers["operand_batching_dims"], rank));
    QCAST_ASSIGN_OR_RETURN(
        index_batch_,
        AxesOf(numbers["start_indices_batching_dims"], indices_.rank()));
    QCAST_ASSIGN_OR_RETURN(const auto vector_axis,
                           NumbersOf(numbers["index_vector_dim"], 1, 0));
    vector_axis_ = vector_axis[0];
    batch_ = OtherAxes(indices_.rank(), vector_axis);
    QCAST_RETURN_IF_ERROR(ReadSliceSizes());
    kept_ = OtherAxes(rank, collapsed_, table_batch_);
    QCAST_REQUIRE(
        vector_axis_ >= 0 && vector_axis_ <= indices_.rank() &&
            std::ssize(indexed_) == (vector_axis_ < indices_.rank()
                                         ? indices_.shape[vector_axis_]
                                         : 1) &&
            kept_.size() == offsets_.size() &&
            kept_.size() + batch_.size() == shape_.size() &&
            table_batch_.size() == index_batch_.size() &&
            std::ranges::count(index_batch_, vector_axis_) == 0 &&
            OtherAxes(rank, indexed_, table_batch_).size() + indexed_.size() +
                    table_batch_.size() ==
                table_.shape.size() &&
            std::ranges::all_of(collapsed_,
                                [&](int axis) { return sizes_[axis] == 1; }),
        "its dimension numbers do not fit its operands");
    return absl::OkStatus();
  }

  // The result's axis for one of the table's, or of the indices'.
  int OfTable(int axis) const {
    const size_t position = PositionOf(axis, kept_);
    return position < kept_.size() ? offsets_[position] : kSpare;
  }
  int OfIndices(int axis) const {
    return OtherAxes(static_cast<int>(shape_.size()),
                     offsets_)[PositionOf(axis, batch_)];
  }

  Raised OfOneWindow() {
    QCAST_ASSIGN_OR_RETURN(
        const std::vector<Size> given,
        ReadSizes(site_, 1, static_cast<int>(indexed_.size())));
    std::vector<Size> starts(table_.rank(), {0});
    for (size_t i = 0; i < given.size(); ++i) starts[indexed_[i]] = given[i];
    QCAST_ASSIGN_OR_RETURN(Value window,
                           SliceAt(builder_, table_, starts, sizes_));
    for (int& axis : window.layout) axis = OfTable(axis);
    return builder_.View(window.id, window.layout, shape_.size());
  }

  // The place of each element of each window, where the indexed axes of `table`
  // are joined. They start at `first`.
  TensorId Places(TensorId table, int first, const Axes& picks) {
    const bool has_vectors = indexed_.size() > 1;
    const Shape shape = Picked(indices_.shape, picks);
    const TensorId all = builder_.Dense(
        indices_, has_vectors ? Joined(picks, {vector_axis_}) : picks);
    TensorId places = kNoTensor;
    Shape units;  // For the windows' axes so far.
    for (int i = 0; i < std::ssize(indexed_) && builder_.ok(); ++i) {
      const int size = sizes_[indexed_[i]];
      const TensorId starts =
          has_vectors ? Slice(builder_, all, Joined(Axes(shape.size()), {i}),
                              Joined(shape, {1}))
                      : all;
      const TensorId own =
          Window(builder_, builder_.Reshape(starts, Joined(shape, units)), size,
                 table, first + i);
      if (size > 1) units.push_back(1);
      if (i == 0) {
        places = own;
        continue;
      }
      if (size > 1)
        places = builder_.Reshape(places, Joined(builder_.shape(places), {1}));
      const TensorId length =
          builder_.Scalar(table_.shape[indexed_[i]], kIndex);
      places = builder_.Emit(ADD, {builder_.Emit(MUL, {places, length}), own});
    }
    return places;
  }

  Raised OfManyWindows() {
    Shape whole = sizes_;
    for (const int axis : Joined(table_batch_, indexed_))
      whole[axis] = table_.shape[axis];
    const int joined = OpenProduct(Picked(table_.shape, indexed_));
    if (indexed_.empty() || std::ranges::min(Picked(sizes_, indexed_)) <= 0 ||
        (indexed_.size() > 1 && joined == kOpen)) {
      return Unsupported("");
    }
    QCAST_ASSIGN_OR_RETURN(
        const Value cut,
        whole == table_.shape
            ? table_
            : SliceAt(builder_, table_, std::vector(whole.size(), Size{0}),
                      whole));
    QCAST_RETURN_IF_ERROR(builder_.TakeStatus());
    // The indexed axes go together, where the first of them lies.
    Axes order =
        table_batch_.empty()
            ? builder_.FullLayout(cut)
            : Joined(table_batch_, OtherAxes(cut.rank(), table_batch_));
    for (size_t i = 1; i < indexed_.size(); ++i) std::erase(order, indexed_[i]);
    const int first = PositionOf(indexed_[0], order);
    const Axes before(order.begin(), order.begin() + first);
    const Axes after(order.begin() + first + 1, order.end());
    const TensorId table = builder_.Dense(cut, Joined(before, indexed_, after),
                                          &site_.importer.budget());
    const Axes others =
        OtherAxes(indices_.rank(), index_batch_, {vector_axis_});
    const TensorId places = Places(table, first, Joined(index_batch_, others));
    QCAST_RETURN_IF_ERROR(builder_.TakeStatus());
    Layout layout;
    for (const int axis : index_batch_) layout.push_back(OfIndices(axis));
    for (size_t i = layout.size(); i < before.size(); ++i)
      layout.push_back(OfTable(before[i]));
    for (const int axis : others) layout.push_back(OfIndices(axis));
    for (const int axis : indexed_) {
      if (sizes_[axis] > 1) layout.push_back(OfTable(axis));
    }
    for (const int axis : after) layout.push_back(OfTable(axis));
    const TensorId rows = builder_.Reshape(
        table, Joined(Picked(whole, before), {joined}, Picked(whole, after)));
    return builder_.View(Take(rows, places, first), layout, shape_.size());
  }

  // A table of embeddings counts as weights.
  TensorId Take(TensorId table, TensorId places, int axis) {
    const Shape rows = builder_.shape(table);
    const Shape shape = builder_.shape(places);
    if (axis != 0 || rows.size() != 2 || !builder_.is_known(table) ||
        builder_.is_known(places) || !builder_.tensor(table).is_float() ||
        std::ranges::count(shape, kOpen) > 1) {
      return builder_.Emit(
          GATHER, {table, places},
          {.axis = axis, .batch_dims = static_cast<int>(table_batch_.size())});
    }
    const TensorId list = builder_.Reshape(places, {OpenProduct(shape)});
    return builder_.Reshape(builder_.Emit(EMBEDDING_LOOKUP, {list, table}),
                            Joined(shape, {rows[1]}));
  }

  Site& site_;
  GraphBuilder& builder_;
  Value table_;
  const Value& indices_;
  Shape shape_;  // Of the result.
  Shape sizes_;  // Of a window.
  int vector_axis_ = 0;
  Axes offsets_;
  // Of the table.
  Axes collapsed_;
  Axes indexed_;
  Axes table_batch_;
  Axes kept_;
  // Of the indices.
  Axes index_batch_;
  Axes batch_;
};

}  // namespace

TensorId Slice(GraphBuilder& builder, TensorId id,
               const std::vector<int>& starts, const Shape& sizes) {
  if (!builder.ok() || sizes == builder.shape(id)) return id;
  return builder.Emit(SLICE, {id, builder.Ints(starts), builder.Ints(sizes)});
}

Raised RaiseSlice(Site& site) {
  GraphBuilder& builder = site.builder;
  const Value& value = site.operands[0];
  QCAST_ASSIGN_OR_RETURN(const auto starts,
                         NumbersOf(site["start_indices"], value.rank()));
  QCAST_ASSIGN_OR_RETURN(const auto limits,
                         NumbersOf(site["limit_indices"], value.rank()));
  QCAST_ASSIGN_OR_RETURN(const auto steps,
                         NumbersOf(site["strides"], value.rank(), 1));
  Shape sizes;
  for (int axis = 0; axis < value.rank(); ++axis) {
    sizes.push_back(limits[axis] - starts[axis]);
    QCAST_REQUIRE(
        starts[axis] >= 0 && sizes.back() >= 0 && steps[axis] > 0 &&
            (value.shape[axis] == kOpen || limits[axis] <= value.shape[axis]),
        "its range is outside ", ToString(value.shape));
  }
  const Layout layout = builder.FullLayout(value);
  const TensorId id = builder.Dense(value, layout);
  if (std::ranges::count(steps, 1) == value.rank()) {
    return builder.View(
        Slice(builder, id, Picked(starts, layout, 0), Picked(sizes, layout)),
        layout);
  }
  return builder.View(
      builder.Emit(STRIDED_SLICE, {id, builder.Ints(Picked(starts, layout, 0)),
                                   builder.Ints(Picked(limits, layout)),
                                   builder.Ints(Picked(steps, layout))}),
      layout);
}

Raised RaiseDynamicSlice(Site& site) {
  QCAST_ASSIGN_OR_RETURN(const std::vector<Size> starts, ReadStarts(site, 1));
  QCAST_ASSIGN_OR_RETURN(const Shape sizes,
                         NumbersOf(site["slice_sizes"], std::ssize(starts)));
  return SliceAt(site.builder, site.operands[0], starts, sizes);
}

Raised RaiseRealDynamicSlice(Site& site) {
  GraphBuilder& builder = site.builder;
  const Value& value = site.operands[0];
  const int rank = value.rank();
  const Shape sizes = site.shape();
  QCAST_REQUIRE(std::ssize(sizes) == rank, "its result has another rank");
  QCAST_ASSIGN_OR_RETURN(const auto starts, ReadSizes(site, 1, rank));
  QCAST_ASSIGN_OR_RETURN(const auto limits, ReadSizes(site, 2, rank));
  QCAST_ASSIGN_OR_RETURN(const auto steps, ReadSizes(site, 3, rank));
  bool is_plain = true;
  std::vector<Size> lengths;
  for (int axis = 0; axis < rank; ++axis) {
    const bool is_open = sizes[axis] == kOpen;
    is_plain = is_plain && steps[axis].fixed == 1 &&
               (!is_open || (starts[axis].fixed == 0 && !limits[axis].fixed));
    lengths.push_back(is_open ? limits[axis] : Size{sizes[axis]});
  }
  if (is_plain) {
    return SliceAt(builder, CutOpenAxes(builder, value, starts, lengths),
                   starts, sizes);
  }
  if (std::ranges::count(sizes, kOpen) > 0) builder.NoteOtherOpenSize();
  const TensorId id = builder.Dense(value);
  return builder.Whole(
      builder.EmitShaped({STRIDED_SLICE,
                          {id, builder.ListOf(starts), builder.ListOf(limits),
                           builder.ListOf(steps)}},
                         sizes, builder.type(id)));
}

Raised RaiseDynamicUpdateSlice(Site& site) {
  GraphBuilder& builder = site.builder;
  QCAST_ASSIGN_OR_RETURN(const std::vector<Size> starts, ReadStarts(site, 2));
  if (starts.empty()) return site.operands[1];
  const TensorId whole = builder.Dense(site.operands[0]);
  const TensorId part = builder.Dense(site.operands[1]);
  return builder.Whole(builder.Emit(DYNAMIC_UPDATE_SLICE,
                                    {whole, part, builder.ListOf(starts)}));
}

Raised RaiseGather(Site& site) { return Gather(site).Raise(); }

Raised RaiseScatter(Site& site) {
  GraphBuilder& builder = site.builder;
  const Attribute& numbers = site["scatter_dimension_numbers"];
  const Reducer reducer = ReducerOf(site.op);
  const ElementType type = builder.type(site.operands[0].id);
  if (site.operands.size() != 3 || reducer == Reducer::UNSUPPORTED ||
      type == ElementType::BOOL ||
      !numbers["input_batching_dims"].items.empty()) {
    return Unsupported("");
  }
  const auto list = [&](const char* name) {
    return numbers[name].Ints().value_or(Attributes::Ints());
  };
  QCAST_ASSIGN_OR_RETURN(const auto vector_axis,
                         NumbersOf(numbers["index_vector_dim"], 1, 0));
  Attributes attributes = {
      .index_vector_dim = vector_axis[0],
      .update_window_dims = list("update_window_dims"),
      .inserted_window_dims = list("inserted_window_dims"),
      .scatter_dims_to_operand_dims = list("scatter_dims_to_operand_dims"),
      .region = reducer};
  if (reducer == Reducer::REPLACE && site.operands[1].rank() == 1 &&
      vector_axis[0] == 0) {
    if (const auto update = AsUpdate(site, attributes)) return *update;
  }
  QCAST_ASSIGN_OR_RETURN(attributes.update_computation_subgraph_index,
                         AddReducer(site, reducer, type));
  const TensorId whole = builder.Dense(site.operands[0]);
  const TensorId places = builder.Cast(builder.Dense(site.operands[1]), kIndex);
  const TensorId result = builder.Emit(
      STABLEHLO_SCATTER, {whole, places, builder.Dense(site.operands[2])},
      attributes);
  QCAST_RETURN_IF_ERROR(builder.TakeStatus());
  const DeclaredNode node(builder.graph(), *builder.Producer(result));
  const absl::StatusOr<IndexedWindows> windows = IndexedWindows::Of(node);
  if (!windows.ok() || windows->CanOverhang()) {
    return Unsupported("");
  }
  return builder.Whole(result);
}

}  // namespace qcast::mlir
