#include "kernels/executor.h"

#include <algorithm>
#include <utility>

#include "base/interrupt.h"
#include "ir/control_flow.h"
#include "ir/op_description.h"
#include "ir/recurrent.h"
#include "kernels/cpu/kernels.h"
#include "kernels/dispatch.h"

namespace qcast {
namespace {

// Far above real use. It ends a loop that the samples never leave.
constexpr int kMaxLoopIterations = 1'000'000;

absl::StatusOr<int64_t> SingleInteger(const Tensor& tensor) {
  QCAST_REQUIRE(tensor.num_elements() == 1, "a condition or handle has ",
                tensor.num_elements(), " values, not one");
  if (tensor.type == ElementType::RESOURCE) return tensor.values<int>()[0];
  return Operand::Of(tensor).Ints()[0];
}

}  // namespace

// The memory and the prepared kernels of one subgraph.
class Executor::Frame {
 public:
  Frame(Executor& executor, int subgraph)
      : executor_(executor),
        subgraph_(subgraph),
        graph_(executor.program_.model().subgraphs[subgraph]),
        schedule_(executor.program_.schedule(subgraph)),
        slots_(schedule_.num_slots) {
    for (const Tensor& tensor : graph_.tensors) {
      operands_.push_back(Operand::Of(tensor));
    }
    for (const TensorId id : graph_.inputs) operands_[id].is_constant = false;
    for (const int index : schedule_.operators) {
      const Operator& op = graph_.operators[index];
      Step& step =
          steps_.emplace_back(Step{{.op = &op}, FindDescription(op.code)});
      for (const TensorId id : op.inputs) {
        step.node.inputs.push_back(id == kNoTensor ? nullptr : &operands_[id]);
        if (id != kNoTensor) AddStateIfUnwritten(id);
      }
      for (const TensorId id : op.outputs) {
        step.node.outputs.push_back(&operands_[id]);
      }
      // An integer LSTM finds its intermediates' types after its inputs.
      if (op.intermediates.size() == lstm::kIntermediates &&
          step.description != nullptr &&
          step.description->scale_rule == ScaleRule::kLstm &&
          step.node.output().quantization != nullptr) {
        step.node.inputs.resize(lstm::kInputs);
        for (const TensorId id : op.intermediates) {
          step.node.inputs.push_back(&operands_[id]);
        }
      }
      // A NaN that reaches an output has to be seen.
      if (executor.finds_extremes_ && op.outputs.size() == 1 &&
          std::ranges::count(graph_.outputs, op.outputs[0]) == 0)
        step.node.extremes = &extremes_;
      step.node.trace = [this](TensorId id, std::span<float> values) {
        Observe(id, {.shape = {static_cast<int>(values.size())},
                     .data = values.data()});
      };
    }
    if (schedule_.obstacle.ok()) {
      for (const TensorId id : graph_.outputs) AddStateIfUnwritten(id);
    }
    ResetState();
  }

  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> inputs) {
    QCAST_REQUIRE(inputs.size() == graph_.inputs.size(), "the model takes ",
                  graph_.inputs.size(), " inputs, not ", inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const TensorId id = graph_.inputs[i];
      QCAST_RETURN_IF_ERROR(CheckType(id, inputs[i]));
      operands_[id].shape = inputs[i].shape;
      operands_[id].data = const_cast<char*>(inputs[i].data.data());
      // A kernel updates state in place, and the caller's array is not ours.
      if (graph_.tensors[id].is_variable) {
        operands_[id].data = states_[id].Reserve(inputs[i].num_bytes());
        std::copy_n(inputs[i].data.data(), inputs[i].num_bytes(),
                    operands_[id].as<char>());
      }
      Observe(id, operands_[id]);
    }
    for (Step& step : steps_) {
      QCAST_RETURN_IF_ERROR(RunStep(step));
    }
    return schedule_.obstacle.ok() ? Copies(graph_.outputs)
                                   : std::vector<Tensor>();
  }

  absl::Status RunOperator(int index, std::vector<Array>& values) {
    const auto place = std::ranges::lower_bound(schedule_.operators, index);
    if (place == schedule_.operators.end() || *place != index) {
      return schedule_.obstacle;
    }
    for (const TensorId id : graph_.operators[index].inputs) {
      if (id == kNoTensor || operands_[id].is_constant ||
          states_.contains(id)) {
        continue;
      }
      QCAST_REQUIRE(values[id].has_value(), "'", graph_.tensors[id].name,
                    "' has not been computed");
      operands_[id].shape = values[id].shape;
      operands_[id].data = values[id].as<char>();
    }
    values_ = &values;
    absl::Status status = RunStep(steps_[place - schedule_.operators.begin()]);
    values_ = nullptr;
    return status;
  }

