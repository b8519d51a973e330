#ifndef QCAST_PIPELINE_REQUEST_H_
#define QCAST_PIPELINE_REQUEST_H_

#include <optional>
#include <string>

#include "pipeline/model_file.h"
#include "pipeline/options.h"

namespace qcast {

enum class Command {
  kQuantize,
  kCalibrate,
  kCompare,
  kInspect,
  kRun,
  kOptimize,
  kTarget
};

// By default the device follows from the target and the size of the job.
enum class DeviceChoice { kAuto, kCpu, kGpu, kReference };

// Stands for standard output where a file is optional.
constexpr const char* kStandardOutput = "-";

// What a client asks for. The models and the target may be in
// `options.contents`.
struct Request {
  ModelFile model_file() const {
    ModelFile file(model, options.contents);
    if (!params.empty()) file.params.emplace(params, options.contents);
    return file;
  }

  Command command = Command::kQuantize;
  std::string model;
  std::string quantized_model;
  std::string params;  // Of `model`.
  std::string
      output;  // If it is empty, the result is returned and not written.
  std::string json;
  std::string html;
  std::string saved_recipe;
  bool mlir = false;
  bool placement = false;
  std::optional<std::string> target;  // A built-in profile's name, or a file.
  DeviceChoice device = DeviceChoice::kAuto;
  // The other commands take the parts of these that they need.
  QuantizeOptions options;
  std::optional<std::string> runtime_version;  // For CapVersions.
};

}  // namespace qcast

#endif  // QCAST_PIPELINE_REQUEST_H_
