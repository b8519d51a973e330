#include "formats/stablehlo/emitter.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "absl/strings/str_join.h"
#include "formats/mlir/text.h"
#include "ir/convert.h"
#include "ir/rearrange.h"
#include "quant/dense.h"
#include "quant/type_text.h"

namespace qcast::stablehlo {
namespace {

std::string Types(const Values& values) {
  return absl::StrJoin(values, ", ", [](std::string* out, const Value& value) {
    *out += TypeText(value);
  });
}

Axes Counting(int first, int count) {
  Axes axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Shape ShapeOf(const Values& sizes) {
  Shape shape;
  for (const Value& size : sizes) {
    shape.push_back(size.is_constant() ? size.data.As<int>()[0] : kOpen);
  }
  return shape;
}

bool HasChannels(const Value& value) {
  return value.quantization &&
         (value.quantization->axis() || value.quantization->block_size() > 0);
}

}  // namespace

Value Value::Of(const Tensor& tensor) {
  return {tensor.is_constant() ? tensor.shape : tensor.open_shape(),
          tensor.type, tensor.quantization, tensor.data};
}

Tensor Value::constant() const {
  return {
      .type = type, .shape = shape, .quantization = quantization, .data = data};
}

Value Value::With(Shape other) const {
  return {std::move(other), type, quantization};
}
Value Value::With(ElementType other) const { return {shape, other}; }
Value Value::With(const UniformType& other) const {
  return {shape, ElementTypeOf(other.storage()), other};
}

std::string TypeText(const Value& value) {
  std::string element = value.quantization ? ToString(*value.quantization)
                                           : mlir::ElementName(value.type);
  // StableHLO would read MLIR's u8 as signed.
  if (const size_t sign = element.find("<u"); sign != std::string::npos) {
    element.insert(sign + 2, "i");
  }
  return mlir::TensorText(value.shape, element);
}

std::string ArrayText(const std::vector<int>& numbers) {
  return absl::StrCat("array<i64", numbers.empty() ? "" : ": ",
                      absl::StrJoin(numbers, ", "), ">");
}

std::string ListText(const std::vector<int>& numbers) {
  return absl::StrCat("[", absl::StrJoin(numbers, ", "), "]");
}

Value Scalar(double number, ElementType type) {
  Value scalar = {.type = type};
  VisitElementType(type, [&]<typename T>(T) {
    using Limits = std::numeric_limits<T>;
    scalar.data = Buffer::Own(std::vector<T>{
        Limits::has_infinity                           ? static_cast<T>(number)
        : number >= static_cast<double>(Limits::max()) ? Limits::max()
        : number <= static_cast<double>(Limits::lowest())
            ? Limits::lowest()
            : static_cast<T>(number)});
  });
  return scalar;
}

Value List(const std::vector<int>& numbers) {
  return {{static_cast<int>(numbers.size())},
          ElementType::INT32,
          {},
          Buffer::Own(numbers)};
}

Value NeutralOf(const std::string& reduction, ElementType type) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return Scalar(reduction == "maximum"                          ? -kInfinity
                : reduction == "minimum"                        ? kInfinity
                : reduction == "multiply" || reduction == "and" ? 1
                                                                : 0,
                type);
}

std::string Emitter::TakeText() {
  constants_ += std::exchange(body_, {});
  written_.clear();
  return std::exchange(constants_, {});
}

Value Emitter::Argument(Value type) {
  type.data = {};
  type.order.clear();
  type.name = absl::StrCat("%", count_++);
  return type;
}

std::string Emitter::NameOf(const Value& value) {
  if (!value.order.empty()) {
    Value source = value;
    for (int i = 0; i < value.rank(); ++i)
      source.shape[value.order[i]] = value.shape[i];
    source.order.clear();
    return Op("transpose", {source}, value,
              "permutation = " + ArrayText(value.order))
        .name;
  }
  if (!value.is_constant()) return value.name;
  const std::string type = TypeText(value);
  auto& [name, owner] = written_[type][value.data.view()];
  if (!name.empty()) return name;
  name = absl::StrCat("%", count_++);
  owner = value.data;
  absl::StrAppend(&constants_, "    ", name,
                  " = \"stablehlo.constant\"() {value = ");
  mlir::AppendElements(value.constant(), constants_);
  absl::StrAppend(&constants_, "} : () -> ", type, "\n");
  return name;
}

std::string Emitter::Names(const Values& values) {
  return absl::StrJoin(values, ", ", [&](std::string* out, const Value& value) {
    *out += NameOf(value);
  });
}

Values Emitter::Emit(const std::string& operation, const Values& operands,
                     Values results, const std::string& attributes,
                     const std::vector<std::string>& regions) {
  const std::string names = Names(operands);
  for (Value& result : results) result = Argument(result);
  absl::StrAppend(
      &body_, std::string(2 * static_cast<size_t>(depth_), ' '), Names(results),
      results.empty() ? "" : " = ", mlir::Quoted(operation), "(", names, ")",
      regions.empty() ? "" : " (" + absl::StrJoin(regions, ", ") + ")",
      attributes.empty() ? "" : " {" + attributes + "}", " : (",
      Types(operands), ") -> ",
      results.size() == 1 ? Types(results) : "(" + Types(results) + ")", "\n");
  last_result_ = results.empty() ? "" : results[0].name;
  return results;
}

Value Emitter::Op(const std::string& name, const Values& operands,
                  const Value& result, const std::string& attributes,
                  const std::vector<std::string>& regions) {
  return Emit("stablehlo." + name, operands, {result}, attributes, regions)[0];
}

void Emitter::Locate(const Value& value, const std::string& name) {
  if (value.is_constant() || !value.order.empty() ||
      std::exchange(last_result_, {}) != value.name)
    return;
  body_.insert(body_.size() - 1, mlir::Location(name));
}

std::string Emitter::Region(const Values& argument_types, const Body& body) {
  const std::string indent(2 * static_cast<size_t>(depth_++), ' ');
  Values arguments;
  std::vector<std::string> texts;
  for (const Value& type : argument_types) {
    arguments.push_back(Argument(type));
    texts.push_back(arguments.back().name + ": " + TypeText(type));
  }
  std::string outer = std::exchange(body_, "{\n");
  last_result_.clear();
  if (!texts.empty())
    absl::StrAppend(&body_, indent, "^bb0(", absl::StrJoin(texts, ", "),
                    "):\n");
  Emit("stablehlo.return", body(arguments), {});
  --depth_;
  return std::exchange(body_, std::move(outer)) + indent + "}";
}

std::string Emitter::Reducer(const char* operation, const Value& like) {
  const Value scalar = like.With(Shape());
  return Region({scalar, scalar}, [&](const Values& pair) {
    return Values{Op(operation, pair, scalar)};
  });
}

Value Emitter::Real(const Value& value) {
  if (!value.quantization) return value;
  if (value.is_constant() && BitWidth(value.type) > 16) {
    return Value::Of(*ToFloat32(value.constant()));
  }
  // StableHLO's own lowering takes scales only along the last axis.
  if (const int axis = value.quantization->axis().value_or(value.rank() - 1);
      axis + 1 < value.rank() && value.is_constant()) {
    Axes order = Counting(0, value.rank());
    std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
    Axes back = Counting(0, value.rank());
    std::rotate(back.begin() + axis, back.end() - 1, back.end());
    return Transpose(Real(Transpose(value, order)), back);
  }
  const int block = value.quantization->block_size();
  if (block == 0)
    return Op("uniform_dequantize", {value}, value.With(ElementType::FLOAT32));
  // A block to a row, each with its scale.
  const std::vector<float> stored = BlockScales(*value.quantization);
  std::vector<double> scales(stored.begin(), stored.end());
  Value rows = value;
  rows.shape = {static_cast<int>(scales.size()), block};
  const auto type =
      UniformType::PerAxis(value.quantization->storage(), 0, scales,
                           std::vector<int64_t>(scales.size()));
  if (type.ok()) {
    rows.quantization = *type;
    return Reshape(Real(rows), value.shape);
  }
  // Some are negative or zero, which no quantized type's scales may be.
  rows.quantization =
      *UniformType::PerTensor(value.quantization->storage(), 1, 0);
  return Reshape(
      Binary(
          "multiply", Real(rows),
          {{rows.shape[0], 1}, ElementType::FLOAT32, {}, Buffer::Own(stored)}),
      value.shape);
}

Value Emitter::Quantize(const Value& value, const UniformType& type) {
  if (value.quantization == type) return value;
  return Op("uniform_quantize", {value}, value.With(type));
}

Value Emitter::Convert(const Value& value, ElementType type) {
  const Value real = Real(value);
  return real.type == type ? real : Op("convert", {real}, real.With(type));
}

Value Emitter::SizeOf(const Value& value, int axis) {
  if (value.shape[axis] != kOpen) return List({value.shape[axis]});
  return Reshape(Op("get_dimension_size", {value}, {.type = ElementType::INT32},
                    absl::StrCat("dimension = ", axis, " : i64")),
                 {1});
}

Values Emitter::SizesOf(const Value& value) {
  Values sizes;
  for (int axis = 0; axis < value.rank(); ++axis)
    sizes.push_back(SizeOf(value, axis));
  return sizes;
}

Value Emitter::Join(const Values& sizes) {
  const Shape shape = ShapeOf(sizes);
  return OpenProduct(shape) != kOpen ? List(shape) : Concatenate(sizes, 0);
}

Values Emitter::Scalars(const Value& list) {
  Values scalars;
  for (int i = 0; i < list.shape[0]; ++i) {
    scalars.push_back(Reshape(SliceAlong(list, 0, i, 1), {}));
  }
  return scalars;
}

Value Emitter::Broadcast(const Value& value, const Axes& axes,
                         const Values& sizes) {
  const Shape shape = ShapeOf(sizes);
  if (shape == value.shape && std::ranges::is_sorted(axes)) return value;
  const Value x =
      HasChannels(value) && (value.rank() != 1 || !value.quantization->axis())
          ? Real(value)
          : value;
  Value result = x.With(shape);
  if (HasChannels(x)) {  // A bias.
    const UniformType& type = *x.quantization;
    result.quantization = *UniformType::PerAxis(
        type.storage(), axes[0], type.scales(), type.zero_points());
  }
  const std::string attribute = "broadcast_dimensions = " + ArrayText(axes);
  return result.is_static() ? Op("broadcast_in_dim", {x}, result, attribute)
                            : Op("dynamic_broadcast_in_dim", {x, Join(sizes)},
                                 result, attribute);
}

Values Emitter::BroadcastTogether(Values values) {
  if (std::ranges::count(values, values[0].shape, &Value::shape) ==
      std::ssize(values)) {
    return values;
  }
  const int rank = std::ranges::max_element(values, {}, &Value::rank)->rank();
  Values sizes(rank, List({1}));
  for (int axis = 0; axis < rank; ++axis) {
    for (const Value& value : values) {
      const int own = axis - (rank - value.rank());
      const int size = ShapeOf({sizes[axis]})[0];
      if (own >= 0 && value.shape[own] != 1 &&
          (size == 1 || (size == kOpen && value.shape[own] != kOpen))) {
        sizes[axis] = SizeOf(value, own);
      }
    }
  }
  for (Value& value : values) {
    value =
        Broadcast(value, Counting(rank - value.rank(), value.rank()), sizes);
  }
  return values;
}

Value Emitter::Splat(double number, const Value& like) {
  Value scalar =
      Scalar(number, like.quantization ? ElementType::FLOAT32 : like.type);
  if (like.quantization) {
    scalar = Value::Of(*qcast::Quantize(scalar.constant(), *like.quantization));
  }
  return Broadcast(scalar, {}, SizesOf(like));
}

Value Emitter::Iota(const Value& like, int axis) {
  const Value list = {{like.shape[axis]}, ElementType::INT32};
  const std::string attribute = "iota_dimension = 0 : i64";
  const Value counted =
      list.is_static()
          ? Op("iota", {}, list, attribute)
          : Op("dynamic_iota", {SizeOf(like, axis)}, list, attribute);
  return Broadcast(counted, {axis}, SizesOf(like));
}

Value Emitter::Reshape(const Value& value, const Shape& shape) {
  if (shape == value.shape) return value;
  Shape to = shape;
  if (value.is_static() && std::ranges::count(to, kOpen) == 1) {
    int& open = *std::ranges::find(to, kOpen) = 1;
    open = OpenProduct(value.shape) / std::max(OpenProduct(to), 1);
  }
  if (value.is_constant() &&
      !(value.quantization && value.quantization->block_size() > 0)) {
    if (const auto constant = Reshaped(value.constant(), to))
      return Value::Of(*constant);
  }
  const Value x = HasChannels(value) ? Real(value) : value;
  if (OpenProduct(to) != kOpen) return Op("reshape", {x}, x.With(to));
  const bool keeps_axes = KeepsOpenAxes(x.shape, to);
  Values sizes;
  auto source = x.shape.begin();
  for (const int size : to) {
    if (size != kOpen) {
      sizes.push_back(List({size}));
    } else if (keeps_axes) {
      source = std::find(source, x.shape.end(), kOpen);
      sizes.push_back(SizeOf(x, static_cast<int>(source++ - x.shape.begin())));
    } else {
      Value count = List({1});
      for (const Value& each : SizesOf(x))
        count = Binary("multiply", count, each);
      Shape others = to;
      std::erase(others, kOpen);
      sizes.push_back(Binary("divide", count, OpenProduct(others)));
    }
  }
  return Op("dynamic_reshape", {x, Join(sizes)}, x.With(to));
}

Value Emitter::Transpose(const Value& value, const Axes& order) {
  if (std::ranges::is_sorted(order)) return value;
  if (value.is_constant() &&
      !(value.quantization && value.quantization->block_size() > 0)) {
    return Value::Of(Transposed(value.constant(), order));
  }
  const Value x = HasChannels(value) ? Real(value) : value;
  Value result = x;
  result.order = order;
  for (int i = 0; i < x.rank(); ++i) {
    result.shape[i] = x.shape[order[i]];
    if (!x.order.empty()) result.order[i] = x.order[order[i]];
  }
  if (std::ranges::is_sorted(result.order)) result.order.clear();
  return result;
}

Value Emitter::Reverse(const Value& value, const Axes& axes) {
  const Value x = Real(value);
  return Op("reverse", {x}, x, "dimensions = " + ArrayText(axes));
}

Value Emitter::Concatenate(const Values& parts, int axis) {
  if (parts.size() == 1) return parts[0];
  Shape shape = parts[0].shape;
  shape[axis] = 0;
  for (const Value& part : parts) {
    for (int i = 0; i < part.rank(); ++i) {
      const int size = part.shape[i];
      shape[i] = i != axis                            ? std::max(shape[i], size)
                 : shape[i] == kOpen || size == kOpen ? kOpen
                                                      : shape[i] + size;
    }
  }
  return Op("concatenate", parts, parts[0].With(shape),
            absl::StrCat("dimension = ", axis, " : i64"));
}

Value Emitter::Slice(const Value& value, const std::vector<int>& starts,
                     const Shape& sizes, std::vector<int> steps) {
  if (sizes == value.shape) return value;
  steps.resize(sizes.size(), 1);
  const Value x =
      HasChannels(value) || !value.is_static() ? Real(value) : value;
  Values limits;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int size = sizes[axis];
    limits.push_back(
        size == kOpen ? SizeOf(x, axis)
                      : List({starts[axis] +
                              (size == 0 ? 0 : (size - 1) * steps[axis] + 1)}));
  }
  if (!x.is_static()) {
    return Op("real_dynamic_slice",
              {x, List(starts), Join(limits), List(steps)}, x.With(sizes));
  }
  return Op("slice", {x}, x.With(sizes),
            absl::StrCat("limit_indices = ", ArrayText(ShapeOf(limits)),
                         ", start_indices = ", ArrayText(starts),
                         ", strides = ", ArrayText(steps)));
}

