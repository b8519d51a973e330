// TensorFlow's own lists, which the converter leaves in a Keras RNN whose batch
// is open, and which only the Flex delegate runs.

#include <algorithm>
#include <utility>

#include "ir/control_flow.h"
#include "ir/node.h"
#include "ir/walk.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

using enum OpCode;

bool Is(const Operator* op, const char* name, size_t inputs) {
  return op != nullptr && op->custom_code == name &&
         op->inputs.size() == inputs && op->outputs.size() == 1 &&
         std::ranges::count(op->inputs, kNoTensor) == 0;
}

bool IsReserve(const Operator* op) {
  return Is(op, "FlexTensorListReserve", 2);
}

// `count` such items, one after the other. It may be -1.
Tensor Stacked(const Tensor& item, int count, const std::string& name) {
  Tensor list = {.name = name, .type = item.type, .shape = item.shape};
  list.shape.insert(list.shape.begin(), std::abs(count));
  if (count >= 0 && IsStatic(item)) return list;
  list.shape_signature = item.open_shape();
  list.shape_signature.insert(list.shape_signature.begin(), count);
  return list;
}

// Operators that are to go before another.
class ListSteps {
 public:
  ListSteps(Subgraph& graph, std::string name)
      : graph_(graph), name_(std::move(name)) {}

  TensorId Constant(const std::vector<int>& values) {
    return AddInt32Constant(graph_, Name(), values);
  }

  TensorId Add(OpCode code, std::vector<TensorId> inputs, Tensor result) {
    result.name = Name();
    const TensorId id = AddTensor(graph_, std::move(result));
    operators_.push_back({code, std::move(inputs), {id}});
    return id;
  }

  // [scalar, rest...]
  TensorId Prepend(TensorId scalar, TensorId rest) {
    const int size = 1 + graph_.tensors[rest].shape[0];
    const TensorId first = Add(RESHAPE, {scalar, Constant({1})}, Ints(1));
    return Add(CONCATENATION, {first, rest}, Ints(size));
  }

  void InsertBefore(int index) && {
    graph_.operators.insert(graph_.operators.begin() + index,
                            operators_.begin(), operators_.end());
  }

  static Tensor Ints(int count) {
    return {.type = ElementType::INT32, .shape = {count}};
  }

 private:
  std::string Name() const {
    return absl::StrCat(name_, "/", graph_.tensors.size());
  }

  Subgraph& graph_;
  std::string name_;
  std::vector<Operator> operators_;
};

// list[index] = item
void LowerSetItem(Subgraph& body, int index) {
  Operator& set = body.operators[index];
  const Tensor item = body.tensors[set.inputs[2]];
  ListSteps steps(body, body.tensors[set.outputs[0]].name);
  const TensorId row = steps.Add(
      EXPAND_DIMS, {set.inputs[2], steps.Constant({0})}, Stacked(item, 1, ""));
  const TensorId start = steps.Prepend(
      set.inputs[1], steps.Constant(std::vector<int>(item.rank())));
  ReplaceOperator(
      body, set,
      {DYNAMIC_UPDATE_SLICE, {set.inputs[0], row, start}, set.outputs});
  std::move(steps).InsertBefore(index);
}

