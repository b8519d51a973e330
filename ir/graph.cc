#include "ir/graph.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace qcast {
namespace {

std::vector<std::string> PortNames(const Subgraph& graph,
                                   const std::vector<TensorId>& ids,
                                   const std::vector<Signature::Port>& ports,
                                   const char* unnamed) {
  std::vector<std::string> names;
  for (const TensorId id : ids) {
    const auto position = static_cast<int>(names.size());
    const auto port =
        std::ranges::find(ports, position, &Signature::Port::position);
    std::string name =
        port != ports.end() ? port->name : graph.tensors[id].name;
    if (name.empty()) name = absl::StrCat(unnamed, "_", position);
    while (std::ranges::count(names, name) > 0) {
      absl::StrAppend(&name, "_", position);
    }
    names.push_back(name);
  }
  return names;
}

}  // namespace

std::string Operator::name() const {
  if (code == OpCode::CUSTOM && !custom_code.empty()) return custom_code;
  return ToString(code);
}

std::vector<EntryPoint> EntryPoints(const Model& model) {
  std::vector<Signature> signatures = model.signatures;
  if (signatures.empty()) signatures.emplace_back();
  std::vector<EntryPoint> entries;
  for (const Signature& signature : signatures) {
    const Subgraph& graph = model.subgraphs[signature.subgraph];
    entries.push_back(
        {signature.key, signature.subgraph,
         PortNames(graph, graph.inputs, signature.inputs, "input"),
         PortNames(graph, graph.outputs, signature.outputs, "output")});
  }
  return entries;
}

bool IsEntryPoint(const Model& model, int subgraph) {
  return std::ranges::count(EntryPoints(model), subgraph,
                            &EntryPoint::subgraph) > 0;
}

EntryPoint EntryOf(const Model& model, int subgraph) {
  const std::vector<EntryPoint> entries = EntryPoints(model);
  return *std::ranges::find(entries, subgraph, &EntryPoint::subgraph);
}

bool IsCache(const std::string& name) {
  return absl::StrContains(absl::AsciiStrToLower(name), "cache");
}

bool IsPosition(const std::string& name) {
  return absl::StrContains(absl::AsciiStrToLower(name), "pos");
}

std::string Describe(const Subgraph& graph, const Operator& op) {
  if (op.outputs.empty()) return op.name();
  return absl::StrCat(op.name(), " '", graph.tensors[op.outputs[0]].name, "'");
}

bool IsStatic(const Tensor& tensor, int first, int last) {
  const Shape& sizes = tensor.shape_signature;
  for (int axis = first; axis < last && axis < std::ssize(sizes); ++axis) {
    if (sizes[axis] < 0) return false;
  }
  return true;
}

}  // namespace qcast
