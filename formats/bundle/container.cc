#include "formats/bundle/container.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "base/os/file.h"
#include "base/status.h"
#include "formats/bundle/litertlm.h"
#include "formats/bundle/task.h"

namespace qcast {

std::vector<std::string> Container::Section::Names() const {
  std::vector<std::string> names;
  for (std::string rest = name; !rest.empty();) {
    names.push_back(rest);
    if (rest.ends_with(".tflite")) {
      names.emplace_back(absl::StripSuffix(rest, ".tflite"));
    }
    const size_t slash = rest.find('/');
    rest.erase(0, slash == std::string::npos ? slash : slash + 1);
  }
  return names;
}

const Container::Section& Container::main_model() const {
  return *std::ranges::max_element(sections, {}, [](const Section& section) {
    return std::pair(section.is_model, TotalSize(section.pieces));
  });
}

bool IsContainer(const Buffer& file) {
  return IsLitertlm(file) || IsTask(file);
}

absl::StatusOr<Container> ParseContainer(const Buffer& file) {
  const bool is_litertlm = IsLitertlm(file);
  QCAST_ASSIGN_OR_RETURN(Container container,
                         is_litertlm ? ParseLitertlm(file) : ParseTask(file));
  QCAST_REQUIRE(
      std::ranges::any_of(container.sections, &Container::Section::is_model),
      is_litertlm ? "the .litertlm file holds no .tflite model"
                  : "it is a zip that holds no .tflite model. Give a .tflite, "
                    ".litertlm or .task file.");
  return container;
}

}  // namespace qcast
