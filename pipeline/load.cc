#include "pipeline/load.h"

#include <set>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "calibrate/ranges_file.h"
#include "data/params.h"
#include "formats/bundle/container.h"
#include "formats/mlir/reader.h"
#include "formats/tflite/reader.h"
#include "ir/control_flow.h"
#include "ir/op_description.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

absl::StatusOr<Buffer> MapModel(const InputFile& input) {
  QCAST_ASSIGN_OR_RETURN(const Buffer file, input.Read());
  if (!IsContainer(file)) return file;
  QCAST_ASSIGN_OR_RETURN(const Container container,
                         At(ParseContainer(file), input.path));
  return container.main_model().pieces[0];
}

absl::Status ReadMlir(const Buffer& text, const ModelFile& input,
                      LoadedModel& loaded) {
  Params params;
  if (input.params) {
    QCAST_ASSIGN_OR_RETURN(params, ReadParams(*input.params));
  }
  for (const Tensor& array : params) loaded.params.push_back(array.data);
  QCAST_ASSIGN_OR_RETURN(loaded.model,
                         At(ParseMlir(text.view(), params), input.path));
  if (const auto* source = loaded.model.extras.As<StablehloSource>()) {
    RaisePatterns(loaded.model, source->has_halves);
  }
  return absl::OkStatus();
}

}  // namespace

int64_t LoadedModel::size() const {
  return static_cast<int64_t>(file.size() + TotalSize(params));
}

std::string LoadedModel::Hash() const {
  if (params.empty()) return ModelHash(file);
  // Whatever the arrays' order in their file.
  std::multiset<std::string> hashes = {ModelHash(file)};
  for (const Buffer& array : params) hashes.insert(ModelHash(array));
  return ModelHash(Buffer::Own(absl::StrJoin(hashes, "")));
}

absl::StatusOr<LoadedModel> ReadModel(const ModelFile& input) {
  LoadedModel loaded;
  QCAST_ASSIGN_OR_RETURN(loaded.file, MapModel(input));
  const Buffer text =
      ReadText({input.path, {{input.path, loaded.file}}}).value_or(loaded.file);
  if (IsMlirText(text.view())) {
    QCAST_RETURN_IF_ERROR(ReadMlir(text, input, loaded));
    return loaded;
  }
  absl::StatusOr<Model> model = ParseModel(loaded.file);
  if (!model.ok()) {
    QCAST_RETURN_IF_ERROR(At(CheckNotBytecode(text.view()), input.path));
    return At(model.status(), input.path);
  }
  if (input.params) {
    return UsageError("--params is for MLIR, and ", input.path,
                      " holds its weights. Leave it out.");
  }
  loaded.model = *std::move(model);
  return loaded;
}

absl::StatusOr<LoadedModel> ReadRunnableModel(const ModelFile& input) {
  QCAST_ASSIGN_OR_RETURN(LoadedModel loaded, ReadModel(input));
  const absl::Status structure = CheckStructure(loaded.model);
  QCAST_REQUIRE(structure.ok(), input.path, ": ", structure.message(),
                ". The model is not valid: convert it again.");
  QCAST_RETURN_IF_ERROR(At(MakeRunnable(loaded.model), input.path));
  return loaded;
}

absl::StatusOr<LoadedModel> ParseRunnableModel(const Buffer& file,
                                               const std::string& name) {
  return ReadRunnableModel({name, {{name, file}}});
}

std::string ParamsHint(const LoadedModel& source) {
  if (source.model.extras.As<StablehloSource>() == nullptr ||
      !source.params.empty()) {
    return "";
  }
  const Subgraph& graph = source.model.subgraphs[0];
  std::vector<TensorId> origins(graph.tensors.size(), kNoTensor);
  for (const TensorId id : graph.inputs) origins[id] = id;
  for (const Operator& op : graph.operators) {
    if (op.code == OpCode::TRANSPOSE || op.code == OpCode::RESHAPE) {
      origins[op.outputs[0]] = origins[op.inputs[0]];
    }
    for (const TensorId id : InputsWithRole(op, Role::kWeights)) {
      if (origins[id] == kNoTensor || graph.inputs.size() < 2) continue;
      return absl::StrCat("the argument '", graph.tensors[origins[id]].name,
                          "' is used as weights. Give the weights with "
                          "--params, as an .npz or a safetensors file.");
    }
  }
  return "";
}

}  // namespace qcast
