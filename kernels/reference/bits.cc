// Operators that look at their data's bits.

#include <algorithm>
#include <functional>
#include <string>

#include "kernels/loops.h"
#include "kernels/reference/fingerprint.h"
#include "kernels/reference/kernels.h"

namespace qcast::reference {
namespace {

template <auto kFormula>
absl::Status Bitwise(const Node& node) {
  const StridedLoop<3> loop = BinaryLoop(node);
  absl::Status status = Invalid("its inputs are not integers");
  VisitElementType(node.output().type, [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>) {
      loop.ForEach([&](const auto& at) {
        node.output().as<T>()[at[0]] = static_cast<T>(kFormula(
            node.input(0).as<T>()[at[1]], node.input(1).as<T>()[at[2]]));
      });
      status = absl::OkStatus();
    }
  });
  return status;
}

constexpr auto kShiftRight = []<typename T>(T value, T places) {
  return value >> std::clamp<T>(places, 0, 8 * sizeof(T) - 1);
};

// LiteRT leaves a shift by the type's width undefined. In StableHLO it is zero.
constexpr auto kShiftLeft = []<typename T>(T value, T places) -> uint64_t {
  return static_cast<uint64_t>(places) < 8 * sizeof(T)
             ? static_cast<uint64_t>(value) << places
             : 0;
};

// The sign of the weighted sum of the items' hashes.
bool ProjectedBit(const Node& node, const char* seed) {
  const Operand& items = node.input(1);
  const int64_t bytes = items.num_bytes() / items.shape[0];
  double sum = 0;
  for (int64_t i = 0; i < items.shape[0]; ++i) {
    std::string key(seed, sizeof(float));
    key.append(items.as<char>() + i * bytes, bytes);
    const auto hash = static_cast<int64_t>(Fingerprint64(key));
    sum += static_cast<double>(hash) *
           (node.has_input(2) ? node.input(2).as<float>()[i] : 1);
  }
  return sum > 0;
}

// A bit for each seed; or, if sparse, a number for each row of seeds, which has
// its bits below the row's number.
absl::Status HashProjection(const Node& node) {
  const Operand& seeds = node.input(0);
  const bool is_sparse = node.attributes().projection_type == 1;
  const char* seed = seeds.as<char>();
  std::vector<int64_t> results;
  for (int64_t row = 0; row < seeds.shape[0]; ++row) {
    int64_t number = row;
    for (int i = 0; i < seeds.shape[1]; ++i, seed += sizeof(float)) {
      const int bit = ProjectedBit(node, seed) ? 1 : 0;
      number = 2 * number + bit;
      if (!is_sparse) results.push_back(bit);
    }
    if (is_sparse) results.push_back(number);
  }
  StoreInts(results, node.output());
  return absl::OkStatus();
}

}  // namespace

std::vector<Entry> BitKernels() {
  using enum OpCode;
  return {{BITWISE_XOR, Bitwise<std::bit_xor{}>},
          {STABLEHLO_AND, Bitwise<std::bit_and{}>},
          {RIGHT_SHIFT, Bitwise<kShiftRight>},
          {STABLEHLO_SHIFT_LEFT, Bitwise<kShiftLeft>},
          {LSH_PROJECTION, HashProjection}};
}

}  // namespace qcast::reference
