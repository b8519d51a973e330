// Random numbers. Each call gives what LiteRT's first one does, so that results
// do not depend on which thread takes a sample.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "kernels/reference/kernels.h"

namespace qcast::reference {
namespace {

using Words = std::vector<uint32_t>;

uint32_t Low(uint64_t both) { return static_cast<uint32_t>(both); }
uint32_t High(uint64_t both) { return Low(both >> 32); }

// Philox-4x32-10 and Threefry-2x32-20 are from Salmon et al., "Parallel random
// numbers: as easy as 1, 2, 3".
std::array<uint32_t, 4> Philox(uint64_t key, uint64_t counter, uint64_t upper) {
  std::array x = {Low(counter), High(counter), Low(upper), High(upper)};
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t first = x[0] * uint64_t{0xD2511F53};
    const uint64_t second = x[2] * uint64_t{0xCD9E8D57};
    x = {High(second) ^ x[1] ^ (Low(key) + round * 0x9E3779B9), Low(second),
         High(first) ^ x[3] ^ (High(key) + round * 0xBB67AE85), Low(first)};
  }
  return x;
}

std::array<uint32_t, 2> Threefry(uint64_t key, uint64_t counter) {
  constexpr std::array kRotations = {13, 15, 26, 6, 17, 29, 16, 24};
  const std::array keys = {Low(key), High(key),
                           Low(key) ^ High(key) ^ 0x1BD11BDA};
  std::array x = {Low(counter) + keys[0], High(counter) + keys[1]};
  for (uint32_t round = 0; round < 20; ++round) {
    x[0] += x[1];
    x[1] = std::rotl(x[1], kRotations[round % 8]) ^ x[0];
    if (round % 4 < 3) continue;
    const uint32_t injection = round / 4 + 1;
    x[0] += keys[injection % 3];
    x[1] += keys[(injection + 1) % 3] + injection;
  }
  return x;
}

// A key, a counter that each block of words advances, and the counter's upper
// half, which only Philox has.
struct Stream {
  // LiteRT keeps only 32 bits of each seed.
  static Stream Seeded(const Attributes& attributes) {
    const auto cut = [](int64_t seed) {
      return static_cast<uint64_t>(static_cast<int32_t>(seed));
    };
    return {.key = cut(attributes.seed), .upper = cut(attributes.seed2)};
  }

  // At least so many.
  Words Draw(int64_t count, bool is_threefry = false) {
    Words words;
    const auto add = [&](const auto& block) {
      words.insert(words.end(), block.begin(), block.end());
    };
    for (; std::ssize(words) < count; ++counter) {
      if (is_threefry) {
        add(Threefry(key, counter));
      } else {
        add(Philox(key, counter, upper));
      }
    }
    return words;
  }

  uint64_t key = 0;
  uint64_t counter = 0;
  uint64_t upper = 0;
};

// From 0 to under 1, by the word's lowest bits.
float Fraction(uint32_t word) {
  return static_cast<float>(word % (1 << 23)) * 0x1p-23F;
}

absl::Status Uniform(const Node& node) {
  const Words words =
      Stream::Seeded(node.attributes()).Draw(node.output().size());
  std::transform(words.begin(), words.begin() + node.output().size(),
                 node.output().as<float>(), Fraction);
  return absl::OkStatus();
}

// By the Box-Muller transform of each pair of words.
absl::Status Normal(const Node& node) {
  constexpr float kLeast = 1e-7F;
  const Words words =
      Stream::Seeded(node.attributes()).Draw(node.output().size());
  for (size_t i = 0; float& value : node.output().floats()) {
    const float radius =
        std::sqrt(-2 * std::log(std::max(Fraction(words[i - i % 2]), kLeast)));
    const auto angle =
        static_cast<float>(2 * std::numbers::pi * Fraction(words[i | 1]));
    value = radius * (i++ % 2 == 0 ? std::sin(angle) : std::cos(angle));
  }
  return absl::OkStatus();
}

// The running sums of a softmax's numerators. Only finite logits count.
std::vector<double> RunningOdds(std::span<const float> logits) {
  double largest = std::numeric_limits<float>::lowest();
  for (const double logit : logits) {
    if (std::isfinite(logit)) largest = std::max(largest, logit);
  }
  std::vector<double> sums;
  for (double sum = 0; const double logit : logits) {
    if (std::isfinite(logit)) sum += std::exp(logit - largest);
    sums.push_back(sum);
  }
  return sums;
}

absl::Status Classes(const Node& node) {
  const Operand& logits = node.input(0);
  const Words words =
      Stream::Seeded(node.attributes()).Draw(2 * node.output().size());
  std::vector<int64_t> classes;
  for (int64_t at = 0; at < logits.size(); at += logits.shape[1]) {
    const std::vector<double> odds =
        RunningOdds(logits.floats().subspan(at, logits.shape[1]));
    for (int i = 0; i < node.output().shape[1]; ++i) {
      const uint32_t* pair = &words[2 * classes.size()];
      const double fraction = pair[0] % (1 << 20) * 0x1p-20 + pair[1] * 0x1p-52;
      classes.push_back(std::ranges::upper_bound(odds, fraction * odds.back()) -
                        odds.begin());
    }
  }
  StoreInts(classes, node.output());
  return absl::OkStatus();
}

// This one takes its stream as an input, and returns it.
absl::Status Bits(const Node& node) {
  constexpr int kThreefry = 2;
  const Operand& state = node.input(0);
  const uint64_t* before = state.as<uint64_t>();
  Stream stream = {before[0], before[1], before[state.size() == 3 ? 2 : 0]};
  const Operand& bits = node.output(1);
  const Words words = stream.Draw(bits.num_bytes() / 4,
                                  node.attributes().algorithm == kThreefry);
  std::copy_n(reinterpret_cast<const char*>(words.data()), bits.num_bytes(),
              bits.as<char>());
  std::copy_n(before, state.size(), node.output().as<uint64_t>());
  node.output().as<uint64_t>()[1] = stream.counter;
  return absl::OkStatus();
}

}  // namespace

std::vector<Entry> RandomKernels() {
  using enum OpCode;
  return {{RANDOM_UNIFORM, Uniform},
          {RANDOM_STANDARD_NORMAL, Normal},
          {MULTINOMIAL, Classes},
          {STABLEHLO_RNG_BIT_GENERATOR, Bits}};
}

}  // namespace qcast::reference