Value Emitter::SliceAlong(const Value& value, int axis, int start, int size) {
  if (value.is_constant() && value.rank() == 1 && !value.quantization) {
    const size_t width = ByteWidth(value.type);
    return {
        {size}, value.type, {}, value.data.Slice(start * width, size * width)};
  }
  std::vector<int> starts(value.rank());
  Shape sizes = value.shape;
  starts[axis] = start;
  sizes[axis] = size;
  return Slice(value, starts, sizes);
}

Value Emitter::DynamicSlice(const Value& value, const Value& starts,
                            const Shape& sizes) {
  const Value x = Real(value);
  const Value first = Convert(starts, ElementType::INT32);
  if (x.is_static()) {
    Values operands = Scalars(first);
    operands.insert(operands.begin(), x);
    return Op("dynamic_slice", operands, x.With(sizes),
              "slice_sizes = " + ArrayText(sizes));
  }
  Values lengths;
  for (int axis = 0; axis < x.rank(); ++axis) {
    lengths.push_back(sizes[axis] == kOpen ? SizeOf(x, axis)
                                           : List({sizes[axis]}));
  }
  return Op("real_dynamic_slice",
            {x, first, Binary("add", first, Join(lengths)),
             List(std::vector(x.rank(), 1))},
            x.With(sizes));
}

