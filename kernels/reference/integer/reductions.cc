// Sums, means, products and norms along axes.

#include <bit>
#include <cmath>
#include <numeric>

#include "kernels/loops.h"
#include "kernels/reference/integer/codes.h"
#include "kernels/reference/integer/kernels.h"

namespace qcast::integer {
namespace {

// How many values go into each of the output's.
int64_t Count(const Node& node) {
  return node.input(0).size() / node.output().size();
}

// It keeps as many of the fraction's bits as the exponent has room for.
Multiplier DividedBy(Multiplier multiplier, int64_t count) {
  const int whole_bits = 63 - std::countl_zero(static_cast<uint64_t>(count));
  const int bits = std::min({whole_bits, 32, 31 + multiplier.exponent});
  return {static_cast<int32_t>((int64_t{multiplier.fraction} << bits) / count),
          multiplier.exponent - bits};
}

// The sums of the codes, which wrap at 32 bits.
std::vector<uint32_t> SumCodes(const Node& node) {
  std::vector<uint32_t> sums(node.output().size());
  const StridedLoop<2> loop = ReductionLoop(node);
  const int64_t length = loop.length();
  VisitCodes(node.input(0), [&]<typename T>(T) {
    loop.ForEachRun([&](const auto& at) {
      const T* codes = node.input(0).as<T>() + at[1];
      uint32_t* sum = &sums[at[0]];
      if (loop.step(0) == 0) {
        *sum = std::accumulate(codes, codes + length, *sum);
        return;
      }
#pragma omp simd
      for (int64_t i = 0; i < length; ++i) sum[i] += codes[i];
    });
  });
  return sums;
}

absl::Status L2Normalize(const Node& node) {
  Ints steps = Steps(node.input(0));
  const size_t length = node.output().shape.back();
  const bool is_unsigned = node.output().type == ElementType::UINT8;
  for (size_t start = 0; start < steps.size(); start += length) {
    const std::span<int32_t> row = std::span(steps).subspan(start, length);
    const Multiplier inverse = fixed_point::ReciprocalRoot(Saturate<int32_t>(
        std::inner_product(row.begin(), row.end(), row.begin(), int64_t{0})));
    // The output has 128 steps to the unit.
    for (int32_t& x : row) {
      x = is_unsigned ? inverse.Apply(x * 128) : inverse.Shifted(7).Apply(x);
    }
  }
  StoreSteps(steps, CodeRange::Of(node.output()), node.output());
  return absl::OkStatus();
}

}  // namespace

Prepared PrepareSum(const Node& node, Runtime /*runtime*/) {
  const int64_t count = Count(node);
  if (count == 0) return Kernel();
  QCAST_ASSIGN_OR_RETURN(
      Multiplier multiplier,
      Multiplier::Of(double{Scale(node.input(0))} / Scale(node.output())));
  if (node.op->code == OpCode::MEAN) multiplier = DividedBy(multiplier, count);
  return [multiplier,
          origin = count * ZeroPoint(node.input(0))](const Node& node) {
    Ints steps;
    for (const uint32_t sum : SumCodes(node)) {
      steps.push_back(multiplier.Apply(static_cast<int32_t>(sum - origin)));
    }
    StoreSteps(steps, CodeRange::Of(node.output()), node.output());
    return absl::OkStatus();
  };
}

// Each factor brings its share of the output's scale, so nothing overflows.
Prepared PrepareReduceProduct(const Node& node, Runtime /*runtime*/) {
  if (Count(node) == 0) return Kernel();
  const double share = std::pow(double{Scale(node.output())},
                                1 / static_cast<double>(Count(node)));
  QCAST_ASSIGN_OR_RETURN(const Multiplier multiplier,
                         Multiplier::Of(Scale(node.input(0)) / share));
  return [multiplier](const Node& node) {
    const Ints factors = Steps(node.input(0));
    Ints products(node.output().size());
    std::vector<bool> has_begun(products.size());
    ReductionLoop(node).ForEach([&](const auto& at) {
      int32_t& product = products[at[0]];
      product = has_begun[at[0]]
                    ? multiplier.ApplyWide(int64_t{product} * factors[at[1]])
                    : factors[at[1]];
      has_begun[at[0]] = true;
    });
    for (int32_t& product : products) product = multiplier.ApplyWide(product);
    StoreSteps(products, CodeRange::Of(node.output()), node.output());
    return absl::OkStatus();
  };
}

Prepared PrepareL2Normalization(const Node& node, Runtime /*runtime*/) {
  if (IsInt16(node.input(0)) || PowerOfTwo(Scale(node.output())) != -7) {
    return Kernel();
  }
  return L2Normalize;
}

}  // namespace qcast::integer
