// Operators on masks and ids, of which a microcontroller's runtime has few.

#include <algorithm>
#include <utility>

#include "ir/match.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

using enum OpCode;

// Writes other operators in the place of one. Each method returns false, having
// changed nothing, where it does not apply.
class PlainLowering {
 public:
  PlainLowering(Subgraph& graph, const Target& target, const Operator& op)
      : graph_(graph), target_(target), op_(op) {}

  std::vector<Operator> Run() && {
    if (!IsLacking() || !Lower()) return {op_};
    steps_.back().outputs = op_.outputs;
    for (Operator& step : steps_) InheritNames(graph_, op_, step);
    return std::move(steps_);
  }

 private:
  Tensor input(int index) const { return graph_.tensors[op_.inputs[index]]; }
  Tensor output() const { return graph_.tensors[op_.outputs[0]]; }

  bool Has(std::initializer_list<OpCode> codes) const {
    return std::ranges::all_of(
        codes, [&](OpCode code) { return target_.Runs(code, Form::kPlain); });
  }

  bool IsLacking() const {
    return FindDescription(op_.code) != nullptr && !Has({op_.code}) &&
           op_.outputs.size() == 1 && IsStatic(output()) &&
           !output().quantization &&
           (output().type == ElementType::BOOL ||
            output().type == ElementType::INT32);
  }

  bool Lower() {
    switch (op_.code) {
      case EXPAND_DIMS:
        return Reshape(op_.inputs[0]);
      case TRANSPOSE:
        return MovesOnlyOnes() && Reshape(op_.inputs[0]);
      case GATHER:
        return SliceOneRow();
      case REDUCE_ANY:
        return NotAllFalse();
      case SELECT:
      case SELECT_V2:
        return SelectByArithmetic();
      default:
        return false;
    }
  }

  std::string Name() const {
    return absl::StrCat(output().name, "/", graph_.tensors.size());
  }

  TensorId Constant(const std::vector<int>& values) {
    return AddInt32Constant(graph_, Name(), values);
  }

  TensorId Emit(OpCode code, std::vector<TensorId> inputs, ElementType type,
                Shape shape, Attributes attributes = {}) {
    const TensorId result = AddTensor(
        graph_, {.name = Name(), .type = type, .shape = std::move(shape)});
    steps_.push_back(
        {code, std::move(inputs), {result}, std::move(attributes)});
    return result;
  }

  bool Reshape(TensorId id) {
    const Tensor result = output();
    if (!Has({RESHAPE}) || result.rank() == 0) return false;
    Emit(RESHAPE, {id, Constant(result.shape)}, result.type, result.shape);
    return true;
  }

  // Whether a TRANSPOSE leaves the elements in their order.
  bool MovesOnlyOnes() const {
    const Shape shape = input(0).shape;
    auto axes = ConstantInts(graph_, op_.inputs[1]);
    if (!axes || std::ranges::any_of(*axes, [&](int64_t axis) {
          return axis < 0 || axis >= std::ssize(shape);
        })) {
      return false;
    }
    std::erase_if(*axes, [&](int64_t axis) { return shape[axis] == 1; });
    return std::ranges::is_sorted(*axes);
  }

  // As a loop reads the mask of its step.
  bool SliceOneRow() {
    Tensor row = input(0);
    if (!Has({RESHAPE, CONCATENATION, SLICE}) || op_.attributes.axis != 0 ||
        row.rank() < 2 || output().rank() == 0 || !IsStatic(row) ||
        input(1).rank() != 0 || input(1).type != ElementType::INT32) {
      return false;
    }
    row.shape[0] = 1;
    const TensorId index =
        Emit(RESHAPE, {op_.inputs[1], Constant({1})}, ElementType::INT32, {1});
    const TensorId start =
        Emit(CONCATENATION, {index, Constant(std::vector<int>(row.rank() - 1))},
             ElementType::INT32, {row.rank()});
    return Reshape(Emit(SLICE, {op_.inputs[0], start, Constant(row.shape)},
                        row.type, row.shape));
  }

  bool NotAllFalse() {
    if (!Has({LOGICAL_NOT, REDUCE_ALL}) || !IsStatic(input(0))) return false;
    constexpr ElementType kBool = ElementType::BOOL;
    const TensorId unset =
        Emit(LOGICAL_NOT, {op_.inputs[0]}, kBool, input(0).shape);
    const TensorId none = Emit(REDUCE_ALL, {unset, op_.inputs[1]}, kBool,
                               output().shape, op_.attributes);
    Emit(LOGICAL_NOT, {none}, kBool, output().shape);
    return true;
  }

  // As Keras wraps an embedding's negative ids: b + condition * (a - b).
  bool SelectByArithmetic() {
    constexpr ElementType kInt = ElementType::INT32;
    const Shape shape = output().shape;
    if (!Has({CAST, SUB, MUL, ADD}) || output().type != kInt ||
        input(0).shape != shape || input(1).shape != shape) {
      return false;
    }
    const TensorId chosen =
        Emit(CAST, {op_.inputs[0]}, kInt, shape,
             {.in_data_type = ElementType::BOOL, .out_data_type = kInt});
    const TensorId gap = Emit(SUB, {op_.inputs[1], op_.inputs[2]}, kInt, shape);
    Emit(ADD, {op_.inputs[2], Emit(MUL, {chosen, gap}, kInt, shape)}, kInt,
         shape);
    return true;
  }

  Subgraph& graph_;
  const Target& target_;
  const Operator& op_;
  std::vector<Operator> steps_;
};

}  // namespace

void LowerPlainOperators(Subgraph& graph, const Target& target) {
  for (const Operator& op : std::exchange(graph.operators, {})) {
    std::ranges::move(PlainLowering(graph, target, op).Run(),
                      std::back_inserter(graph.operators));
  }
}

}  // namespace qcast
