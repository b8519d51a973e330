#include "report/model_info.h"

#include "absl/strings/str_format.h"
#include "ir/match.h"
#include "targets/cost.h"
#include "targets/delegation.h"

namespace qcast {
namespace {

std::vector<ModelInfo::Port> PortsOf(const Subgraph& graph,
                                     const std::vector<TensorId>& ids,
                                     const std::vector<std::string>& names) {
  std::vector<ModelInfo::Port> ports;
  for (size_t i = 0; i < ids.size(); ++i) {
    const Tensor& tensor = graph.tensors[ids[i]];
    ports.push_back({names[i], tensor.name, tensor.shape, tensor.open_shape(),
                     tensor.type, tensor.quantization});
  }
  return ports;
}

std::string StoredWeights(const Subgraph& graph, const Uses& uses,
                          const Operator& op) {
  for (TensorId id : InputsWithRole(op, Role::kWeights)) {
    // Weights in blocks are behind all three.
    for (const OpCode code :
         {OpCode::RESHAPE, OpCode::MUL, OpCode::DEQUANTIZE}) {
      const int producer = id != kNoTensor ? uses.producer(id) : Uses::kNone;
      if (producer != Uses::kNone && graph.operators[producer].code == code) {
        id = graph.operators[producer].input(0);
      }
    }
    if (id != kNoTensor && graph.tensors[id].is_constant()) {
      return ToString(graph.tensors[id].type);
    }
  }
  return "";
}

}  // namespace

ModelInfo DescribeModel(const Model& model, int64_t size_bytes) {
  const EntryPoint entry = EntryPoints(model).front();
  const Subgraph& main = model.subgraphs[entry.subgraph];
  ModelInfo info = {
      .size_bytes = size_bytes,
      .inputs = PortsOf(main, main.inputs, entry.inputs),
      .outputs = PortsOf(main, main.outputs, entry.outputs),
      .archive_bytes = static_cast<int64_t>(model.archive.size()),
      .peak_activation_bytes = PeakActivationBytes(model, entry.subgraph)};
  for (int subgraph = 0; subgraph < std::ssize(model.subgraphs); ++subgraph) {
    const Subgraph& graph = model.subgraphs[subgraph];
    const Uses uses(graph);
    for (const Operator& op : graph.operators) {
      ModelInfo::Op& row = info.operators.emplace_back(
          ModelInfo::Op{.subgraph = subgraph,
                        .type = op.name(),
                        .weights = StoredWeights(graph, uses, op),
                        .reason = op.float_reason,
                        .code = op.code,
                        .macs = CountMacs(graph, op)});
      info.macs += row.macs;
      if (op.outputs.empty()) continue;
      const Tensor& output = graph.tensors[op.outputs[0]];
      row.name = output.name;
      row.result =
          absl::StrCat(ToString(output.type), " ", ToString(output.shape));
      row.is_float =
          !IsCast(op) && std::ranges::any_of(op.outputs, [&](TensorId id) {
            return graph.tensors[id].is_float();
          });
    }
  }
  for (const EntryPoint& point : EntryPoints(model)) {
    const Subgraph& graph = model.subgraphs[point.subgraph];
    info.has_cache =
        info.has_cache || std::ranges::any_of(point.inputs, IsCache);
    if (model.signatures.empty()) break;
    info.signatures.push_back(point.key);
    info.ports.push_back({PortsOf(graph, graph.inputs, point.inputs),
                          PortsOf(graph, graph.outputs, point.outputs)});
  }
  for (const Metadata& entry : model.metadata) {
    info.metadata.push_back(entry.name);
  }
  return info;
}

void AddObstacles(const Model& model, const Target& target, ModelInfo& info) {
  info.target = target.name;
  const Delegation delegation = Delegate(model, target);
  for (size_t i = 0; i < info.operators.size(); ++i) {
    info.operators[i].obstacle = delegation.obstacles[i];
  }
  if (target.fallback != nullptr) {
    info.partitions = delegation.partitions;
    info.accelerated_share = delegation.share;
  }
  if (target.companion != nullptr) {
    info.cpu_only = WhyNotFor(model, *target.companion);
  }
  if (HasArena(target)) info.arena = PredictArena(model);
}

std::string SizeText(int64_t bytes) {
  const auto count = static_cast<double>(bytes);
  if (bytes < 10'000) return absl::StrCat(bytes, " bytes");
  return bytes < 1'000'000 ? absl::StrFormat("%.1f kB", count / 1e3)
                           : absl::StrFormat("%.2f MB", count / 1e6);
}

}  // namespace qcast
