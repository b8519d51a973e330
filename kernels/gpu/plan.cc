#include "kernels/gpu/plan.h"

#include <algorithm>

#include "ir/edit.h"
#include "kernels/gpu/lower.h"
#include "kernels/gpu/placement.h"
#include "kernels/gpu/specialize.h"
#include "targets/cost.h"

namespace qcast::gpu {
namespace {

// One thread, with AVX2.
constexpr Speeds kCpu = {
    .macs_per_second = 3e10, .bytes_per_second = 2e10, .launch_seconds = 5e-7};
// So many samples share the cost of starting a task or a transfer.
constexpr double kUsualBatch = 64;

static_assert(Uses::kNone == PlacementProblem::kCaller);

// Results are written, and read again by the observers. Weights count as part
// of the multiplying.
double WorkSeconds(const Subgraph& graph, const Operator& op,
                   const Speeds& speeds) {
  int64_t bytes = 0;
  for (const auto* ids : {&op.inputs, &op.outputs, &op.outputs}) {
    for (const TensorId id : *ids) {
      if (id == kNoTensor || graph.tensors[id].is_constant()) continue;
      bytes += graph.tensors[id].num_bytes();
    }
  }
  return static_cast<double>(CountMacs(graph, op)) / speeds.macs_per_second +
         static_cast<double>(bytes) / speeds.bytes_per_second;
}

double TransferSeconds(const Tensor& tensor, const Speeds& speeds) {
  return speeds.transfer_seconds / kUsualBatch +
         static_cast<double>(tensor.num_bytes()) / speeds.link_bytes_per_second;
}

absl::StatusOr<Lowered> TryToLower(const Specialized& fixed,
                                   const Operator& op) {
  for (const auto* ids : {&op.inputs, &op.outputs}) {
    for (const TensorId id : *ids) {
      if (id != kNoTensor && !fixed.is_fixed[id]) {
        return Unsupported("it has a state, or shapes that depend on the data");
      }
    }
  }
  return Lower(fixed.graph, op, Site());
}

void EstimateSteps(const Specialized& fixed, const Speeds& speeds, Plan& plan) {
  for (const Operator& op : fixed.graph.operators) {
    Plan::Step& step = plan.steps.emplace_back();
    step.cpu_seconds = kCpu.launch_seconds + WorkSeconds(fixed.graph, op, kCpu);
    const absl::StatusOr<Lowered> lowered = TryToLower(fixed, op);
    if (!lowered.ok()) {
      step.obstacle = std::string(lowered.status().message());
      continue;
    }
    const size_t launches = lowered->tasks.size() + op.outputs.size();
    step.gpu_seconds =
        static_cast<double>(launches) * speeds.launch_seconds / kUsualBatch +
        WorkSeconds(fixed.graph, op, speeds);
    plan.scratch_bytes = std::max(plan.scratch_bytes, lowered->scratch_bytes);
  }
}

void PlaceSteps(const Uses& uses, const Speeds& speeds, Plan& plan) {
  const Subgraph& graph = plan.graph();
  PlacementProblem problem;
  for (const Plan::Step& step : plan.steps) {
    problem.operators.push_back({step.cpu_seconds, step.gpu_seconds});
  }
  for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
    if (graph.tensors[id].is_constant()) continue;
    problem.values.push_back({uses.producer(id), uses.consumers(id),
                              TransferSeconds(graph.tensors[id], speeds)});
    if (plan.returns_outputs && uses.is_output(id)) {
      problem.values.back().consumers.push_back(PlacementProblem::kCaller);
    }
  }
  const std::vector<bool> on_gpu = Place(problem);
  for (size_t i = 0; i < on_gpu.size(); ++i) plan.steps[i].on_gpu = on_gpu[i];
}

// Each operator joins the first run of its device in which its inputs can be
// had. Those of the CPU also keep their order, since they may share variables.
void FormRuns(const Speeds& speeds, Plan& plan) {
  const Subgraph& graph = plan.graph();
  std::vector<int> made_in(graph.tensors.size());
  const auto join = [&](const std::vector<TensorId>& inputs, bool on_gpu,
                        int run) {
    for (const TensorId id : inputs) {
      if (id != kNoTensor) run = std::max(run, made_in[id]);
    }
    if ((run % 2 == 1) != on_gpu) ++run;
    if (run == std::ssize(plan.runs)) plan.runs.push_back({on_gpu});
    return run;
  };
  plan.runs.emplace_back();
  int last_on_cpu = 0;
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    const Operator& op = graph.operators[index];
    const bool on_gpu = plan.steps[index].on_gpu;
    const int run = join(op.inputs, on_gpu, on_gpu ? 0 : last_on_cpu);
    if (!on_gpu) last_on_cpu = run;
    plan.runs[run].operators.push_back(index);
    for (const TensorId id : op.outputs) made_in[id] = run;
  }

  std::vector<bool> has_crossed(graph.tensors.size());
  const auto fetch = [&](const std::vector<TensorId>& ids, Plan::Run& run) {
    for (const TensorId id : ids) {
      if (id == kNoTensor || graph.tensors[id].is_constant() ||
          has_crossed[id] || plan.runs[made_in[id]].on_gpu == run.on_gpu) {
        continue;
      }
      has_crossed[id] = true;
      run.arrivals.push_back({id, TransferSeconds(graph.tensors[id], speeds)});
    }
  };
  for (Plan::Run& run : plan.runs) {
    for (const int index : run.operators) {
      fetch(graph.operators[index].inputs, run);
    }
  }
  if (plan.returns_outputs) {
    const int run = join(graph.outputs, false, last_on_cpu);
    fetch(graph.outputs, plan.runs[run]);
  }
}

}  // namespace

double Plan::seconds() const {
  double sum = 0;
  for (const Step& step : steps) {
    sum += step.on_gpu ? *step.gpu_seconds : step.cpu_seconds;
  }
  for (const Run& run : runs) {
    for (const Transfer& transfer : run.arrivals) sum += transfer.seconds;
  }
  return sum;
}

double Plan::cpu_only_seconds() const {
  double sum = 0;
  for (const Step& step : steps) sum += step.cpu_seconds;
  return sum;
}

absl::StatusOr<Plan> MakePlan(const Program& program,
                              const PlanOptions& options) {
  QCAST_ASSIGN_OR_RETURN(
      const Specialized fixed,
      Specialize(program, options.subgraph, options.input_shapes));
  Plan plan = {.model = program.model(),
               .subgraph = options.subgraph,
               .returns_outputs = options.returns_outputs};
  plan.model.subgraphs[plan.subgraph] = fixed.graph;
  EstimateSteps(fixed, options.speeds, plan);
  PlaceSteps(Uses(fixed.graph), options.speeds, plan);
  FormRuns(options.speeds, plan);
  return plan;
}

}  // namespace qcast::gpu
