#include "formats/mlir/params.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/list_some.h"

namespace qcast {
namespace {

using Path = std::vector<std::string>;

Path PathOf(const std::string& name) {
  Path path =
      absl::StrSplit(name, absl::ByAnyChar("[]'\"./, "), absl::SkipEmpty());
  // Flax's NNX wraps each array in a variable.
  if (name.ends_with(".value")) path.pop_back();
  // What NumPy calls an array that is saved without a name.
  if (path.size() == 1 && name.starts_with("arr_"))
    path[0] = "arg" + name.substr(4);
  return path;
}

// The argument of the exported function that it is a leaf of. Those of *args
// are told apart by their number.
Path TreeOf(Path path) {
  const bool is_numbered = path.size() > 1 && absl::ascii_isdigit(path[1][0]);
  path.resize(std::min<size_t>(path.size(), is_numbered ? 2 : 1));
  return path;
}

}  // namespace

absl::StatusOr<std::vector<const Tensor*>> MatchParams(
    const std::vector<std::string>& arguments, const Params& params) {
  std::vector<const Tensor*> matches(arguments.size());
  if (params.empty()) return matches;
  std::map<Path, const Tensor*> arrays;
  std::vector<std::string> names;
  for (const Tensor& array : params) {
    const auto [other, is_new] = arrays.emplace(PathOf(array.name), &array);
    QCAST_REQUIRE(is_new, "--params has both '", other->second->name, "' and '",
                  array.name, "', which name the same argument");
    names.push_back(array.name);
  }
  std::map<const Tensor*, size_t> takers;
  std::set<Path> trees;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Path path = PathOf(arguments[i]);
    for (auto start = path.begin(); start != path.end() && !matches[i];
         ++start) {
      const auto array = arrays.find({start, path.end()});
      if (array != arrays.end()) matches[i] = array->second;
    }
    if (matches[i] == nullptr) continue;
    const auto [taker, is_new] = takers.emplace(matches[i], i);
    QCAST_REQUIRE(is_new, "'", matches[i]->name, "' of --params fits both ",
                  arguments[taker->second], " and ", arguments[i],
                  ". Save the arrays under their whole paths.");
    trees.insert(TreeOf(path));
  }
  QCAST_REQUIRE(!takers.empty(), "no array of --params (", ListSome(names),
                ") has the name of an argument (", ListSome(arguments), ")");
  std::vector<std::string> missing;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (matches[i] == nullptr && trees.contains(TreeOf(PathOf(arguments[i])))) {
      missing.push_back(arguments[i]);
    }
  }
  QCAST_REQUIRE(missing.empty(), "--params has no array for ",
                ListSome(missing));
  return matches;
}

}  // namespace qcast
