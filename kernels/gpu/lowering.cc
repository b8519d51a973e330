#include "kernels/gpu/lowering.h"

#include <algorithm>
#include <map>

#include "ir/geometry.h"
#include "ir/op_description.h"

namespace qcast::gpu {
namespace {

struct Entry {
  std::function<void(Lowering&)> lower;
  bool needs_floats;
};

const std::map<OpCode, Entry>& Entries() {
  static const auto* const entries = [] {
    auto* all = new std::map<OpCode, Entry>;
    for (const auto list : {ArithmeticRules, LayerRules, MovementRules}) {
      for (const Rule& rule : list()) {
        all->emplace(rule.code, Entry{rule.lower, list != MovementRules});
      }
    }
    return all;
  }();
  return *entries;
}

absl::Status CheckOperand(const Tensor& tensor) {
  if (tensor.quantization) return Unsupported("it is quantized");
  if (tensor.num_elements() == 0) return Unsupported("an operand is empty");
  const int64_t size =
      tensor.is_constant() ? tensor.num_elements() : tensor.num_bytes();
  return size > kMaxBatchBytes ? Unsupported("an operand is too large")
                               : absl::OkStatus();
}

}  // namespace

View Lowering::ViewOf(TensorId id) const {
  const Tensor& tensor = graph_.tensors[id];
  View view = View::Of(site.tensor(id), ByteWidth(tensor.type), site.samples,
                       tensor.shape);
  if (tensor.is_constant()) view.strides[0] = 0;
  return view;
}

View Lowering::Scratch(const Shape& each) {
  const Address address = site.scratch + lowered_.scratch_bytes * site.samples;
  lowered_.scratch_bytes += Aligned(NumElements(each) * int64_t{sizeof(float)});
  if (lowered_.scratch_bytes > kMaxBatchBytes) {
    Refuse("it needs too much memory");
  }
  return View::Of(address, sizeof(float), site.samples, each);
}

View Lowering::Dense(const View& floats) {
  const auto axes = JoinAxes(floats.shape, {floats.strides});
  if (axes.empty() || (axes.size() == 1 && axes[0].steps[0] == 1)) {
    return floats;
  }
  const View dense = Scratch(floats.each());
  Copy(floats, dense);
  return dense;
}

Images Lowering::ImagesOf(const View& floats) {
  return {Dense(floats).as<float>(), floats.shape[2], floats.shape[3],
          floats.shape[4]};
}

Clamp Lowering::clamp() {
  const absl::StatusOr<Range> range = FusedClamp(node.attributes());
  status_.Update(range.status());
  return range.ok() ? Clamp{range->min, range->max} : Clamp();
}

void Lowering::Map(const MapOptions& options, const View& x, const View& y,
                   const View& result) {
  const Shape each = result.each();
  Emit(MapTask{options.formula, options.factor, options.clamp, x.as<float>(),
               y.as<float>(), result.as<void>(),
               WalkOver<2>(result.shape, {x.BroadcastTo(each).strides,
                                          y.BroadcastTo(each).strides})});
}

void Lowering::Copy(const View& source, const View& target) {
  Emit(CopyTask{source.as<void>(),
                {target.as<void>(), target.width},
                WalkOver<2>(target.shape, {source.strides, target.strides})});
}

void Lowering::Zero(const View& target) {
  Copy({.strides = Strides(target.rank())}, target);
}

absl::StatusOr<Lowered> Lowering::Finish() && {
  QCAST_RETURN_IF_ERROR(status_);
  return std::move(lowered_);
}

absl::StatusOr<Lowered> Lower(const Subgraph& graph, const Operator& op,
                              const Site& site) {
  const auto entry = Entries().find(op.code);
  if (entry == Entries().end()) {
    return Unsupported("the GPU has no such kernel");
  }
  const OpDescription& description = *FindDescription(op.code);
  for (int i = 0; i < std::ssize(op.inputs); ++i) {
    if (op.inputs[i] == kNoTensor || description.role(i) == Role::kParameter) {
      continue;
    }
    const Tensor& input = graph.tensors[op.inputs[i]];
    QCAST_RETURN_IF_ERROR(CheckOperand(input));
    if (entry->second.needs_floats && !input.is_float()) {
      return Unsupported("it computes in ", ToString(input.type));
    }
  }
  for (const TensorId id : op.outputs) {
    QCAST_RETURN_IF_ERROR(CheckOperand(graph.tensors[id]));
  }
  Lowering lowering(graph, op, site);
  entry->second.lower(lowering);
  return std::move(lowering).Finish();
}

std::vector<OpCode> LoweredOperators() {
  std::vector<OpCode> codes;
  for (const auto& [code, entry] : Entries()) codes.push_back(code);
  return codes;
}

}  // namespace qcast::gpu
