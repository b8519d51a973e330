#include "rewrite/planning/keep_float.h"

#include <algorithm>

#include "ir/edit.h"

namespace qcast::planning {

bool KeepFloat::Matches(const Subgraph& graph, const Operator& op) {
  Operator named;
  InheritNames(graph, op, named);
  bool matches = false;
  for (const RE2& pattern : patterns_) {
    if (std::ranges::any_of(
            named.former_types,
            [&](auto& type) { return RE2::FullMatch(type, pattern); }) ||
        std::ranges::any_of(named.former_names, [&](auto& name) {
          return RE2::PartialMatch(name, pattern);
        })) {
      std::erase(unused_, pattern.pattern());
      matches = true;
    }
  }
  return matches;
}

}  // namespace qcast::planning
