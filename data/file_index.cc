#include "data/file_index.h"

#include <utf8proc.h>

#include <algorithm>
#include <filesystem>
#include <memory>

namespace qcast {
namespace {

namespace fs = std::filesystem;

// Of a/b/c: a/b/c, b/c and c.
std::vector<std::string> Ends(const fs::path& path) {
  constexpr size_t kLongestPath = 4096;
  std::vector<std::string> ends = {path.lexically_normal()};
  while (ends[0].size() <= kLongestPath &&
         ends.back().find('/') != std::string::npos) {
    ends.push_back(ends.back().substr(ends.back().find('/') + 1));
  }
  return ends;
}

}  // namespace

std::string Composed(const std::string& text) {
  const std::unique_ptr<uint8_t, void (*)(void*)> composed(
      utf8proc_NFC(reinterpret_cast<const uint8_t*>(text.c_str())), std::free);
  return composed ? reinterpret_cast<const char*>(composed.get()) : text;
}

FileIndex::FileIndex(const std::vector<std::string>& names) {
  for (size_t place = 0; place < names.size(); ++place) {
    if (names[place].empty()) continue;
    std::string name = Composed(names[place]);
    std::ranges::replace(name, '\\', '/');
    for (std::string& end : Ends(name))
      places_[std::move(end)].push_back(place);
  }
}

std::span<const size_t> FileIndex::Find(const std::string& path) const {
  const fs::path sample = Composed(path);
  for (const fs::path& form : {sample, sample.parent_path() / sample.stem()}) {
    for (const std::string& end : Ends(form)) {
      if (const auto found = places_.find(end); found != places_.end())
        return found->second;
    }
  }
  return {};
}

}  // namespace qcast