// A list that is reserved, written by a loop and stacked becomes a tensor.
// Returns whether the loop's value at that position was one.
bool LowerList(Model& model, Subgraph& graph, int index, size_t position) {
  Operator& loop = graph.operators[index];
  Subgraph& condition = model.subgraphs[loop.attributes.cond_subgraph_index];
  Subgraph& body = model.subgraphs[loop.attributes.body_subgraph_index];
  const Uses uses(graph);
  const Operator* reserve = Producer(graph, uses, loop.inputs[position]);
  if (!IsReserve(reserve)) return false;
  const Uses inner(body);
  const int setter = inner.sole_consumer(body.inputs[position]);
  const int stacker = uses.sole_consumer(loop.outputs[position]);
  const bool is_read = !uses.consumers(loop.outputs[position]).empty() ||
                       uses.is_output(loop.outputs[position]);
  if (setter == Uses::kNone ||
      !Is(&body.operators[setter], "FlexTensorListSetItem", 3) ||
      body.operators[setter].outputs[0] != body.outputs[position] ||
      !inner.consumers(body.outputs[position]).empty() ||
      !Uses(condition).consumers(condition.inputs[position]).empty() ||
      (is_read && (stacker == Uses::kNone ||
                   !Is(&graph.operators[stacker], "FlexTensorListStack", 2)))) {
    return false;
  }
  // A cell's result is also a state, whose first value shows the batch.
  const TensorId item_id = body.operators[setter].inputs[2];
  const auto state = std::ranges::find(body.outputs, item_id);
  const Tensor item = body.tensors[item_id];
  const TensorId count = reserve->inputs[1];
  const std::vector<int64_t> known =
      ConstantInts(graph, count).value_or(std::vector<int64_t>{-1});
  if (!item.is_float() || item.rank() == 0 || item.rank() >= kMaxRank ||
      (state == body.outputs.end() && !IsStatic(item)) || known.size() != 1 ||
      known[0] == 0 || known[0] < -1 ||
      known[0] > kMaxElements / 2 / std::max<int64_t>(item.num_elements(), 1) ||
      graph.tensors[count].type != ElementType::INT32) {
    return false;
  }

  const auto list = [&](const std::string& name) {
    return Stacked(item, static_cast<int>(known[0]), name);
  };
  for (Tensor* tensor : {&condition.tensors[condition.inputs[position]],
                         &body.tensors[body.inputs[position]],
                         &body.tensors[body.outputs[position]],
                         &graph.tensors[loop.outputs[position]]}) {
    *tensor = list(tensor->name);
  }
  ListSteps steps(graph, graph.tensors[loop.inputs[position]].name);
  const TensorId sizes =
      IsStatic(item)
          ? steps.Constant(item.shape)
          : steps.Add(SHAPE, {loop.inputs[state - body.outputs.begin()]},
                      ListSteps::Ints(item.rank()));
  const TensorId zero = AddTensor(
      graph, MakeConstant(graph.tensors[loop.inputs[position]].name + "/zero",
                          ElementType::FLOAT32, {}, std::vector{0.0F}));
  loop.inputs[position] =
      steps.Add(FILL, {steps.Prepend(count, sizes), zero}, list(""));
  if (is_read) {
    loop.outputs[position] = graph.operators[stacker].outputs[0];
    graph.operators.erase(graph.operators.begin() + stacker);
  }
  std::move(steps).InsertBefore(index);
  LowerSetItem(body, setter);
  return true;
}

// Returns whether there was one.
bool LowerFirstList(Model& model, Subgraph& graph,
                    const std::vector<int>& callers) {
  for (int index = 0; index < std::ssize(graph.operators); ++index) {
    const Operator& op = graph.operators[index];
    if (op.code != WHILE || callers[op.attributes.cond_subgraph_index] != 1 ||
        callers[op.attributes.body_subgraph_index] != 1) {
      continue;
    }
    for (size_t position = 0; position < op.inputs.size(); ++position) {
      if (LowerList(model, graph, index, position)) return true;
    }
  }
  return false;
}

}  // namespace

void LowerTensorLists(Model& model) {
  const std::vector<int> callers = CountCallers(model);
  for (Subgraph& graph : model.subgraphs) {
    const auto is_reserve = [](const Operator& op) { return IsReserve(&op); };
    if (std::ranges::none_of(graph.operators, is_reserve)) continue;
    while (LowerFirstList(model, graph, callers)) {
    }
    // Loops may share one, so it goes only now.
    const Uses uses(graph);
    std::erase_if(graph.operators, [&](const Operator& op) {
      return is_reserve(op) && uses.consumers(op.outputs[0]).empty() &&
             !uses.is_output(op.outputs[0]);
    });
  }
}

}  // namespace qcast
