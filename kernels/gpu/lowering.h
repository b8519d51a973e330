// What the rules that lower each operator are written with.

#ifndef QCAST_KERNELS_GPU_LOWERING_H_
#define QCAST_KERNELS_GPU_LOWERING_H_

#include <functional>
#include <optional>
#include <vector>

#include "ir/node.h"
#include "kernels/gpu/lower.h"

namespace qcast::gpu {

struct MapOptions {
  Formula formula = Formula::kIdentity;
  float factor = 1;
  Clamp clamp;
};

class Lowering {
 public:
  Lowering(const Subgraph& graph, const Operator& op, const Site& site)
      : node(graph, op), site(site), graph_(graph) {}

  View Input(int index) const { return ViewOf(node.op->inputs[index]); }
  View Output(int index = 0) const { return ViewOf(node.op->outputs[index]); }
  // Floats that last until the operator is done.
  View Scratch(const Shape& each);
  // Dense, and with values of its own for each sample.
  View Dense(const View& floats);
  // The same, as one batch of images.
  Images ImagesOf(const View& floats);

  // The fused activation.
  Clamp clamp();

  template <size_t N>
  Walk<N> WalkOver(const Shape& shape, const std::vector<Strides>& views) {
    Walk<N> walk;
    for (const JoinedAxis& axis : JoinAxes(shape, views)) {
      if (walk.rank == Walk<N>::kMaxAxes) {
        Refuse("it has too many axes");
        break;
      }
      auto& [size, steps] = walk.axes[walk.rank++];
      walk.count *= size = static_cast<uint32_t>(axis.size);
      std::ranges::copy(axis.steps, steps.begin());
    }
    return walk;
  }

  void Emit(const Task& task) { lowered_.tasks.push_back(task); }
  void Refuse(const char* reason) { status_.Update(Unsupported(reason)); }

  // Operands broadcast to the result.
  void Map(const MapOptions& options, const View& x, const View& y,
           const View& result);
  void Copy(const View& source, const View& target);
  void Zero(const View& target);

  absl::StatusOr<Lowered> Finish() &&;

  const DeclaredNode node;
  const Site& site;

 private:
  View ViewOf(TensorId id) const;

  const Subgraph& graph_;
  Lowered lowered_;
  absl::Status status_;
};

struct Rule {
  OpCode code;
  std::function<void(Lowering&)> lower;
};

// Each file lists its own. Those of movement take elements of any type.
std::vector<Rule> ArithmeticRules();
std::vector<Rule> LayerRules();
std::vector<Rule> MovementRules();

}  // namespace qcast::gpu

#endif  // QCAST_KERNELS_GPU_LOWERING_H_
