#include "rewrite/finalize.h"

#include <algorithm>
#include <set>

#include "base/os/file.h"
#include "formats/tflite/versions.h"
#include "ir/edit.h"

namespace qcast {
namespace {

void RestorePortNames(Subgraph& graph, const Subgraph& original) {
  std::set<std::string> names;
  std::set<TensorId> ports;
  for (const auto list : {&Subgraph::outputs, &Subgraph::inputs}) {
    for (size_t i = 0; i < (graph.*list).size(); ++i) {
      const TensorId id = (graph.*list)[i];
      graph.tensors[id].name = original.tensors[(original.*list)[i]].name;
      names.insert(graph.tensors[id].name);
      ports.insert(id);
    }
  }
  for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
    Tensor& tensor = graph.tensors[id];
    if (!ports.contains(id) && tensor.quantization &&
        names.contains(tensor.name)) {
      tensor.name += "/quantized";
    }
  }
}

// Where Micro is to put each tensor, by its number.
constexpr const char* kMemoryPlan = "OfflineMemoryAllocation";

bool HasMetadata(const Model& model, const char* name) {
  return std::ranges::count(model.metadata, name, &Metadata::name) > 0;
}

template <typename Predicate>
const Operator* FindOperator(const Model& model, const Predicate& predicate) {
  for (const Subgraph& graph : model.subgraphs) {
    const auto op = std::ranges::find_if(graph.operators, predicate);
    if (op != graph.operators.end()) return &*op;
  }
  return nullptr;
}

bool IsStale(const std::string& metadata, const Model& model) {
  // It says that the weights follow the flatbuffer.
  if (metadata == "buffer_location") return !model.uses_offset_buffers;
  // It lets a runtime compute in float16, which held for the weights as given.
  if (metadata == "reduced_precision_support") {
    return FindOperator(model, [](const Operator& op) {
             return op.precision != Precision::kAsGiven &&
                    op.precision != Precision::kFloat16Weights;
           }) != nullptr;
  }
  // These depend on the operators' versions, their order, and the tensors.
  return metadata == "min_runtime_version" ||
         metadata == "model_control_dependencies" || metadata == kMemoryPlan;
}

}  // namespace

absl::Status CheckRewritable(const Model& model) {
  // Their code finds itself, or its tensors, at places that a rewrite moves.
  const Operator* compiled = FindOperator(model, [&](const Operator& op) {
    return op.custom_code == "DISPATCH_OP" ||
           (op.custom_code == "ethos-u" && HasMetadata(model, kMemoryPlan));
  });
  QCAST_REQUIRE(compiled == nullptr, "it is compiled for an NPU (",
                compiled->name(),
                "), and writing it anew would lose that bytecode. Quantize "
                "the model first, and compile the result.");
  const Operator* reader = FindOperator(
      model, [](const Operator& op) { return op.reads_leftovers; });
  QCAST_REQUIRE(reader == nullptr, "it has ", TotalSize(model.leftovers),
                " bytes after its flatbuffer that qcast cannot account for, "
                "and its operator ",
                reader->name(),
                " looks for them where they are. Give the model as the "
                "converter wrote it.");
  QCAST_REQUIRE(!HasMetadata(model, "COMPRESSION_METADATA"),
                "its weights are compressed for TFLite Micro. Quantize the "
                "model first, and compress the result.");
  return absl::OkStatus();
}

void Finalize(Model& model, const Model& original) {
  for (const EntryPoint& entry : EntryPoints(model)) {
    RestorePortNames(model.subgraphs[entry.subgraph],
                     original.subgraphs[entry.subgraph]);
  }
  for (Subgraph& graph : model.subgraphs) {
    for (Operator& op : graph.operators) {
      op.version = std::max(op.version, RequiredVersion(graph, op));
    }
    DropUnusedTensors(graph);
  }
  std::erase_if(model.metadata, [&](const Metadata& entry) {
    return IsStale(entry.name, model);
  });
}

}  // namespace qcast
