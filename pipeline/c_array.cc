#include "pipeline/c_array.h"

#include <filesystem>

#include "formats/c_array/c_array.h"
#include "targets/profile.h"

namespace qcast {
namespace {

std::vector<Tensor> AsTensors(const std::vector<ModelInfo::Port>& ports) {
  std::vector<Tensor> tensors;
  tensors.reserve(ports.size());
  for (const ModelInfo::Port& port : ports)
    tensors.push_back({.name = port.name,
                       .type = port.type,
                       .shape = port.shape,
                       .quantization = port.quantization});
  return tensors;
}

}  // namespace

absl::StatusOr<std::string> HeaderPath(const std::string& source_path) {
  std::filesystem::path path = source_path;
  const std::string extension = path.extension().string();
  if (extension != ".c" && extension != ".cc" && extension != ".cpp") {
    return absl::FailedPreconditionError(
        "--emit c needs an output that ends in .c, .cc or .cpp");
  }
  return path.replace_extension(".h").string();
}

absl::Status CheckHeaderIsOurs(const std::string& source_path) {
  QCAST_ASSIGN_OR_RETURN(const std::string path, HeaderPath(source_path));
  std::error_code ignored;
  QCAST_REQUIRE(!std::filesystem::exists(path, ignored) ||
                    IsCArrayHeader(MapFile(path).value_or(Buffer()).view()),
                "the header would replace ", path,
                ", which qcast did not write. Move that, or choose another "
                "name for the output.");
  return absl::OkStatus();
}

absl::StatusOr<std::vector<OutputFile>> EncodeCArray(
    const std::vector<Buffer>& pieces, const ModelInfo& info,
    const std::string& source_path) {
  QCAST_ASSIGN_OR_RETURN(const std::string header_path,
                         HeaderPath(source_path));
  QCAST_RETURN_IF_ERROR(CheckHeaderIsOurs(source_path));
  QCAST_ASSIGN_OR_RETURN(const Target micro, LoadTarget("micro"));
  Firmware firmware = {AsTensors(info.inputs),
                       AsTensors(info.outputs),
                       {},
                       info.peak_activation_bytes,
                       info.arena.value_or(Arena()).needed};
  for (const ModelInfo::Op& op : info.operators) {
    firmware.is_in_micro[op.type] =
        op.code == OpCode::CUSTOM ? micro.custom_operators.contains(op.type)
                                  : micro.Find(op.code) != nullptr;
  }
  CArray array = ToCArray(pieces, firmware, source_path);
  return std::vector<OutputFile>{
      {source_path, {Buffer::Own(std::move(array.source))}},
      {header_path, {Buffer::Own(std::move(array.header))}}};
}

}  // namespace qcast