  void ResetState() {
    for (auto& [id, block] : states_) {
      Operand& state = operands_[id];
      state.data = block.Reserve(state.num_bytes());
      const bool has_zero_point =
          state.quantization != nullptr && ByteWidth(state.type) == 1;
      std::fill_n(state.as<char>(), state.num_bytes(),
                  has_zero_point
                      ? static_cast<char>(state.quantization->zero_point())
                      : '\0');
    }
  }

  void CopyStateFrom(const Frame& other) {
    for (const auto& [id, block] : states_) {
      std::copy_n(other.operands_[id].as<char>(), operands_[id].num_bytes(),
                  operands_[id].as<char>());
    }
  }

 private:
  struct Step {
    Node node;
    const OpDescription* description;
    Kernel kernel;
    // The shapes and parameters for which the kernel was prepared.
    std::vector<int64_t> key;
  };

  void AddStateIfUnwritten(TensorId id) {
    if (!operands_[id].is_constant && schedule_.slots[id] == Program::kNoSlot &&
        std::ranges::count(graph_.inputs, id) == 0) {
      states_.try_emplace(id);
    }
  }

  absl::Status CheckType(TensorId id, const Tensor& value) const {
    QCAST_REQUIRE(value.type == operands_[id].type, "'",
                  graph_.tensors[id].name, "' takes ",
                  ToString(operands_[id].type), ", not ", ToString(value.type));
    return absl::OkStatus();
  }

  void Observe(TensorId id, const Operand& operand) const {
    if (executor_.observer_ != nullptr) {
      (*executor_.observer_)(subgraph_, id, operand);
    }
  }

  void Allocate(TensorId id) {
    Operand& operand = operands_[id];
    if (values_ == nullptr) {
      operand.data = slots_[schedule_.slots[id]].Reserve(operand.num_bytes());
      return;
    }
    (*values_)[id] = Array::Allocate(operand.shape, operand.num_bytes());
    operand.data = (*values_)[id].as<char>();
  }

  std::vector<Tensor> Copies(const std::vector<TensorId>& ids) const {
    std::vector<Tensor> copies;
    for (const TensorId id : ids) {
      copies.push_back(operands_[id].Copy(graph_.tensors[id].name));
    }
    return copies;
  }

  absl::Status RunStep(Step& step) {
    const Operator& op = *step.node.op;
    extremes_.clear();
    const absl::Status status =
        step.description != nullptr ? RunKernel(step) : RunCall(op);
    if (!status.ok()) return At(status, Describe(graph_, op));
    for (const TensorId id : op.outputs) {
      operands_[id].extremes = extremes_;
      Observe(id, operands_[id]);
      operands_[id].extremes = {};
    }
    return status;
  }

  absl::Status RunKernel(Step& step) {
    key_.clear();
    for (int i = 0; i < std::ssize(step.node.inputs); ++i) {
      const Operand* input = step.node.inputs[i];
      if (input == nullptr || input->is_constant) continue;
      key_.push_back(input->rank());
      key_.insert(key_.end(), input->shape.begin(), input->shape.end());
      if (step.description->role(i) != Role::kParameter) continue;
      key_.insert(key_.end(), input->as<char>(),
                  input->as<char>() + input->num_bytes());
    }
    if (!step.kernel || key_ != step.key) {
      step.kernel = nullptr;
      QCAST_RETURN_IF_ERROR(InferShapes(*step.description, step.node));
      QCAST_ASSIGN_OR_RETURN(step.kernel,
                             PrepareKernel(step.node, executor_.workspace_));
      step.key = key_;
    }
    for (const TensorId id : step.node.op->outputs) Allocate(id);
    return step.kernel(step.node);
  }

  absl::Status RunCall(const Operator& op) {
    QCAST_ASSIGN_OR_RETURN(
        const std::vector<Tensor> results,
        IsControlFlow(op) ? executor_.RunControlFlow(op, Copies(op.inputs))
                          : executor_.AccessVariable(op, Copies(op.inputs)));
    for (size_t i = 0; i < results.size(); ++i) {
      const TensorId id = op.outputs[i];
      QCAST_RETURN_IF_ERROR(CheckType(id, results[i]));
      operands_[id].shape = results[i].shape;
      Allocate(id);
      std::copy_n(results[i].data.data(), results[i].num_bytes(),
                  operands_[id].as<char>());
    }
    return absl::OkStatus();
  }

  Executor& executor_;
  int subgraph_;
  const Subgraph& graph_;
  const Program::Schedule& schedule_;
  std::vector<Operand> operands_;  // By tensor.
  std::vector<Step> steps_;
  std::vector<Block> slots_;
  std::map<TensorId, Block> states_;
  std::vector<int64_t> key_;
  std::vector<float> extremes_;  // Of the last result.
  // Where results go instead of the slots, during RunOperator.
  std::vector<Array>* values_ = nullptr;
};