Value Emitter::Update(const Value& value, const Value& part,
                      const Value& starts) {
  Values operands = {Real(value), Real(part)};
  std::ranges::copy(Scalars(starts), std::back_inserter(operands));
  return Op("dynamic_update_slice", operands, operands[0]);
}

Value Emitter::Pad(const Value& value, const Value& fill,
                   const std::vector<int>& low, const std::vector<int>& high,
                   std::vector<int> gaps) {
  gaps.resize(low.size());
  Shape shape = value.shape;
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (shape[axis] == kOpen) continue;
    shape[axis] +=
        low[axis] + high[axis] + std::max(shape[axis] - 1, 0) * gaps[axis];
  }
  return Op("pad", {value, Reshape(fill, {})}, value.With(shape),
            absl::StrCat("edge_padding_high = ", ArrayText(high),
                         ", edge_padding_low = ", ArrayText(low),
                         ", interior_padding = ", ArrayText(gaps)));
}

Value Emitter::Gather(const Value& table, const Value& indices, int axis,
                      int batch_axes, std::optional<int> depth) {
  const Value x =
      HasChannels(table) || !table.is_static() ? Real(table) : table;
  const int indexed = depth.value_or(1);
  const int picks = indices.rank() - (depth ? 1 : 0);
  Shape shape(x.shape.begin(), x.shape.begin() + axis);
  shape.insert(shape.end(), indices.shape.begin() + batch_axes,
               indices.shape.begin() + picks);
  Axes offsets = Counting(batch_axes, axis - batch_axes);
  Values sizes;
  for (int i = 0; i < x.rank(); ++i) {
    const bool is_whole = i >= batch_axes && (i < axis || i >= axis + indexed);
    sizes.push_back(is_whole ? SizeOf(x, i) : List({1}));
    if (i < axis + indexed) continue;
    offsets.push_back(static_cast<int>(shape.size()));
    shape.push_back(x.shape[i]);
  }
  const std::string batch = ListText(Counting(0, batch_axes));
  const std::string numbers = absl::StrCat(
      "dimension_numbers = #stablehlo.gather<offset_dims = ", ListText(offsets),
      ", collapsed_slice_dims = ", ListText(Counting(axis, indexed)),
      batch_axes == 0 ? ""
                      : ", operand_batching_dims = " + batch +
                            ", start_indices_batching_dims = " + batch,
      ", start_index_map = ", ListText(Counting(axis, indexed)),
      ", index_vector_dim = ", picks, ">");
  const Shape fixed = ShapeOf(sizes);
  return OpenProduct(fixed) != kOpen
             ? Op("gather", {x, indices}, x.With(shape),
                  numbers + ", slice_sizes = " + ArrayText(fixed))
             : Op("dynamic_gather", {x, indices, Join(sizes)}, x.With(shape),
                  numbers);
}

