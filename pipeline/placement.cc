#include "pipeline/placement.h"

#include "kernels/gpu/layout.h"
#include "pipeline/steps.h"
#include "targets/cost.h"

namespace qcast {
namespace {

PlacementInfo DescribePlan(const gpu::Plan& plan) {
  const Subgraph& graph = plan.graph();
  PlacementInfo info = {.seconds = plan.seconds(),
                        .cpu_only_seconds = plan.cpu_only_seconds(),
                        .batch = gpu::Layout(plan).batch()};
  for (const gpu::Plan::Run& run : plan.runs) {
    PlacementInfo::Run& rows = info.runs.emplace_back();
    rows.on_gpu = run.on_gpu;
    for (const auto& [id, seconds] : run.arrivals) {
      const Tensor& tensor = graph.tensors[id];
      rows.arrivals.push_back({tensor.name, tensor.num_bytes(), seconds});
      ++info.transfers;
    }
    for (const int index : run.operators) {
      const Operator& op = graph.operators[index];
      const gpu::Plan::Step& step = plan.steps[index];
      const int64_t macs = CountMacs(graph, op);
      rows.operators.push_back(
          {op.name(),
           op.outputs.empty() ? "" : graph.tensors[op.outputs[0]].name, macs,
           step.cpu_seconds, step.gpu_seconds, step.obstacle});
      info.macs += macs;
      if (run.on_gpu) info.gpu_macs += macs;
    }
  }
  return info;
}

}  // namespace

absl::StatusOr<PlacementInfo> InspectPlacement(const ModelFile& input) {
  QCAST_ASSIGN_OR_RETURN(const LoadedModel source, ReadRunnableModel(input));
  QCAST_ASSIGN_OR_RETURN(Model model, PrepareGraph(source.model, {}));
  gpu::PlanOptions options = {.subgraph = EntryPoints(model)[0].subgraph};
  const Subgraph& graph = model.subgraphs[options.subgraph];
  for (const TensorId id : graph.inputs) {
    options.input_shapes.push_back(graph.tensors[id].shape);
  }
  QCAST_ASSIGN_OR_RETURN(
      const gpu::Plan plan,
      At(gpu::MakePlan(Program(std::move(model), Device::kCpu), options),
         input.path, ": only the CPU can run it"));
  return DescribePlan(plan);
}

}  // namespace qcast
