// A language model's perplexity, and its KL divergence from the float model.

#include <algorithm>
#include <cmath>

#include "evaluate/metric.h"
#include "evaluate/token_ports.h"
#include "ir/node.h"

namespace qcast {
namespace {

// Beyond this the exponential is no number that JSON holds.
constexpr double kLargestLoss = 700;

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

struct TokenSums {
  // Logits that do not fit the tokens add nothing.
  void Add(const Tensor& tokens, const Tensor& expected, const Tensor& actual) {
    const std::vector<int64_t> ids = Operand::Of(tokens).Ints();
    const int64_t width = expected.rank() > 0 ? expected.shape.back() : 0;
    if (width == 0 || expected.num_elements() != std::ssize(ids) * width)
      return;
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

  void Merge(const TokenSums& other) {
    count += other.count;
    agreed += other.agreed;
    divergence += other.divergence;
    predicted += other.predicted;
    float_loss += other.float_loss;
    quantized_loss += other.quantized_loss;
  }

  int64_t count = 0;
  int64_t agreed = 0;
  double divergence = 0;
  // Over the tokens that follow another in their sequence.
  int64_t predicted = 0;
  double float_loss = 0;
  double quantized_loss = 0;
};

class TokenMetric final : public Metric {
 public:
  explicit TokenMetric(TokenPorts ports) : ports_(ports) {}

  absl::StatusOr<Commit> Add(const Results& results) override {
    TokenSums own;
    own.Add(results.sample.inputs[ports_.tokens],
            results.expected[ports_.logits], results.actual[ports_.logits]);
    return [this, own] {
      sums_.Merge(own);
      divergences_.push_back(std::max(own.divergence, 0.0));
    };
  }

  absl::Status Report(Comparison& comparison) const override {
    if (sums_.count == 0) return absl::OkStatus();
    comparison.language = {
        .tokens = sums_.count,
        .kl_divergence =
            std::max(sums_.divergence / static_cast<double>(sums_.count), 0.0),
        .top_token_agreement = Share::Of(sums_.agreed, sums_.count).value,
        .divergence_by_sample = divergences_};
    if (const auto total = static_cast<double>(sums_.predicted); total > 0) {
      comparison.language->float_perplexity =
          std::exp(sums_.float_loss / total);
      comparison.language->quantized_perplexity =
          std::exp(sums_.quantized_loss / total);
    }
    return absl::OkStatus();
  }

 private:
  TokenPorts ports_;
  TokenSums sums_;
  std::vector<double> divergences_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Metric>> MakeTokenMetric(
    const MetricContext& context) {
  const auto ports = FindTokenPorts(context.model, context.entry);
  return ports ? std::make_unique<TokenMetric>(*ports) : nullptr;
}

}  // namespace qcast
