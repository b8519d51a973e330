// Picard's problem: of nodes with weights, some of which need others, the set
// with the most weight. It is a minimum cut.

#ifndef QCAST_BASE_CLOSURE_H_
#define QCAST_BASE_CLOSURE_H_

#include <vector>

namespace qcast {

class Closure {
 public:
  // Returns the node's number, which counts from zero.
  int AddNode(double weight);
  void AddNeed(int node, int needed);

  // By node: whether it is in the smallest such set.
  std::vector<bool> Solve() &&;

 private:
  // Edges come in pairs, each the other's reverse.
  struct Edge {
    int to;
    double capacity;
  };

  std::vector<double> weights_;  // Less what has flowed.
  std::vector<Edge> edges_;
  std::vector<std::vector<int>> edges_from_;
};

}  // namespace qcast

#endif  // QCAST_BASE_CLOSURE_H_
