#include "fuzz/support.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <new>

#include "data/labels.h"

namespace {

// A small file may ask for tensors of gigabytes. The program then reports that
// it is out of memory, where ASan would end the process. This limit makes that
// happen early, and keeps the work on one input short.
thread_local size_t allocation_limit = SIZE_MAX;

}  // namespace

void* operator new(size_t size) {
  void* memory = size <= allocation_limit ? std::malloc(size) : nullptr;
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(size);
}
void* operator new[](size_t size) { return operator new(size); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept {
  std::free(memory);
}
void operator delete[](void* memory) noexcept { std::free(memory); }
void operator delete[](void* memory, size_t /*size*/) noexcept {
  std::free(memory);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  allocation_limit = 4 << 20;
  try {
    qcast::fuzz::Try({reinterpret_cast<const char*>(data), size});
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
  }
  allocation_limit = SIZE_MAX;
  return 0;
}

namespace qcast::fuzz {
namespace {

namespace fs = std::filesystem;

struct ScratchFolder {
  ScratchFolder() { fs::create_directory(path); }
  ~ScratchFolder() { fs::remove_all(path); }

  fs::path path =
      fs::temp_directory_path() / absl::StrCat("qcast-fuzz-", getpid());
};

Model Taking(const Shape& signature, ElementType type) {
  Tensor input = {.name = "x", .type = type, .shape_signature = signature};
  for (const int size : signature) input.shape.push_back(std::abs(size));
  return {.subgraphs = {{.tensors = {input}, .inputs = {0}, .outputs = {0}}}};
}

}  // namespace

std::string Save(const std::string& name, std::string_view content) {
  static const ScratchFolder folder;
  const fs::path path = folder.path / name;
  // Some file systems write a file to the disk when it is truncated.
  fs::remove(path);
  std::ofstream(path, std::ios::binary) << content;
  return path;
}

const std::string& BareRanges() {
  static const std::string path = Save(
      "ranges.json", MapFile(absl::StrCat(kFormats, "ranges-v1.json"))->view());
  return path;
}

QuantizeOptions QuickOptions() {
  return {.run = {.parallel = {.threads = 1}}, .effort = Effort::kFast};
}

void ReadAsDataAndLabels(const std::string& path) {
  constexpr int64_t kSamples = 4;
  std::vector<std::string> names = {"a/0.png", "a/1.png", "b/1.png"};
  std::ignore = LoadLabels(path, names);
  for (const Model& model : {Taking({1, 2, 3}, ElementType::FLOAT32),
                             Taking({1, -1}, ElementType::INT64),
                             Taking({2, 3}, ElementType::UINT8)}) {
    absl::StatusOr<Dataset> data =
        Dataset::Open(model, {.paths = {path}, .max_samples = kSamples});
    if (!data.ok()) continue;
    std::ignore = ForEachSample(*data, {.threads = 1}, [] {
      return [](const Sample&) { return Commit(); };
    });
    if (data->whole_size() < 100) names = data->SampleNames();
  }
  std::ignore = LoadLabels(path, names);
}

}  // namespace qcast::fuzz
