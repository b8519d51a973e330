#ifndef QCAST_REPORT_MODEL_INFO_H_
#define QCAST_REPORT_MODEL_INFO_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "targets/arena.h"
#include "targets/obstacles.h"

namespace qcast {

// What `inspect` and the main job's summary say of a model.
struct ModelInfo {
  struct Port {
    std::string name;  // The signature's, else the tensor's.
    std::string tensor_name;
    Shape shape;
    Shape shape_signature;
    ElementType type;
    std::optional<UniformType> quantization;
  };

  struct Ports {
    std::vector<Port> inputs;
    std::vector<Port> outputs;
  };

  struct Op {
    int subgraph = 0;
    std::string type;
    std::string name;    // Of its first output, as are the next two.
    std::string result;  // Element type and shape.
    // It has a float32 result, and is no QUANTIZE or DEQUANTIZE.
    bool is_float = false;
    std::string weights;  // The type that they are stored in, if it has any.
    std::string reason;   // Why it is float, if qcast has just decided so.
    OpCode code = OpCode::CUSTOM;
    int64_t macs = 0;
    std::optional<Obstacle> obstacle;  // On the target.
  };

  // A member of a .task bundle.
  struct File {
    std::string name;
    int64_t size_bytes = 0;
    std::shared_ptr<const ModelInfo> model;  // Null if it is none.
  };

  int64_t size_bytes = 0;
  std::vector<Port> inputs;  // Of the first signature.
  std::vector<Port> outputs;
  std::vector<Op> operators;
  std::vector<std::string> signatures;
  std::vector<std::string> metadata;
  int64_t archive_bytes = 0;
  int64_t macs = 0;                   // Of all operators, each counted once.
  int64_t peak_activation_bytes = 0;  // Of the first signature.
  std::optional<std::string> target;  // Its name, after AddObstacles.
  // For a target with a fallback: the accelerator's part of the model.
  std::optional<int> partitions;
  double accelerated_share = 0;
  // Why the model is not for the target's companion. Empty if it is, and
  // nothing if there is no companion.
  std::optional<std::string> cpu_only;
  std::optional<Arena> arena;  // For TFLite Micro.
  std::vector<File> files;     // If any, all else is of their largest model.
  std::vector<Ports> ports;    // By signature.
  bool has_cache = false;
};

ModelInfo DescribeModel(const Model& model, int64_t size_bytes);

// Notes, in the model's description, how it would fare on the target.
void AddObstacles(const Model& model, const Target& target, ModelInfo& info);

// In bytes, kB or MB.
std::string SizeText(int64_t bytes);

}  // namespace qcast

#endif  // QCAST_REPORT_MODEL_INFO_H_
