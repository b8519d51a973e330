#include "kernels/program.h"

#include <algorithm>
#include <utility>

#include "ir/control_flow.h"
#include "ir/edit.h"
#include "ir/runnable.h"

namespace qcast {
namespace {

// Like allocating registers. The block that was freed last is taken first,
// because it is the likeliest to be in cache.
void AssignSlots(const Subgraph& graph, Program::Schedule& schedule) {
  const Uses uses(graph);
  schedule.slots.assign(graph.tensors.size(), Program::kNoSlot);
  std::vector<int> free_slots;
  std::vector<bool> is_freed(graph.tensors.size());
  for (const int index : schedule.operators) {
    const Operator& op = graph.operators[index];
    for (const TensorId id : op.outputs) {
      if (free_slots.empty()) free_slots.push_back(schedule.num_slots++);
      schedule.slots[id] = free_slots.back();
      free_slots.pop_back();
    }
    for (const auto* ids : {&op.inputs, &op.outputs}) {
      for (const TensorId id : *ids) {
        if (id == kNoTensor || schedule.slots[id] == Program::kNoSlot ||
            uses.is_output(id) || is_freed[id] ||
            (!uses.consumers(id).empty() &&
             uses.consumers(id).back() > index)) {
          continue;
        }
        is_freed[id] = true;
        free_slots.push_back(schedule.slots[id]);
      }
    }
  }
}

}  // namespace

Program::Program(Model model, Device device, Runtime runtime)
    : model_(std::move(model)),
      device_(device),
      runtime_(runtime),
      schedules_(model_.subgraphs.size()) {
  for (int subgraph = 0; subgraph < std::ssize(schedules_); ++subgraph) {
    Plan(subgraph);
  }
}

const Program::Schedule& Program::Plan(int subgraph) {
  Schedule& schedule = schedules_[subgraph];
  if (std::exchange(schedule.is_planned, true)) return schedule;
  const Subgraph& graph = model_.subgraphs[subgraph];
  std::vector<bool> is_missing(graph.tensors.size());
  const auto check_values = [&](const std::vector<TensorId>& ids) {
    for (const TensorId id : ids) {
      const Tensor& tensor = graph.tensors[id];
      if (tensor.is_sparse || ByteWidth(tensor.type) == 0) {
        return Unsupported("qcast cannot compute with '", tensor.name, "' (",
                           ToString(tensor.type), ")");
      }
    }
    return absl::OkStatus();
  };
  for (int index = 0; index < std::ssize(graph.operators); ++index) {
    const Operator& op = graph.operators[index];
    const bool has_kernel = !IsControlFlow(op) && !IsVariableAccess(op);
    absl::Status status =
        has_kernel ? CheckRunnable(graph, op) : check_values(op.inputs);
    for (const int callee : CalledSubgraphs(op)) {
      status.Update(Plan(callee).obstacle);
    }
    schedule.obstacle.Update(At(status, "cannot run ", Describe(graph, op)));
    if (status.ok() && std::ranges::none_of(op.inputs, [&](TensorId id) {
          return id != kNoTensor && is_missing[id];
        })) {
      schedule.operators.push_back(index);
    } else {
      for (const TensorId id : op.outputs) is_missing[id] = true;
    }
  }
  schedule.obstacle.Update(check_values(graph.outputs));
  for (const Tensor& tensor : graph.tensors) {
    if (tensor.is_external) {
      schedule.operators.clear();
      schedule.obstacle.Update(
          Unsupported("the values of '", tensor.name, "' are in another file"));
    }
  }
  AssignSlots(graph, schedule);
  return schedule;
}

}  // namespace qcast
