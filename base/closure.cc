#include "base/closure.h"

#include <algorithm>
#include <limits>

namespace qcast {

int Closure::AddNode(double weight) {
  weights_.push_back(weight);
  edges_from_.emplace_back();
  return static_cast<int>(weights_.size()) - 1;
}

void Closure::AddNeed(int node, int needed) {
  edges_from_[node].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({needed, std::numeric_limits<double>::infinity()});
  edges_from_[needed].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({node, 0});
}

// Weight flows from gains to the losses that they need, along all the paths of
// one breadth-first search at a time. What still reaches no loss is the set.
std::vector<bool> Closure::Solve() && {
  constexpr int kRoot = -1;
  while (true) {
    std::vector<bool> is_reached(weights_.size());
    std::vector<int> arrivals(weights_.size(), kRoot);
    std::vector<int> order;
    for (int node = 0; node < std::ssize(weights_); ++node) {
      is_reached[node] = weights_[node] > 0;
      if (is_reached[node]) order.push_back(node);
    }
    for (size_t next = 0; next < order.size(); ++next) {
      for (const int edge : edges_from_[order[next]]) {
        const auto [to, capacity] = edges_[edge];
        if (capacity <= 0 || is_reached[to]) continue;
        is_reached[to] = true;
        arrivals[to] = edge;
        order.push_back(to);
      }
    }
    std::erase_if(order, [&](int node) { return !(weights_[node] < 0); });
    if (order.empty()) return is_reached;
    for (const int loss : order) {
      double flow = -weights_[loss];
      int gain = loss;
      for (; arrivals[gain] != kRoot && flow > 0;
           gain = edges_[arrivals[gain] ^ 1].to) {
        flow = std::min(flow, edges_[arrivals[gain]].capacity);
      }
      flow = std::min(flow, weights_[gain]);
      if (!(flow > 0)) continue;
      weights_[gain] -= flow;
      weights_[loss] += flow;
      for (int node = loss; node != gain;
           node = edges_[arrivals[node] ^ 1].to) {
        edges_[arrivals[node]].capacity -= flow;
        edges_[arrivals[node] ^ 1].capacity += flow;
      }
    }
  }
}

}  // namespace qcast
