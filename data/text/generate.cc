#include "data/text/generate.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "data/lockstep.h"
#include "ir/convert.h"

namespace qcast {
namespace {

int Draw(std::span<const float> logits, std::mt19937& random) {
  const float top = std::ranges::max(logits);
  std::vector<double> sums;
  sums.reserve(logits.size());
  double sum = 0;
  for (const float logit : logits) sums.push_back(sum += std::exp(logit - top));
  const auto drawn = std::ranges::upper_bound(
      sums, sum * static_cast<double>(random()) * 0x1p-32);
  return static_cast<int>(std::min(drawn, sums.end() - 1) - sums.begin());
}

}  // namespace

absl::Status Generate(const Program& program, std::span<Sample> texts,
                      int length, Sampling sampling) {
  if (texts.empty()) return absl::OkStatus();
  QCAST_ASSIGN_OR_RETURN(const Lockstep lockstep,
                         Lockstep::Create(program, texts[0]));
  Executor executor(program);
  Calls calls = {.keeps_states = true};
  std::vector<int> done(texts.size());
  std::vector<std::mt19937> randoms;
  for (const Sample& text : texts) randoms.emplace_back(text.index);
  while (true) {
    calls.calls.clear();
    for (int i = 0; i < std::ssize(texts); ++i) {
      const int size = static_cast<int>(texts[i].tokens.size());
      if (size < length)
        QCAST_RETURN_IF_ERROR(
            lockstep.Add(texts[i], i, std::exchange(done[i], size), calls));
    }
    if (calls.calls.empty()) return absl::OkStatus();
    for (std::vector<Calls::State>& states : calls.states) {
      for (Calls::State& state : states) state.writer = Decoder::kNone;
    }
    QCAST_RETURN_IF_ERROR(lockstep.RunUpTo(Lockstep::kEnd, calls, executor));
    for (const Calls::Call& call : calls.calls) {
      if (!call.is_last) continue;
      QCAST_ASSIGN_OR_RETURN(
          const Tensor logits,
          ToFloat32(lockstep.Value({{call}}, lockstep.logits())));
      std::vector<int>& tokens = texts[call.text].tokens;
      // Without a cache there is a row for each token.
      const int64_t width = logits.shape.back();
      const int64_t row =
          std::min<int64_t>(std::ssize(tokens), logits.num_elements() / width) -
          1;
      const std::span<const float> last =
          logits.values<float>().subspan(row * width, width);
      tokens.push_back(sampling == Sampling::kRandom
                           ? Draw(last, randoms[call.text])
                           : static_cast<int>(std::ranges::max_element(last) -
                                              last.begin()));
    }
  }
}

}  // namespace qcast