Value Emitter::Unary(const std::string& name, const Value& x) {
  return Op(name, {x}, x);
}

Value Emitter::Binary(const std::string& name, const Value& a, const Value& b) {
  const Values operands = BroadcastTogether({a, b});
  return Op(name, operands, operands[0]);
}

Value Emitter::Binary(const std::string& name, const Value& a, double b) {
  return Op(name, {a, Splat(b, a)}, a);
}

Value Emitter::Compare(const std::string& direction, const Value& a,
                       const Value& b) {
  const Values operands = BroadcastTogether({a, b});
  return Op("compare", operands, operands[0].With(ElementType::BOOL),
            "comparison_direction = #stablehlo<comparison_direction " +
                direction + ">");
}

Value Emitter::Select(const Value& condition, const Value& a, const Value& b) {
  const Values operands = BroadcastTogether({condition, a, b});
  return Op("select", operands, operands[1]);
}

Value Emitter::Reduce(const char* name, const Value& x, const Axes& axes,
                      bool keeps_axes) {
  Shape kept = x.shape;
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) > 0) {
      kept[axis] = 1;
    } else {
      shape.push_back(x.shape[axis]);
    }
  }
  const Value result =
      Op("reduce", {x, NeutralOf(name, x.type)}, x.With(shape),
         "dimensions = " + ArrayText(axes), {Reducer(name, x)});
  return keeps_axes ? Reshape(result, kept) : result;
}

}  // namespace qcast::stablehlo
