#include "rewrite/verify.h"

#include <algorithm>
#include <cmath>

#include "base/list_some.h"
#include "ir/control_flow.h"
#include "ir/op_description.h"
#include "targets/delegation.h"

namespace qcast {
namespace {

// Scales are stored as float32.
constexpr double kSlack = 1e-5;

absl::Status VerifyActivation(const Tensor& tensor) {
  QCAST_REQUIRE(tensor.quantization && !tensor.quantization->axis(), "'",
                tensor.name, "' needs one scale");
  QCAST_REQUIRE(tensor.type == ElementType::INT8 ||
                    (tensor.type == ElementType::INT16 &&
                     tensor.quantization->zero_point() == 0),
                "'", tensor.name, "' is neither int8 nor symmetric int16");
  return absl::OkStatus();
}

absl::Status VerifyWeights(const Subgraph& graph, const Operator& op) {
  for (const TensorId id : InputsWithRole(op, Role::kWeights)) {
    const Tensor& weights = graph.tensors[id];
    QCAST_REQUIRE(weights.quantization, "its weights are not quantized");
    const std::optional<int> axis = weights.quantization->axis();
    QCAST_REQUIRE(
        !axis || (*axis == WeightAxis(op, weights.rank()) &&
                  (op.precision == Precision::kHybrid ||
                   FindDescription(op.code)->per_axis_when_integer)),
        "its weights have scales along an axis that the kernel ignores");
    if (op.code == OpCode::BATCH_MATMUL && !weights.is_constant()) continue;
    QCAST_REQUIRE(std::ranges::all_of(weights.quantization->zero_points(),
                                      [](int64_t zero) { return zero == 0; }),
                  "its weights are not symmetric");
  }
  return absl::OkStatus();
}

absl::Status VerifyBias(const Subgraph& graph, const Operator& op,
                        const Tensor& input) {
  const std::vector<TensorId> biases = InputsWithRole(op, Role::kBias);
  QCAST_REQUIRE(!biases.empty() || !FindDescription(op.code)->needs_bias,
                "it has no bias");
  for (const TensorId id : biases) {
    const Tensor& bias = graph.tensors[id];
    const UniformType& weights =
        *graph.tensors[InputsWithRole(op, Role::kWeights)[0]].quantization;
    QCAST_REQUIRE(
        bias.quantization && bias.is_constant() &&
            bias.quantization->scales().size() == weights.scales().size() &&
            (bias.type == ElementType::INT32 ||
             input.type == ElementType::INT16),
        "its bias has the wrong type");
    for (int64_t c = 0; c < std::ssize(weights.scales()); ++c) {
      const double product =
          double{input.quantization->scale()} * weights.scale(c);
      QCAST_REQUIRE(
          std::abs(bias.quantization->scale(c) - product) <= kSlack * product,
          "its bias's scale is not the product of its operands' scales");
    }
  }
  return absl::OkStatus();
}

absl::Status VerifyInteger(const Subgraph& graph, const Operator& op,
                           const OpDescription& description) {
  const std::vector<TensorId> data = InputsWithRole(op, Role::kData);
  std::vector<TensorId> activations = data;
  if (description.int16_needs_int8_slopes) {
    const Tensor& slopes = graph.tensors[data[1]];
    QCAST_RETURN_IF_ERROR(VerifyActivation(slopes));
    QCAST_REQUIRE(slopes.type == ElementType::INT8, "its slopes are not int8");
    activations.pop_back();
  }
  if (description.scale_rule != ScaleRule::kNoOutput) {
    activations.insert(
        activations.end(), op.outputs.begin(),
        description.ranks_input ? op.outputs.begin() + 1 : op.outputs.end());
  }
  const Tensor& last = graph.tensors[activations.back()];
  QCAST_RETURN_IF_ERROR(VerifyActivation(last));
  QCAST_REQUIRE(
      !description.needs_symmetric_data || last.quantization->zero_point() == 0,
      "its zero point is not zero");
  const bool shares_scale =
      description.shares_scale() ||
      (description.int16_compares_codes && last.type == ElementType::INT16);
  for (const TensorId id : activations) {
    const Tensor& tensor = graph.tensors[id];
    QCAST_RETURN_IF_ERROR(VerifyActivation(tensor));
    QCAST_REQUIRE(tensor.type == last.type, "its operands differ in width");
    QCAST_REQUIRE(
        !shares_scale || tensor.quantization->StoresSameAs(*last.quantization),
        "its operands must share one scale and zero point");
  }
  QCAST_RETURN_IF_ERROR(VerifyWeights(graph, op));
  if (description.scale_rule == ScaleRule::kFixed) {
    QCAST_REQUIRE(
        last.quantization->StoresSameAs(
            *FixedOutputType(description, last.quantization->storage())),
        "its output does not have the scale that the kernel dictates");
  }
  if (description.scale_rule != ScaleRule::kFree) return absl::OkStatus();
  QCAST_RETURN_IF_ERROR(VerifyBias(graph, op, graph.tensors[data[0]]));
  std::vector<double> scales;
  for (const Role role : {Role::kData, Role::kWeights}) {
    for (const TensorId id : InputsWithRole(op, role)) {
      scales.push_back(
          std::ranges::max(graph.tensors[id].quantization->scales()));
    }
  }
  QCAST_REQUIRE(last.quantization->scale() >=
                    LeastOutputScale(description, scales) * (1 - kSlack),
                "its output's scale is too small for the kernel");
  return absl::OkStatus();
}

// Calls copy bytes, so both sides must give them one meaning.
absl::Status VerifyCall(const Model& model, const Subgraph& graph,
                        const Operator& op) {
  for (const int index : CalledSubgraphs(op)) {
    const Subgraph& callee = model.subgraphs[index];
    const auto agree = [&](std::span<const TensorId> outer,
                           const std::vector<TensorId>& inner) {
      return std::ranges::equal(
          outer.last(inner.size()), inner, [&](TensorId a, TensorId b) {
            return graph.tensors[a].type == callee.tensors[b].type &&
                   graph.tensors[a].quantization ==
                       callee.tensors[b].quantization;
          });
    };
    const bool is_condition =
        op.code == OpCode::WHILE && index == CalledSubgraphs(op)[0];
    QCAST_REQUIRE(agree(op.inputs, callee.inputs) &&
                      (is_condition || agree(op.outputs, callee.outputs)),
                  "its operands' types differ from those of subgraph ", index);
  }
  return absl::OkStatus();
}

absl::Status VerifyOperator(const Model& model, const Subgraph& graph,
                            const Operator& op) {
  if (op.precision == Precision::kHybrid) return VerifyWeights(graph, op);
  if (op.precision != Precision::kInteger) return absl::OkStatus();
  const OpDescription* description = FindDescription(op.code);
  return description != nullptr ? VerifyInteger(graph, op, *description)
                                : VerifyCall(model, graph, op);
}

}  // namespace

absl::Status Verify(const Model& model) {
  absl::Status status = CheckStructure(model);
  for (const Subgraph& graph : model.subgraphs) {
    for (const Operator& op : graph.operators) {
      if (status.ok()) {
        status = At(VerifyOperator(model, graph, op), Describe(graph, op));
      }
    }
  }
  if (status.ok()) return status;
  return absl::InternalError(absl::StrCat(
      "LiteRT would not run the result correctly: ", status.message(),
      ". This is a bug in qcast; --keep-float avoids that operator."));
}

absl::Status VerifyOnTarget(const Model& model, const Target& target,
                            std::vector<std::string>& warnings) {
  using enum Obstacle::Outcome;
  std::map<Obstacle::Outcome, std::vector<std::string>> found;
  const Delegation delegation = Delegate(model, target);
  auto next = delegation.obstacles.begin();
  for (const Subgraph& graph : model.subgraphs) {
    for (const Operator& op : graph.operators) {
      if (const std::optional<Obstacle>& obstacle = *next++) {
        found[obstacle->outcome].push_back(
            absl::StrCat(Describe(graph, op), " (", obstacle->reason, ")"));
      }
    }
  }
  QCAST_REQUIRE(
      !found.contains(kFails), "the target '", target.name,
      "' cannot run these operators: ", ListSome(found[kFails]),
      ". Replace them in the source model, or choose another --target.");
  for (const auto& [outcome, operators] : found) {
    warnings.push_back(absl::StrCat(
        "on the target '", target.name, "' these operators ",
        outcome == kFallsBack ? "fall back to the CPU: "
                              : "need a kernel from your application: ",
        ListSome(operators), "."));
  }
  return absl::OkStatus();
}

}  // namespace qcast