Executor::Executor(const Program& program, bool finds_extremes)
    : program_(program),
      finds_extremes_(finds_extremes),
      workspace_{.device = program.device(),
                 .constants = program.constants(),
                 .runtime = program.runtime()},
      frames_(program.model().subgraphs.size()) {}

Executor::~Executor() = default;

absl::StatusOr<std::vector<Tensor>> Executor::Run(
    int subgraph, std::span<const Tensor> inputs, const Observer& observer) {
  const cpu::ScopedKernelThread scope;
  observer_ = observer ? &observer : nullptr;
  return Call(subgraph, inputs);
}

absl::Status Executor::RunOperator(int subgraph, int index,
                                   std::vector<Array>& values,
                                   const Observer& observer) {
  const cpu::ScopedKernelThread scope;
  observer_ = observer ? &observer : nullptr;
  return FrameOf(subgraph).RunOperator(index, values);
}

void Executor::ResetState() {
  variables_.clear();
  initialized_subgraphs_.clear();
  for (const std::unique_ptr<Frame>& frame : frames_) {
    if (frame != nullptr) frame->ResetState();
  }
}

void Executor::CopyStateFrom(const Executor& other) {
  ResetState();
  handles_ = other.handles_;
  variables_ = other.variables_;
  initialized_subgraphs_ = other.initialized_subgraphs_;
  for (int subgraph = 0; subgraph < std::ssize(frames_); ++subgraph) {
    if (other.frames_[subgraph] == nullptr) continue;
    FrameOf(subgraph).CopyStateFrom(*other.frames_[subgraph]);
  }
}

absl::StatusOr<std::vector<Tensor>> Executor::Call(
    int subgraph, std::span<const Tensor> inputs) {
  return FrameOf(subgraph).Run(inputs);
}

Executor::Frame& Executor::FrameOf(int subgraph) {
  std::unique_ptr<Frame>& frame = frames_[subgraph];
  if (frame == nullptr) frame = std::make_unique<Frame>(*this, subgraph);
  return *frame;
}

absl::StatusOr<std::vector<Tensor>> Executor::RunControlFlow(
    const Operator& op, std::vector<Tensor> inputs) {
  const std::vector<int> called = CalledSubgraphs(op);
  if (op.code == OpCode::WHILE) return RunWhile(op, std::move(inputs));
  if (op.code == OpCode::IF) {
    QCAST_ASSIGN_OR_RETURN(const int64_t truth, SingleInteger(inputs[0]));
    return Call(called[truth != 0 ? 0 : 1], std::span(inputs).subspan(1));
  }
  if (op.code == OpCode::STABLEHLO_CASE) {
    QCAST_ASSIGN_OR_RETURN(const int64_t index, SingleInteger(inputs[0]));
    const bool exists = index >= 0 && index < std::ssize(called);
    return Call(exists ? called[index] : called.back(),
                std::span(inputs).subspan(1));
  }
  if (op.code == OpCode::CALL_ONCE &&
      !initialized_subgraphs_.insert(called[0]).second) {
    return std::vector<Tensor>();
  }
  return Call(called[0], inputs);
}

absl::StatusOr<std::vector<Tensor>> Executor::RunWhile(
    const Operator& op, std::vector<Tensor> values) {
  const std::vector<int> called = CalledSubgraphs(op);
  for (int i = 0; i <= kMaxLoopIterations; ++i) {
    QCAST_RETURN_IF_ERROR(CheckInterrupt());
    QCAST_ASSIGN_OR_RETURN(const std::vector<Tensor> condition,
                           Call(called[0], values));
    QCAST_ASSIGN_OR_RETURN(const int64_t truth, SingleInteger(condition[0]));
    if (truth == 0) return values;
    QCAST_ASSIGN_OR_RETURN(values, Call(called[1], values));
  }
  return Invalid("the loop has not ended after ", kMaxLoopIterations,
                 " iterations. Give data on which it ends.");
}

absl::StatusOr<std::vector<Tensor>> Executor::AccessVariable(
    const Operator& op, std::vector<Tensor> inputs) {
  if (op.code == OpCode::VAR_HANDLE) {
    const int handle =
        handles_.emplace(VariableName(op), handles_.size()).first->second;
    return std::vector{
        MakeConstant("", ElementType::RESOURCE, {}, std::vector{handle})};
  }
  QCAST_ASSIGN_OR_RETURN(const int64_t handle, SingleInteger(inputs[0]));
  if (op.code == OpCode::ASSIGN_VARIABLE) {
    variables_[handle] = std::move(inputs[1]);
    return std::vector<Tensor>();
  }
  QCAST_REQUIRE(variables_.contains(handle),
                "its variable has not been assigned");
  return std::vector{variables_[handle]};
}

}  // namespace qcast
