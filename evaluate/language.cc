#include "evaluate/language.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "evaluate/metrics.h"
#include "ir/node.h"

namespace qcast {
namespace {

// Beyond this the exponential is no number that JSON holds.
constexpr double kLargestLoss = 700;

bool IsIndex(const Tensor& tensor) {
  return tensor.type == ElementType::INT32 || tensor.type == ElementType::INT64;
}

// The rows of the table, if the operator is a lookup.
int TableRows(const Subgraph& graph, const Operator& op) {
  const bool is_gather =
      (op.code == OpCode::GATHER && op.attributes.axis == 0) ||
      op.code == OpCode::GATHER_ND;
  const bool is_composite = op.code == OpCode::STABLEHLO_COMPOSITE &&
                            op.attributes.name == "odml.embedding_lookup";
  if (op.code != OpCode::EMBEDDING_LOOKUP && !is_gather && !is_composite) {
    return 0;
  }
  const TensorId table = op.input(is_gather ? 0 : 1);
  return table != kNoTensor && graph.tensors[table].rank() == 2
             ? graph.tensors[table].shape[0]
             : 0;
}

// The logarithm of the softmax's denominator. `shares` become the softmax.
double Normalize(std::span<const float> logits, std::vector<float>& shares) {
  const float top = std::ranges::max(logits);
  shares.resize(logits.size());
  double sum = 0;
  for (size_t i = 0; i < logits.size(); ++i) {
    sum += shares[i] = std::exp(logits[i] - top);
  }
  const auto factor = static_cast<float>(1 / sum);
  for (float& share : shares) share *= factor;
  return top + std::log(sum);
}

double Bounded(double loss) {
  return loss < kLargestLoss ? loss : kLargestLoss;  // NaN too.
}

}  // namespace

std::vector<int> TableRowsOfInputs(const Subgraph& graph) {
  // Backward, since ids may be reshaped, cast or clamped on their way.
  std::vector<int> rows(graph.tensors.size());
  for (auto op = graph.operators.rbegin(); op != graph.operators.rend(); ++op) {
    int most = TableRows(graph, *op);
    for (const TensorId id : op->outputs) most = std::max(most, rows[id]);
    for (const TensorId id : op->inputs) {
      if (id != kNoTensor && IsIndex(graph.tensors[id])) {
        rows[id] = std::max(rows[id], most);
      }
    }
  }
  std::vector<int> by_input(graph.inputs.size());
  std::ranges::transform(graph.inputs, by_input.begin(),
                         [&](TensorId id) { return rows[id]; });
  return by_input;
}

std::optional<TokenPorts> FindTokenPorts(const Model& model,
                                         const EntryPoint& entry) {
  const Subgraph& graph = model.subgraphs[entry.subgraph];
  const std::vector<int> rows = TableRowsOfInputs(graph);
  for (int input = 0; input < std::ssize(rows); ++input) {
    const Tensor& tokens = graph.tensors[graph.inputs[input]];
    for (int output = 0; output < std::ssize(graph.outputs); ++output) {
      const Tensor& logits = graph.tensors[graph.outputs[output]];
      if (rows[input] > 1 && logits.rank() > tokens.rank() &&
          logits.shape.back() == rows[input] &&
          logits.num_elements() == tokens.num_elements() * rows[input]) {
        return TokenPorts{input, output};
      }
    }
  }
  return std::nullopt;
}

void TokenSums::Add(const Tensor& tokens, const Tensor& expected,
                    const Tensor& actual) {
  const std::vector<int64_t> ids = Operand::Of(tokens).Ints();
  const int64_t width = expected.rank() > 0 ? expected.shape.back() : 0;
  if (width == 0 || expected.num_elements() != std::ssize(ids) * width) return;
  const int64_t length = tokens.rank() > 0 ? tokens.shape.back() : 1;
  std::vector<float> shares;
  for (int64_t t = 0; t < std::ssize(ids); ++t) {
    const auto exact = expected.values<float>().subspan(t * width, width);
    const auto rounded = actual.values<float>().subspan(t * width, width);
    const double rounded_origin = Normalize(rounded, shares);
    const double exact_origin = Normalize(exact, shares);
    const double shift = rounded_origin - exact_origin;
    double sum = 0;
    for (int64_t i = 0; i < width; ++i) {
      // A masked logit has no share, and an infinite difference.
      if (shares[i] > 0) sum += shares[i] * (exact[i] - rounded[i] + shift);
    }
    ++count;
    divergence += Bounded(sum);
    agreed += TopClass(exact) == TopClass(rounded) ? 1 : 0;
    if ((t + 1) % length == 0 || ids[t + 1] < 0 || ids[t + 1] >= width) {
      continue;
    }
    ++predicted;
    float_loss += Bounded(exact_origin - exact[ids[t + 1]]);
    quantized_loss += Bounded(rounded_origin - rounded[ids[t + 1]]);
  }
}

void TokenSums::Merge(const TokenSums& other) {
  count += other.count;
  agreed += other.agreed;
  divergence += other.divergence;
  predicted += other.predicted;
  float_loss += other.float_loss;
  quantized_loss += other.quantized_loss;
}

std::optional<Comparison::Language> TokenSums::Report() const {
  if (count == 0) return std::nullopt;
  Comparison::Language language = {
      .tokens = count,
      .kl_divergence = std::max(divergence / static_cast<double>(count), 0.0),
      .top_token_agreement = Share::Of(agreed, count).value};
  if (predicted > 0) {
    const auto total = static_cast<double>(predicted);
    language.float_perplexity = std::exp(float_loss / total);
    language.quantized_perplexity = std::exp(quantized_loss / total);
  }
  return language;
}

}  // namespace qcast
