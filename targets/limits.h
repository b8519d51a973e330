// The limits that a profile can set on an operator, by name.

#ifndef QCAST_TARGETS_LIMITS_H_
#define QCAST_TARGETS_LIMITS_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "targets/target.h"

namespace qcast {

class OperatorView;

struct LimitDescription {
  bool has_number() const { return std::string_view(name).starts_with("max_"); }

  Limit limit;
  const char* name;
  // For a limit with a number: the quantity that must not pass it, and its
  // name. For any other: one if the operator breaks it, and how.
  int64_t (*measure)(const OperatorView&);
  const char* text;
};

std::span<const LimitDescription> AllLimits();

// The first limit that the operator breaks, in words; or empty. The operator
// need not be valid.
std::string BrokenLimit(const Subgraph& graph, const Operator& op,
                        const Limits& limits);

// Whether the target demands that limit, which has no number, and the operator
// breaks it.
bool Breaks(const Subgraph& graph, const Operator& op, const Target& target,
            Limit limit);

}  // namespace qcast

#endif  // QCAST_TARGETS_LIMITS_H_
