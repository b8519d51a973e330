#include "kernels/gpu/layout.h"

#include <algorithm>
#include <bit>
#include <map>

#include "ir/edit.h"
#include "ir/op_description.h"
#include "kernels/gpu/lower.h"

namespace qcast::gpu {
namespace {

// Results that live in the arena, and for how long.
struct Lifetimes {
  std::vector<TensorId> owners;  // By tensor: whose memory it shares.
  std::vector<int> ends;         // By owner: when it is last read.
  std::vector<std::pair<int, TensorId>> starts;
};

Lifetimes FindLifetimes(const Plan& plan) {
  const Subgraph& graph = plan.graph();
  Lifetimes lives = {IdentityMap(graph),
                     std::vector<int>(graph.tensors.size())};
  int time = 0;
  const auto use = [&](TensorId id) {
    if (id != kNoTensor) lives.ends[lives.owners[id]] = time;
  };
  for (const Plan::Run& run : plan.runs) {
    for (const Plan::Transfer& transfer : run.arrivals) use(transfer.tensor);
    if (!run.on_gpu) continue;
    for (const int index : run.operators) {
      const Operator& op = graph.operators[index];
      ++time;
      if (FindDescription(op.code)->keeps_order &&
          !graph.tensors[op.inputs[0]].is_constant()) {
        lives.owners[op.outputs[0]] = lives.owners[op.inputs[0]];
      } else {
        for (const TensorId id : op.outputs) {
          lives.starts.emplace_back(time, id);
        }
      }
      std::ranges::for_each(op.inputs, use);
      std::ranges::for_each(op.outputs, use);
    }
  }
  return lives;
}

}  // namespace

Layout::Layout(const Plan& plan)
    : places(plan.graph().tensors.size()),
      staging(places.size()),
      arena_bytes(plan.scratch_bytes) {
  const auto size = [&](TensorId id) {
    return Aligned(plan.graph().tensors[id].num_bytes());
  };
  for (const Plan::Run& run : plan.runs) {
    for (const auto& [id, seconds] : run.arrivals) {
      staging[id] = staging_bytes;
      staging_bytes += size(id);
      if (!run.on_gpu) continue;
      places[id] = {true, upload_bytes};
      upload_bytes += size(id);
    }
  }
  // Each result takes the first gap that it fits.
  const Lifetimes lives = FindLifetimes(plan);
  std::map<int64_t, TensorId> living;  // By offset.
  for (const auto& [start, id] : lives.starts) {
    std::erase_if(living, [&, time = start](const auto& entry) {
      return lives.ends[entry.second] < time;
    });
    int64_t offset = plan.scratch_bytes;
    for (const auto& [taken, other] : living) {
      if (offset + size(id) <= taken) break;
      offset = taken + size(other);
    }
    living[offset] = id;
    places[id].offset = offset;
    arena_bytes = std::max(arena_bytes, offset + size(id));
  }
  for (size_t id = 0; id < places.size(); ++id) {
    places[id] = places[lives.owners[id]];
  }
}

// It does not depend on the free memory, so that results can be repeated.
int Layout::batch() const {
  constexpr int64_t kLargestBatch = 128;
  const int64_t bytes = arena_bytes + Backend::kSlots * staging_bytes + 1;
  return static_cast<int>(std::bit_floor<uint64_t>(
      std::clamp<int64_t>(kMaxBatchBytes / bytes, 1, kLargestBatch)));
}

}  // namespace qcast::gpu
