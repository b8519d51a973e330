// A .tflite or .litertlm file: read, described, run and quantized.

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>

#include "base/interrupt.h"
#include "data/npy.h"
#include "formats/bundle/container.h"
#include "formats/mlir/mlir_text.h"
#include "formats/tflite/reader.h"
#include "fuzz/support.h"
#include "pipeline/steps.h"
#include "targets/profile.h"

namespace qcast::fuzz {
namespace {

// Interrupts this thread's jobs after a while. Under ASan, an endless WHILE
// would take minutes to reach its limit of iterations.
class Deadline {
 public:
  explicit Deadline(std::chrono::seconds limit)
      : scope_(stop_.get_token()),
        timer_([this, limit](const std::stop_token& has_ended) {
          std::mutex mutex;
          std::unique_lock lock(mutex);
          std::condition_variable_any().wait_for(lock, has_ended, limit,
                                                 [] { return false; });
          stop_.request_stop();
        }) {}

 private:
  std::stop_source stop_;
  InterruptScope scope_;
  std::jthread timer_;
};

// An .npz of two samples of small whole numbers, which inputs of any type take.
absl::StatusOr<std::string> SaveSamples(const Model& model) {
  constexpr int kSamples = 2;
  const EntryPoint entry = EntryPoints(model).front();
  const Subgraph& graph = model.subgraphs[entry.subgraph];
  std::vector<Tensor> arrays;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const Tensor& input = graph.tensors[graph.inputs[i]];
    std::vector<int16_t> values(kSamples * input.num_elements());
    const int kinds = input.type == ElementType::BOOL ? 2 : 3;
    const int lowest = input.is_float() ? -1 : 0;
    for (size_t j = 0; j < values.size(); ++j) {
      values[j] = static_cast<int16_t>((i + j + 1) % kinds + lowest);
    }
    Shape shape = input.shape;
    shape.insert(shape.begin(), kSamples);
    arrays.push_back(MakeConstant(entry.inputs[i], ElementType::INT16, shape,
                                  std::move(values)));
  }
  QCAST_ASSIGN_OR_RETURN(const std::vector<Buffer> pieces, EncodeNpz(arrays));
  std::string archive;
  for (const Buffer& piece : pieces) archive += piece.view();
  return Save("samples.npz", archive);
}

// One of the ways to use a model that has passed the reader.
void Use(const std::string& path, size_t way, QuantizeOptions options) {
  static const auto* const micro = new Target(LoadTarget("micro").value());
  switch (way % 8) {
    case 0:
      options.run.data = {};
      break;
    case 1:
      options.run.data = {};
      options.mode = way % 16 < 8 ? Mode::kWeightOnly : Mode::kFloat16;
      break;
    case 2:
      options.run.data = {};
      options.weights.bits = 4;
      options.weights.block = way % 16 < 8 ? 0 : WeightFormat::kLeastBlock;
      break;
    case 3:
      options.graph.activations = StorageType::Int16();
      break;
    case 4:
      options.graph.target = *micro;
      options.run.runtime = Runtime::kMicro;
      options.run.device = Device::kReference;
      break;
    case 5:
      options.strict = true;
      break;
    case 6:
      options.effort = Effort::kDefault;
      break;
    default:
      std::ignore = InspectModel(path, micro);
      std::ignore = OptimizeModel(path, {});
      std::ignore = OptimizeModel(path, {}, Emit::kStablehlo);
      return;
  }
  std::ignore = QuantizeModel(path, options);
}

}  // namespace

void Try(std::string_view input) {
  // ASan sees a read past the end of the heap's copy, and not of a mapped file.
  Buffer file = Buffer::Own(std::vector<char>(input.begin(), input.end()));
  if (IsContainer(file)) {
    const absl::StatusOr<Container> container = ParseContainer(file);
    if (!container.ok()) return;
    file = container->main_model().pieces[0];
  }
  const absl::StatusOr<Model> model = ParseModel(file);
  if (!model.ok()) return;
  ToMlir(*model);
  DescribeModel(*model, std::ssize(input));
  const absl::StatusOr<LoadedModel> loaded = ParseRunnableModel(file, "model");
  if (!loaded.ok()) return;
  const Deadline deadline(std::chrono::seconds(5));
  const std::string path = Save("model.tflite", input);
  QuantizeOptions options = QuickOptions();
  const size_t way = std::hash<std::string_view>()(input);
  if (const auto samples = SaveSamples(loaded->model); samples.ok()) {
    options.run.data.paths = {*samples};
    RunOptions run = options.run;
    if (way / 16 % 2 == 0) run.device = Device::kReference;
    std::ignore = RunModel(path, run);
  }
  Use(path, way, options);
}

}  // namespace qcast::fuzz
