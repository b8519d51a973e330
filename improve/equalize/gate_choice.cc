#include "improve/equalize/gate_choice.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/status.h"
#include "evaluate/acceptance.h"
#include "improve/equalize/free_channels.h"
#include "improve/probes.h"
#include "targets/timing.h"

namespace qcast {

absl::StatusOr<GateChoice> GateChoice::Make(const TransformContext& context,
                                            TransformOptions options,
                                            double time,
                                            const std::vector<Sample>& samples,
                                            const RunOptions& run) {
  GateChoice choice;
  const Candidate& candidate = context.candidate;
  std::vector<Gate> gates =
      FindGates(candidate.model.subgraphs[context.subgraph], context.plan,
                candidate.options.target);
  std::erase_if(gates, [&](const Gate& gate) {
    return options.wide.contains({context.subgraph, gate.result});
  });
  if (gates.empty()) return choice;
  Transformed whole = Transform(context, options);
  QCAST_RETURN_IF_ERROR(ObserveChanges(whole, samples, run.parallel.threads));
  whole.candidate.shift_samples = samples;
  // The noise model says by how much a tensor's noise falls. Blame says better
  // what it was, since coarse steps lose an activation's small dip altogether.
  QCAST_ASSIGN_OR_RETURN(
      const auto layers,
      Probes(candidate.model, context.subgraph, Probes::Kind::kLogits)
          .FindBlame(whole.candidate, samples, run));
  for (const Gate& gate : gates) options.gates.insert(gate.result);
  const Transformed split = Transform(context, options);
  // A gate frees the tensors that then have the factors of its input.
  std::map<std::vector<float>, double> gains;
  for (const Comparison::Layer& layer : layers) {
    const TensorId id = layer.tensor;
    if (id >= std::ssize(whole.noise) || !(whole.noise[id] > split.noise[id]) ||
        split.factors[id].empty())
      continue;
    gains[split.factors[id]] +=
        layer.rounding_blame * (1 - split.noise[id] / whole.noise[id]);
  }
  for (const Gate& gate : gates) {
    choice.offers_.push_back(
        {gate.result, gains[split.factors[gate.input]],
         std::max(gate.time, 1.0) / (time + kLeastSaving)});
  }
  std::ranges::stable_sort(
      choice.offers_, std::greater(),
      [](const Offer& offer) { return offer.gain / offer.cost; });
  return choice;
}

std::set<TensorId> GateChoice::At(double price) const {
  double noise = 1;
  double cost = 1;
  std::pair<double, size_t> best = {0, price == 0 ? offers_.size() : 0};
  for (size_t count = 1; count <= offers_.size() && price > 0; ++count) {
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
