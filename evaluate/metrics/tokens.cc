// A language model's perplexity, and its KL divergence from the float model.

#include "evaluate/metrics/tokens.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "data/text/token_ports.h"
#include "evaluate/metric.h"
#include "ir/convert.h"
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

// One token's logits in both models.
struct Divergence {
  Divergence(std::span<const float> exact, std::span<const float> rounded,
             std::vector<float>& shares)
      : rounded_origin(Normalize(rounded, shares)),
        exact_origin(Normalize(exact, shares)) {
    const double shift = rounded_origin - exact_origin;
    for (size_t i = 0; i < exact.size(); ++i) {
      // A masked logit has no share, and an infinite difference.
      if (shares[i] > 0) nats += shares[i] * (exact[i] - rounded[i] + shift);
    }
    nats = Bounded(nats);
  }

  double rounded_origin;
  double exact_origin;
  double nats = 0;
};

struct TokenSums {
  // Sequences of `length` tokens. A negative one is padding, and logits that do
  // not fit the tokens add nothing.
  void Add(const std::vector<int64_t>& ids, int64_t length,
           const Tensor& expected, const Tensor& actual) {
    const int64_t width = expected.rank() > 0 ? expected.shape.back() : 0;
    if (width == 0 || expected.num_elements() != std::ssize(ids) * width)
      return;
    std::vector<float> shares;
    for (int64_t t = 0; t < std::ssize(ids); ++t) {
      if (ids[t] < 0) continue;
      const auto exact = expected.values<float>().subspan(t * width, width);
      const auto rounded = actual.values<float>().subspan(t * width, width);
      const auto [rounded_origin, exact_origin, nats] =
          Divergence(exact, rounded, shares);
      ++count;
      divergence += nats;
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
  TokenMetric(const MetricContext& context, TokenPorts ports) : ports_(ports) {
    const std::vector<std::string>& names = context.entry.inputs;
    const auto shape = [&](int64_t i) {
      return context.graph().tensors[context.graph().inputs[i]].shape;
    };
    for (int i = 0; i < std::ssize(names); ++i) {
      if (absl::StrContains(names[i], "mask") &&
          shape(i) == shape(ports.tokens))
        mask_ = i;
    }
  }

  absl::StatusOr<Commit> Add(const Results& results) override {
    const Sample& sample = results.sample;
    const Tensor& expected = results.expected[ports_.logits];
    std::vector<int64_t> ids(sample.tokens.begin() + sample.prefilled,
                             sample.tokens.end());
    int64_t length = std::ssize(ids);
    if (!sample.is_text()) {
      const Tensor& tokens = sample.inputs[ports_.tokens];
      ids = Operand::Of(tokens).Ints();
      length = tokens.rank() > 0 ? tokens.shape.back() : 1;
    }
    if (mask_ && !sample.is_text()) {
      QCAST_ASSIGN_OR_RETURN(const Tensor mask,
                             ToFloat32(sample.inputs[*mask_]));
      for (int64_t t = 0;
           t < std::min<int64_t>(std::ssize(ids), mask.num_elements()); ++t) {
        if (mask.values<float>()[t] == 0) ids[t] = -1;
      }
    }
    TokenSums own;
    own.Add(ids, length, expected, results.actual[ports_.logits]);
    return [this, own, is_text = sample.is_text()] {
      is_of_texts_ = is_text;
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
        .divergence_by_sample = divergences_,
        .is_of_texts = is_of_texts_};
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
  std::optional<int> mask_;  // The input that is zero at padding.
  bool is_of_texts_ = false;
  TokenSums sums_;
  std::vector<double> divergences_;
};

}  // namespace

double TotalDivergence(std::span<const float> expected,
                       std::span<const float> actual, int64_t width) {
  std::vector<float> shares;
  double total = 0;
  for (size_t start = 0; start < expected.size(); start += width)
    total += Divergence(expected.subspan(start, width),
                        actual.subspan(start, width), shares)
                 .nats;
  return std::max(total, 0.0);
}

absl::StatusOr<std::unique_ptr<Metric>> MakeTokenMetric(
    const MetricContext& context) {
  const auto ports = FindTokenPorts(context.model, context.entry);
  return ports ? std::make_unique<TokenMetric>(context, *ports) : nullptr;
}

}  // namespace qcast
