#include "targets/delegation.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/edit.h"
#include "targets/cost.h"

namespace qcast {
namespace {

using Obstacles = std::vector<std::optional<Obstacle>>;  // By operator.
using Partitions = std::vector<std::vector<int>>;        // Of operators.

bool IsTaken(const std::optional<Obstacle>& obstacle) {
  return !obstacle || obstacle->is_fault;
}

// The accelerator and the CPU take turns. An operator runs in its side's first
// turn at which its inputs are ready, or in which the file's order allows it.
Partitions Group(const Subgraph& graph, const Obstacles& obstacles,
                 bool keeps_order) {
  const Uses uses(graph);
  std::vector<int> turns(obstacles.size());
  Partitions partitions;
  for (int index = 0; index < std::ssize(turns); ++index) {
    int& turn = turns[index];
    if (keeps_order && index > 0) turn = turns[index - 1];
    for (const TensorId id : graph.operators[index].inputs) {
      if (id != kNoTensor && uses.producer(id) != Uses::kNone) {
        turn = std::max(turn, turns[uses.producer(id)]);
      }
    }
    const bool is_taken = IsTaken(obstacles[index]);
    if ((turn % 2 == 0) != (is_taken == IsTaken(obstacles[0]))) ++turn;
    if (!is_taken) continue;
    partitions.resize(std::max<size_t>(partitions.size(), turn / 2 + 1));
    partitions[turn / 2].push_back(index);
  }
  std::erase(partitions, std::vector<int>());
  return partitions;
}

// Returns their number, and hands what is in none of them to the fallback.
int Partition(const Subgraph& graph, Partitioning partitioning,
              Obstacles& obstacles) {
  using enum Partitioning;
  Partitions partitions = Group(graph, obstacles, partitioning == kConsecutive);
  if (partitions.empty() ||
      (partitioning != kLargest && partitioning != kFirst)) {
    return static_cast<int>(partitions.size());
  }
  partitions.erase(
      partitioning == kFirst
          ? partitions.begin()
          : std::ranges::max_element(partitions, {}, &std::vector<int>::size));
  for (const std::vector<int>& partition : partitions) {
    for (const int index : partition) {
      obstacles[index] =
          Obstacle{Obstacle::Outcome::kFallsBack,
                   absl::StrCat("only the ",
                                partitioning == kFirst ? "first" : "largest",
                                " partition runs there")};
    }
  }
  return 1;
}

// An accelerator takes the composites that it knows by name. A compiler plugin
// inlines the others, which is the same if it takes all that is in them.
// Returns, by subgraph, whether it is the inside of a composite that is taken.
std::vector<bool> TakeComposites(const Model& model, const Target& target,
                                 std::vector<Obstacles>& obstacles) {
  std::vector<bool> is_inside(obstacles.size());
  const bool inlines = target.partitioning == Partitioning::kConsecutive;
  // A callee follows its caller.
  for (size_t subgraph = obstacles.size(); subgraph-- > 0;) {
    const std::vector<Operator>& ops = model.subgraphs[subgraph].operators;
    for (size_t index = 0; index < ops.size(); ++index) {
      const int callee = ops[index].attributes.decomposition_subgraph_index;
      if (ops[index].code != OpCode::STABLEHLO_COMPOSITE || callee < 0 ||
          callee >= std::ssize(obstacles)) {
        continue;
      }
      if (target.custom_operators.contains(ops[index].attributes.name)) {
        std::ranges::fill(obstacles[callee], std::nullopt);
      } else if (!inlines || !std::ranges::all_of(obstacles[callee], IsTaken)) {
        continue;
      }
      obstacles[subgraph][index].reset();
      is_inside[callee] = true;
    }
  }
  return is_inside;
}

}  // namespace

Delegation Delegate(const Model& model, const Target& target) {
  std::vector<Obstacles> obstacles;
  for (const Subgraph& graph : model.subgraphs) {
    Obstacles& own = obstacles.emplace_back();
    for (const Operator& op : graph.operators) {
      own.push_back(FindObstacle(model, graph, op, target));
    }
  }
  const std::vector<bool> is_inside = TakeComposites(model, target, obstacles);
  Delegation delegation;
  double macs = 0;
  double macs_taken = 0;
  for (size_t subgraph = 0; subgraph < obstacles.size(); ++subgraph) {
    const Subgraph& graph = model.subgraphs[subgraph];
    Obstacles& own = obstacles[subgraph];
    if (target.fallback != nullptr && !is_inside[subgraph]) {
      delegation.partitions += Partition(graph, target.partitioning, own);
    }
    for (size_t index = 0; index < own.size(); ++index) {
      const auto count =
          static_cast<double>(CountMacs(graph, graph.operators[index]));
      macs += count;
      if (IsTaken(own[index])) macs_taken += count;
      delegation.obstacles.push_back(std::move(own[index]));
    }
  }
  const auto& all = delegation.obstacles;
  delegation.share =
      macs > 0 ? macs_taken / macs
               : static_cast<double>(std::ranges::count_if(all, IsTaken)) /
                     std::max(static_cast<double>(all.size()), 1.0);
  return delegation;
}

std::string WhyNotFor(const Model& model, const Target& accelerator) {
  const Delegation delegation = Delegate(model, accelerator);
  auto obstacle = delegation.obstacles.begin();
  std::string fault;
  bool has_int16 = false;
  bool has_stored_weights = false;
  bool computes_in_integers = false;
  for (const Subgraph& graph : model.subgraphs) {
    for (const Operator& op : graph.operators) {
      if (*obstacle && (*obstacle)->is_fault && fault.empty()) {
        fault = absl::StrCat(accelerator.name, " would get a ", op.name(),
                             " wrong (", (*obstacle)->reason, ")");
      }
      ++obstacle;
      const Form form = FormOf(graph, op);
      has_int16 |= form == Form::kInt16;
      has_stored_weights |= form == Form::kWeightOnly;
      computes_in_integers |= (form == Form::kInt8 || form == Form::kHybrid) &&
                              CountMacs(graph, op) > 0;
    }
  }
  // Which of their operators it takes changes with the back end.
  if (has_int16 && !accelerator.Has(Form::kInt16)) {
    return absl::StrCat(accelerator.name, " does not compute int16 right");
  }
  if (has_stored_weights && !computes_in_integers &&
      !accelerator.Allows(OpCode::DEQUANTIZE, Form::kWeightOnly)) {
    return absl::StrCat(accelerator.name, " does not run weight-only models");
  }
  return fault;
}

}  // namespace qcast
