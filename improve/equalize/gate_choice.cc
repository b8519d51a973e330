#include "improve/equalize/gate_choice.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "evaluate/acceptance.h"
#include "improve/equalize/free_channels.h"
#include "targets/timing.h"

namespace qcast {

GateChoice::GateChoice(const TransformContext& context,
                       TransformOptions options, double time) {
  const Candidate& candidate = context.candidate;
  const Subgraph& graph = candidate.model.subgraphs[context.subgraph];
  std::vector<Gate> gates =
      FindGates(graph, context.plan, candidate.options.target);
  std::erase_if(gates, [&](const Gate& gate) {
    return options.wide.contains({context.subgraph, gate.result});
  });
  if (gates.empty()) return;
  const std::vector<double> before = Transform(context, options).noise;
  for (const Gate& gate : gates) options.gates.insert(gate.result);
  const Transformed split = Transform(context, options);
  // A gate frees the tensors that then have the factors of its input, and their
  // products with a squeeze-excite gate.
  std::map<std::vector<float>, double> gains;
  for (const Operator& op : graph.operators) {
    if (op.outputs.empty()) continue;
    const TensorId id = op.outputs[0];
    TensorId carrier = id;
    for (const TensorId input : op.inputs) {
      if (op.code == OpCode::MUL && !split.factors[input].empty() &&
          graph.tensors[input].shape == graph.tensors[id].shape)
        carrier = input;
    }
    if (!split.factors[carrier].empty())
      gains[split.factors[carrier]] += before[id] - split.noise[id];
  }
  const double noise = std::reduce(before.begin(), before.end(), 1e-300);
  for (const Gate& gate : gates) {
    offers_.push_back({gate.result, gains[split.factors[gate.input]] / noise,
                       std::max(gate.time, 1.0) / (time + kLeastSaving)});
  }
  std::ranges::stable_sort(offers_, std::greater(), [](const Offer& offer) {
    return offer.gain / offer.cost;
  });
}

std::set<TensorId> GateChoice::At(double price) const {
  double noise = 1;
  double cost = 1;
  std::pair<double, size_t> best = {0, 0};
  for (size_t count = 1; count <= offers_.size(); ++count) {
    noise -= offers_[count - 1].gain;
    cost += offers_[count - 1].cost;
    const double profit =
        -10 * std::log10(std::max(noise, 1e-9)) - price * UnaskedPriceDb(cost);
    if (profit > best.first) best = {profit, count};
  }
  std::set<TensorId> gates;
  for (size_t i = 0; i < best.second; ++i) gates.insert(offers_[i].gate);
  return gates;
}

}  // namespace qcast
