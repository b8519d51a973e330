#include "ir/responsive.h"

#include "ir/op_description.h"

namespace qcast {

Range ResponsiveRange(const Subgraph& graph, const Uses& uses, TensorId id) {
  if (uses.is_output(id) || uses.consumers(id).empty()) return Range::All();
  Range range;
  for (const int consumer : uses.consumers(id)) {
    const OpDescription* description =
        FindDescription(graph.operators[consumer].code);
    range = range.Union(description != nullptr ? description->responsive_range
                                               : Range::All());
  }
  return range;
}

}  // namespace qcast
