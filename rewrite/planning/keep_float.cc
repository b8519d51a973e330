#include "rewrite/planning/keep_float.h"

#include <algorithm>

#include "ir/edit.h"

namespace qcast::planning {

KeepFloat::KeepFloat(const std::vector<std::string>& patterns)
    : unused_(patterns) {
  for (const std::string& text : patterns)
    patterns_.push_back(*Pattern::Compile(text));
}

bool KeepFloat::Matches(const Subgraph& graph, const Operator& op) {
  Operator named;
  InheritNames(graph, op, named);
  bool matches = false;
  for (const Pattern& pattern : patterns_) {
    if (std::ranges::any_of(
            named.former_types,
            [&](auto& type) {
              return pattern.Match(type, Pattern::Extent::kWhole).has_value();
            }) ||
        std::ranges::any_of(named.former_names, [&](auto& name) {
          return pattern.Match(name).has_value();
        })) {
      std::erase(unused_, pattern.text());
      matches = true;
    }
  }
  return matches;
}

}  // namespace qcast::planning
