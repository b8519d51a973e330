#ifndef QCAST_REWRITE_PLANNING_KEEP_FLOAT_H_
#define QCAST_REWRITE_PLANNING_KEEP_FLOAT_H_

#include <string>
#include <vector>

#include "base/pattern.h"
#include "ir/graph.h"

namespace qcast::planning {

// The patterns of --keep-float. Each is a valid Pattern.
class KeepFloat {
 public:
  explicit KeepFloat(const std::vector<std::string>& patterns);

  // By any type and output name that the operator has had.
  bool Matches(const Subgraph& graph, const Operator& op);

  // Those that have matched nothing so far.
  const std::vector<std::string>& unused() const { return unused_; }

 private:
  std::vector<Pattern> patterns_;
  std::vector<std::string> unused_;
};

}  // namespace qcast::planning

#endif  // QCAST_REWRITE_PLANNING_KEEP_FLOAT_H_
