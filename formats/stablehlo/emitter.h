// Writes the operations of a StableHLO function, in the generic form.

#ifndef QCAST_FORMATS_STABLEHLO_EMITTER_H_
#define QCAST_FORMATS_STABLEHLO_EMITTER_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/os/large.h"
#include "base/status.h"
#include "ir/open_shapes.h"
#include "ir/tensor.h"

namespace qcast::stablehlo {

using Axes = std::vector<int>;

struct Value {
  // As yet without a name.
  static Value Of(const Tensor& tensor);

  int rank() const { return static_cast<int>(shape.size()); }
  bool is_static() const { return OpenProduct(shape) != kOpen; }
  bool is_constant() const { return data.has_value(); }
  Tensor constant() const;
  // The same type with another shape, or the same shape with another type.
  Value With(Shape other) const;
  Value With(ElementType other) const;
  Value With(const UniformType& other) const;

  Shape shape;  // With kOpen for each open size.
  ElementType type = ElementType::FLOAT32;
  std::optional<UniformType> quantization;
  Buffer data;  // A constant is written when it is first used.
  std::string name;
  // If set, it is that transpose of the named value, written where it is used.
  Axes order;
};
using Values = std::vector<Value>;

std::string TypeText(const Value& value);
// array<i64: 1, 2>, and [1, 2].
std::string ArrayText(const std::vector<int>& numbers);
std::string ListText(const std::vector<int>& numbers);

Value Scalar(double number, ElementType type);
Value List(const std::vector<int>& numbers);

// Those that move data keep quantized types, if runtimes take them there. The
// others take and give floats, or plain integers.
class Emitter {
 public:
  using Body = std::function<Values(const Values& arguments)>;

  // The operations so far, after the constants.
  std::string TakeText();
  int64_t count() const { return count_; }

  Value Argument(Value type);
  // The text of a region, for Emit.
  std::string Region(const Values& argument_types, const Body& body);
  // The region that joins two scalars by that operation.
  std::string Reducer(const char* operation, const Value& like);

  Values Emit(const std::string& operation, const Values& operands,
              Values results, const std::string& attributes = "",
              const std::vector<std::string>& regions = {});
  // `name` is without its dialect.
  Value Op(const std::string& name, const Values& operands, const Value& result,
           const std::string& attributes = "",
           const std::vector<std::string>& regions = {});
  // Gives the last operation a location, if it made that value.
  void Locate(const Value& value, const std::string& name);

  Value Real(const Value& value);
  Value Quantize(const Value& value, const UniformType& type);
  Value Convert(const Value& value, ElementType type);

  // Sizes are lists of one int32.
  Value SizeOf(const Value& value, int axis);
  Values SizesOf(const Value& value);

  // Axis i of the value becomes axes[i].
  Value Broadcast(const Value& value, const Axes& axes, const Values& sizes);
  // By NumPy's rule.
  Values BroadcastTogether(Values values);
  Value Splat(double number, const Value& like);
  Value Iota(const Value& like, int axis);
  // Several open sizes are the value's own, in their order.
  Value Reshape(const Value& value, const Shape& shape);
  Value Transpose(const Value& value, const Axes& order);
  Value Reverse(const Value& value, const Axes& axes);
  Value Concatenate(const Values& parts, int axis);
  // A size of kOpen takes the whole axis.
  Value Slice(const Value& value, const std::vector<int>& starts,
              const Shape& sizes, std::vector<int> steps = {});
  Value SliceAlong(const Value& value, int axis, int start, int size);
  // From a list of starts that is known only at run time.
  Value DynamicSlice(const Value& value, const Value& starts,
                     const Shape& sizes);
  Value Update(const Value& value, const Value& part, const Value& starts);
  Value Pad(const Value& value, const Value& fill, const std::vector<int>& low,
            const std::vector<int>& high, std::vector<int> gaps = {});
  // With `depth`, the last axis of the indices has so many, for as many axes.
  Value Gather(const Value& table, const Value& indices, int axis,
               int batch_axes = 0, std::optional<int> depth = {});

  Value Unary(const std::string& name, const Value& x);
  Value Binary(const std::string& name, const Value& a, const Value& b);
  Value Binary(const std::string& name, const Value& a, double b);
  Value Compare(const std::string& direction, const Value& a, const Value& b);
  Value Select(const Value& condition, const Value& a, const Value& b);
  // The axes are sorted.
  Value Reduce(const char* name, const Value& x, const Axes& axes,
               bool keeps_axes);

 private:
  std::string NameOf(const Value& value);
  std::string Names(const Values& values);
  Value Join(const Values& sizes);
  Values Scalars(const Value& list);

  std::string constants_;
  std::string body_;
  std::string last_result_;
  int64_t count_ = 0;
  int depth_ = 2;
  // By type and content: the name, and what keeps the content alive.
  std::map<std::string, std::map<std::string_view,
                                 std::pair<std::string, Buffer>, ByContent>>
      written_;
};

// The scalar with which that reduction starts.
Value NeutralOf(const std::string& reduction, ElementType type);

}  // namespace qcast::stablehlo

#endif  // QCAST_FORMATS_STABLEHLO_EMITTER_H_
