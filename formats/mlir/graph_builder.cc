#include "formats/mlir/graph_builder.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "formats/tflite/fields.h"
#include "ir/convert.h"
#include "ir/edit.h"
#include "ir/op_description.h"
#include "ir/rearrange.h"

namespace qcast::mlir {
namespace {

using enum OpCode;

bool IsInteger(ElementType type) {
  return type == ElementType::INT32 || type == ElementType::INT64;
}

Tensor Shaped(Tensor like, const Shape& shape) {
  SetOpenShape(like, shape);
  return like;
}

// What it takes to see through the clamping of a slice's starts.
std::optional<Size> Combine(OpCode code, const Size& a, const Size& b) {
  if (a.fixed && b.fixed && std::in_range<int>(*a.fixed) &&
      std::in_range<int>(*b.fixed)) {
    if (code == ADD) return Size{*a.fixed + *b.fixed};
    if (code == SUB) return Size{*a.fixed - *b.fixed};
    if (code == MINIMUM) return Size{std::min(a.fixed, b.fixed)};
    if (code == MAXIMUM) return Size{std::max(a.fixed, b.fixed)};
  }
  if (code == SUB && !a.fixed && a.list == b.list) return Size{0};
  if (code == ADD && (a.fixed == 0 || b.fixed == 0))
    return a.fixed == 0 ? b : a;
  return std::nullopt;
}

}  // namespace

Layout PlainLayout(int64_t rank) {
  Layout layout(rank);
  std::iota(layout.begin(), layout.end(), 0);
  return layout;
}

int PositionOf(int item, const std::vector<int>& list) {
  return static_cast<int>(std::ranges::find(list, item) - list.begin());
}

const Operator* GraphBuilder::Producer(TensorId id) const {
  const int index = facts_[id].producer;
  return index >= 0 ? &graph_.operators[index] : nullptr;
}

void GraphBuilder::Begin(std::string name) {
  name_ = std::move(name);
  precision_ = Precision::kAsGiven;
  first_new_ = static_cast<TensorId>(graph_.tensors.size());
  // Ranges and recipes know tensors by name, so no two share one.
  while (const int count = name_counts_[name_]++) {
    absl::StrAppend(&name_, "_", count);
  }
}

std::string GraphBuilder::NewName() {
  return absl::StrCat(name_, "/", graph_.tensors.size() - first_new_);
}

void GraphBuilder::NameResult(TensorId id) {
  if (id >= first_new_) graph_.tensors[id].name = name_;
}

TensorId GraphBuilder::Add(Tensor tensor) {
  if (tensor.name.empty()) tensor.name = NewName();
  facts_.push_back({.is_known = tensor.is_constant()});
  return AddTensor(graph_, std::move(tensor));
}

TensorId GraphBuilder::Input(const Tensor& like) {
  Tensor input = like;
  input.data = {};
  return graph_.inputs.emplace_back(Add(std::move(input)));
}

TensorId GraphBuilder::Capture(const GraphBuilder& outer, TensorId id) {
  has_one_open_size_ = outer.has_one_open_size_;
  const Tensor& source = outer.tensor(id);
  const TensorId own = source.is_constant() ? Add(source) : Input(source);
  facts_[own].is_known = outer.is_known(id);
  const auto sizes = outer.sizes_.find(id);
  if (sizes != outer.sizes_.end() && sizes->second.size() == 1 &&
      sizes->second[0].is_of_input && source.type == ElementType::INT32) {
    const TensorId list = Reshape(own, {1});
    sizes_[own] = sizes_[list] = {{.list = list, .is_of_input = true}};
  }
  return own;
}

TensorId GraphBuilder::Ints(const std::vector<int>& values) {
  return Add(MakeConstant("", ElementType::INT32,
                          {static_cast<int>(values.size())}, values));
}

TensorId GraphBuilder::Scalar(double value, ElementType type) {
  Tensor scalar = {.type = type, .has_rank = true};
  if (!VisitElementType(type, [&]<typename T>(T) {
        scalar.data = Buffer::Own(std::vector{static_cast<T>(value)});
      })) {
    Fail(Unsupported("qcast does not compute in ", ToString(type)));
  }
  return Add(std::move(scalar));
}

// Follows the lists from which shapes and slices are made.
void GraphBuilder::NoteSizes(const Operator& op) {
  const TensorId result = op.outputs[0];
  const auto is_noted = [&](TensorId id) { return sizes_.contains(id); };
  const int count = OpenProduct(shape(result));
  if (count == kOpen || count > kMaxRank ||
      (op.code != CONCATENATION && std::ranges::none_of(op.inputs, is_noted))) {
    return;
  }
  if (op.code == CAST) {
    sizes_[result] = sizes_[op.inputs[0]];
  } else if (op.code == CONCATENATION && tensor(result).rank() == 1) {
    std::vector<Size> all;
    for (const TensorId id : op.inputs) {
      std::ranges::copy(Sizes(id), std::back_inserter(all));
    }
    sizes_[result] = std::move(all);
  } else if (op.code == ADD || op.code == SUB || op.code == MUL ||
             op.code == DIV || op.code == MINIMUM || op.code == MAXIMUM) {
    const std::vector<Size> left = Sizes(op.inputs[0]);
    const std::vector<Size> right = Sizes(op.inputs[1]);
    std::vector<Size> all = Sizes(result);
    for (size_t i = 0; i < all.size() && !left.empty() && !right.empty(); ++i) {
      const Size& a = left[i % left.size()];
      const Size& b = right[i % right.size()];
      const std::optional<Size> known = Combine(op.code, a, b);
      if (known) all[i] = *known;
      if (!known && (a.is_of_input || b.is_of_input)) NoteOtherOpenSize();
    }
    if (tensor(result).rank() <= 1 && !all.empty())
      sizes_[result] = std::move(all);
  }
}

std::vector<TensorId> GraphBuilder::Emit(Operator op,
                                         const std::vector<Tensor>& outputs) {
  const Facts facts = {static_cast<int>(graph_.operators.size()),
                       FindDescription(op.code) != nullptr &&
                           std::ranges::all_of(op.inputs, [&](TensorId id) {
                             return id == kNoTensor || is_known(id);
                           })};
  for (Tensor output : outputs) {
    output.name.clear();
    output.data = {};
    output.grid.reset();
    facts_[op.outputs.emplace_back(Add(std::move(output)))] = facts;
  }
  if (op.code == ARG_MAX || op.code == ARG_MIN || op.code == PACK) {
    SetOptions(graph_, Table(OptionsType(op.code)), op);
  }
  op.precision = precision_;
  return graph_.operators.emplace_back(std::move(op)).outputs;
}

TensorId GraphBuilder::EmitShaped(Operator op, const Shape& shape,
                                  ElementType type) {
  return Emit(std::move(op), {Shaped({.type = type}, shape)})[0];
}

TensorId GraphBuilder::Emit(OpCode code, std::vector<TensorId> inputs,
                            Attributes attributes,
                            std::optional<ElementType> type) {
  Operator op = {code, std::move(inputs), {}, std::move(attributes)};
  if (!type) {
    const std::vector<TensorId> data = InputsWithRole(op, Role::kData);
    type = this->type(data.empty() ? op.inputs.back() : data[0]);
  }
  op.outputs = {AddTensor(graph_, {.type = *type})};
  const absl::StatusOr<std::vector<Shape>> shapes =
      ok() ? OpenOutputShapes(graph_, op) : status_;
  graph_.tensors.pop_back();
  op.outputs.clear();
  Fail(shapes.status());
  const TensorId result =
      EmitShaped(std::move(op), shapes.ok() ? shapes->at(0) : Shape(), *type);
  if (ok() && IsInteger(*type)) NoteSizes(Operator(graph_.operators.back()));
  return result;
}

TensorId GraphBuilder::Cast(TensorId id, ElementType to) {
  if (type(id) == to) return id;
  if (tensor(id).is_constant() && tensor(id).num_elements() == 1 &&
      IsInteger(type(id)) && (to == ElementType::FLOAT32 || IsInteger(to))) {
    const int64_t value = ConstantInts(graph_, id)->at(0);
    if (std::in_range<int>(value)) {
      return Reshape(Scalar(static_cast<double>(value), to), shape(id));
    }
  }
  return Emit(CAST, {id}, {}, to);
}

TensorId GraphBuilder::CodesOf(TensorId real) const {
  const Operator* producer = Producer(real);
  return producer != nullptr && producer->code == DEQUANTIZE &&
                 producer->input(0) != kNoTensor &&
                 tensor(producer->inputs[0]).quantization
             ? producer->inputs[0]
             : kNoTensor;
}

TensorId GraphBuilder::Real(TensorId id) {
  if (id == kNoTensor || !tensor(id).quantization) return id;
  const auto [made, is_new] = made_.try_emplace({id, DEQUANTIZE, {}});
  if (!is_new) return made->second;
  // LiteRT cannot dequantize 32 bits.
  if (tensor(id).is_constant() && BitWidth(type(id)) > 16) {
    return made->second = Add(*ToFloat32(tensor(id)));
  }
  return made->second =
             EmitShaped({DEQUANTIZE, {id}}, shape(id), ElementType::FLOAT32);
}

TensorId GraphBuilder::Transpose(TensorId id, const std::vector<int>& order) {
  if (std::ranges::is_sorted(order) || !ok()) return id;
  const auto [made, is_new] = made_.try_emplace({id, TRANSPOSE, order});
  if (!is_new) return made->second;
  if (tensor(id).is_constant()) {
    return made->second = Add(Transposed(tensor(id), order));
  }
  const TensorId codes = CodesOf(id);
  if (codes != kNoTensor &&
      (tensor(codes).is_constant() || !tensor(codes).quantization->axis())) {
    return made->second = Real(Transpose(codes, order));
  }
  Shape sizes;
  for (const int axis : order) sizes.push_back(shape(id)[axis]);
  return made->second = Emit({TRANSPOSE, {id, Ints(order)}},
                             {Shaped(tensor(id), sizes)})[0];
}

TensorId GraphBuilder::Reshaped(TensorId id, const Shape& to) {
  const Shape from = shape(id);
  std::vector<Size> sizes;
  const bool needs_sizes = std::ranges::count(to, kOpen) > 1;
  if (needs_sizes && !KeepsOpenAxes(from, to)) {
    Fail(Unsupported("it joins or splits one of several open axes"));
    return id;
  }
  auto source = from.begin();
  for (const int size : to) {
    if (size != kOpen || !needs_sizes) {
      sizes.push_back({size});
      continue;
    }
    source = std::find(source, from.end(), kOpen);
    sizes.push_back(SizeOf(id, static_cast<int>(source++ - from.begin())));
  }
  return Emit({RESHAPE, {id, ListOf(sizes)}}, {Shaped(tensor(id), to)})[0];
}

TensorId GraphBuilder::Reshape(TensorId id, const Shape& to) {
  const Shape from = shape(id);
  if (from == to || !ok()) return id;
  if (OpenProduct(from) != OpenProduct(to) &&
      (is_known(id) ||
       (OpenProduct(from) != kOpen && OpenProduct(to) != kOpen))) {
    Fail(Invalid("cannot reshape ", ToString(from), " to ", ToString(to)));
    return id;
  }
  const auto key = std::tuple(id, RESHAPE, to);
  if (made_.contains(key)) return made_[key];
  const TensorId codes = CodesOf(id);
  const Tensor source = tensor(codes != kNoTensor ? codes : id);
  const std::optional<Tensor> constant =
      source.is_constant() && source.num_elements() == NumElements(to)
          ? qcast::Reshaped(source, to)
          : std::nullopt;
  TensorId result = kNoTensor;
  if (constant) {
    result = Add(*constant);
  } else if (codes != kNoTensor && !source.quantization->axis()) {
    result = Reshaped(codes, to);
  } else {
    result = Reshaped(Real(id), to);
  }
  if (codes != kNoTensor) result = Real(result);
  if (sizes_.contains(id)) sizes_[result] = sizes_[id];
  if (ok()) made_[key] = result;
  return result;
}

TensorId GraphBuilder::Copy(TensorId id) { return Reshaped(id, shape(id)); }

Value GraphBuilder::Whole(TensorId id) const {
  if (id == kNoTensor) return {};
  return {id, PlainLayout(tensor(id).rank()), shape(id)};
}

Value GraphBuilder::View(TensorId id, Layout layout, size_t least_rank) const {
  const Shape sizes = shape(id);
  if (sizes.size() != layout.size()) return Whole(id);  // It has failed.
  Value value = {id, std::move(layout), Shape(least_rank, 1)};
  for (size_t i = 0; i < sizes.size(); ++i) {
    const int axis = value.layout[i];
    if (axis == kSpare) continue;
    value.shape.resize(std::max(value.rank(), axis + 1), 1);
    value.shape[axis] = sizes[i];
  }
  return value;
}

Layout GraphBuilder::FullLayout(const Value& value) const {
  Layout layout = value.layout;
  Layout missing = PlainLayout(value.rank());
  std::erase_if(missing,
                [&](int axis) { return std::ranges::count(layout, axis) > 0; });
  if (missing.empty()) return layout;
  if (std::ssize(missing) != std::ranges::count(layout, kSpare) ||
      tensor(value.id).is_constant()) {
    return PlainLayout(value.rank());
  }
  for (const int axis : missing) layout[PositionOf(kSpare, layout)] = axis;
  return layout;
}

TensorId GraphBuilder::Arrange(const Value& value, const Layout& layout) {
  if (!ok()) return value.id;
  const Shape from = shape(value.id);
  Shape to(layout.size(), 1);
  // Axes of size one may go anywhere.
  std::vector<int> sources(layout.size(), kSpare);
  std::vector<int> units;
  for (int i = 0; i < std::ssize(from); ++i) {
    if (from[i] == 1) {
      units.push_back(i);
      continue;
    }
    const int position = PositionOf(value.layout[i], layout);
    if (value.layout[i] == kSpare || position == std::ssize(layout)) {
      Fail(Invalid("an operand's shape differs from its type's"));
      return value.id;
    }
    to[position] = from[i];
    sources[position] = i;
  }
  std::vector<int> order = sources;
  std::erase(order, kSpare);
  if (std::ranges::is_sorted(order)) return Reshape(value.id, to);
  if (from.size() != to.size()) {
    order.insert(order.begin(), units.begin(), units.end());
    return Reshape(Transpose(value.id, order), to);
  }
  for (const int unit : units) sources[PositionOf(kSpare, sources)] = unit;
  return Transpose(value.id, sources);
}

TensorId GraphBuilder::Dense(const Value& value, const Layout& layout,
                             int64_t* budget) {
  if (value.id == kNoTensor) return kNoTensor;
  const TensorId id = Arrange(value, layout);
  Shape to;
  for (const int axis : layout) {
    to.push_back(axis == kSpare ? 1 : value.shape[axis]);
  }
  if (!ok() ||
      (AreCompatible(shape(id), to) &&
       std::ranges::count(shape(id), 1) == std::ranges::count(to, 1))) {
    return id;
  }
  const TensorId codes = CodesOf(id);
  const Tensor source = tensor(codes != kNoTensor ? codes : id);
  const int64_t bytes = int64_t{OpenProduct(to)} * BitWidth(source.type) / 8;
  if (budget != nullptr && source.is_constant() && OpenProduct(to) != kOpen &&
      bytes <= *budget && Broadcast(source.shape, to).value_or(Shape()) == to &&
      !(source.quantization && source.quantization->axis())) {
    *budget -= bytes;
    const TensorId constant = Add(BroadcastTo(source, to));
    return codes != kNoTensor ? Real(constant) : constant;
  }
  std::vector<Size> sizes;
  for (const int axis : layout) {
    sizes.push_back(axis == kSpare ? Size{1} : SizeOf(value, axis));
  }
  return Emit({BROADCAST_TO, {id, ListOf(sizes)}}, {Shaped(tensor(id), to)})[0];
}

TensorId GraphBuilder::Dense(const Value& value) {
  // So that small parameters, such as shapes, are constants.
  int64_t budget = 1 << 10;
  return Dense(value, PlainLayout(value.rank()), &budget);
}

std::optional<double> GraphBuilder::ScalarOf(const Value& value) const {
  const Tensor& constant = tensor(value.id);
  std::optional<double> number;
  if (constant.is_constant() && constant.num_elements() == 1 &&
      !constant.quantization) {
    VisitElementType(constant.type, [&]<typename T>(T) {
      number = static_cast<double>(constant.values<T>()[0]);
    });
  }
  return number;
}

std::vector<Size> GraphBuilder::Sizes(TensorId id) {
  if (sizes_.contains(id)) return sizes_[id];
  std::vector<Size> sizes;
  const int count = OpenProduct(shape(id));
  if (count == kOpen || count > 4 * kMaxRank) return sizes;
  if (const auto ints = ConstantInts(graph_, id)) {
    for (const int64_t size : *ints) sizes.push_back({size});
    return sizes;
  }
  const TensorId all = Reshape(Cast(id, ElementType::INT32), {count});
  for (int i = 0; i < count; ++i) {
    sizes.push_back(
        {.list = count == 1 ? all : Emit(SLICE, {all, Ints({i}), Ints({1})})});
  }
  return sizes;
}

Size GraphBuilder::SizeOf(TensorId id, int axis) {
  if (!ok()) return {1};
  if (const int size = shape(id)[axis]; size != kOpen) return {size};
  const auto [made, is_new] = made_.try_emplace({id, SHAPE, {axis}});
  if (is_new) {
    const TensorId all = Emit(SHAPE, {id}, {}, ElementType::INT32);
    const TensorId list = Emit(SLICE, {all, Ints({axis}), Ints({1})});
    sizes_[made->second = list] = {
        {.list = list, .is_of_input = Producer(id) == nullptr}};
  }
  return sizes_[made->second][0];
}

Size GraphBuilder::SizeOf(const Value& value, int axis) {
  if (value.shape[axis] != kOpen) return {value.shape[axis]};
  const int position = PositionOf(axis, value.layout);
  if (position < std::ssize(value.layout) && shape(value.id)[position] != 1) {
    return SizeOf(value.id, position);
  }
  const auto size = value.sizes.find(axis);
  return size != value.sizes.end() ? Size{.list = size->second} : Size{1};
}

TensorId GraphBuilder::ListOf(const std::vector<Size>& sizes) {
  const auto fixed = [](const Size& size) {
    constexpr int64_t kMost = std::numeric_limits<int>::max();
    return static_cast<int>(std::clamp(*size.fixed, -kMost, kMost));
  };
  if (std::ranges::all_of(
          sizes, [](const Size& size) { return size.fixed.has_value(); })) {
    std::vector<int> values;
    std::ranges::transform(sizes, std::back_inserter(values), fixed);
    return Ints(values);
  }
  std::vector<TensorId> parts;
  for (const Size& size : sizes) {
    parts.push_back(size.fixed ? Ints({fixed(size)}) : size.list);
  }
  return parts.size() == 1 ? parts[0] : Emit(CONCATENATION, parts);
}

}  // namespace qcast::mlir
