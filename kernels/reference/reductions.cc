// Operators that work along axes.

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "kernels/loops.h"
#include "kernels/reference/kernels.h"

namespace qcast::reference {
namespace {

// Floats are summed in double. Integers wrap, without undefined behaviour.
template <typename T>
using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

template <typename Combine, int kStart>
absl::Status Accumulate(const Node& node) {
  const Operand& output = node.output();
  const int64_t count =
      node.op->code == OpCode::MEAN
          ? std::max<int64_t>(node.input(0).size() / output.size(), 1)
          : 1;
  return VisitArithmetic(output.type, [&]<typename T>(T) {
    std::vector<Sum<T>> totals(output.size(), kStart);
    ReductionLoop(node).ForEach([&](const auto& at) {
      totals[at[0]] = Combine()(totals[at[0]], node.input(0).as<T>()[at[1]]);
    });
    std::ranges::transform(totals, output.as<T>(), [&](Sum<T> total) {
      using Signed = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
      return static_cast<T>(static_cast<Signed>(total) /
                            static_cast<Signed>(count));
    });
  });
}

template <bool kLargest>
absl::Status Extreme(const Node& node) {
  const Operand& output = node.output();
  VisitElementType(output.type, [&]<typename T>(T) {
    using Limits = std::numeric_limits<T>;
    std::fill_n(output.as<T>(), output.size(),
                kLargest ? Limits::lowest() : Limits::max());
    ReductionLoop(node).ForEach([&](const auto& at) {
      T& best = output.as<T>()[at[0]];
      const T value = node.input(0).as<T>()[at[1]];
      best = kLargest ? std::max(best, value) : std::min(best, value);
    });
  });
  return absl::OkStatus();
}

// Calls visit(offset, length, step) for each line along an axis, in order.
template <typename Visit>
void ForEachLine(const Shape& shape, int axis, const Visit& visit) {
  const int64_t step = NumElements(shape, axis + 1);
  for (int64_t outer = 0; outer < NumElements(shape, 0, axis); ++outer) {
    for (int64_t inner = 0; inner < step; ++inner) {
      visit(outer * shape[axis] * step + inner, shape[axis], step);
    }
  }
}

template <typename Better>
absl::Status ArgExtreme(const Node& node) {
  const Operand& input = node.input(0);
  QCAST_ASSIGN_OR_RETURN(const int axis,
                         ScalarAxis(node.input(1), input.rank()));
  std::vector<int64_t> indices;
  QCAST_RETURN_IF_ERROR(VisitArithmetic(input.type, [&]<typename T>(T) {
    ForEachLine(input.shape, axis,
                [&](int64_t offset, int length, int64_t step) {
                  const T* line = input.as<T>() + offset;
                  int64_t best = 0;
                  for (int64_t i = 1; i < length; ++i) {
                    if (Better()(line[i * step], line[best * step])) best = i;
                  }
                  indices.push_back(best);
                });
  }));
  StoreInts(indices, node.output());
  return absl::OkStatus();
}

absl::Status CumulativeSum(const Node& node) {
  const Operand& input = node.input(0);
  QCAST_ASSIGN_OR_RETURN(const int axis,
                         ScalarAxis(node.input(1), input.rank()));
  const bool reverse = node.attributes().reverse;
  const bool exclusive = node.attributes().exclusive;
  return VisitArithmetic(input.type, [&]<typename T>(T) {
    ForEachLine(
        input.shape, axis, [&](int64_t offset, int length, int64_t step) {
          Sum<T> total = 0;
          for (int i = 0; i < length; ++i) {
            const int64_t at = offset + (reverse ? length - 1 - i : i) * step;
            const Sum<T> before =
                std::exchange(total, total + input.as<T>()[at]);
            node.output().as<T>()[at] =
                static_cast<T>(exclusive ? before : total);
          }
        });
  });
}

absl::Status TopK(const Node& node) {
  const Operand& input = node.input(0);
  const int k = node.output().shape.back();
  std::vector<int64_t> indices;
  VisitElementType(input.type, [&]<typename T>(T) {
    T* values = node.output().as<T>();
    ForEachLine(input.shape, input.rank() - 1,
                [&](int64_t offset, int length, int64_t) {
                  const T* line = input.as<T>() + offset;
                  std::vector<int> order(length);
                  std::iota(order.begin(), order.end(), 0);
                  std::ranges::partial_sort(
                      order, order.begin() + k, [&](int a, int b) {
                        return line[a] == line[b] ? a < b : line[a] > line[b];
                      });
                  for (int i = 0; i < k; ++i) {
                    indices.push_back(order[i]);
                    *values++ = line[order[i]];
                  }
                });
  });
  StoreInts(indices, node.output(1));
  return absl::OkStatus();
}

// Calls visit(row, result) for each row along the last axis.
template <typename Visit>
absl::Status ForEachRow(const Node& node, const Visit& visit) {
  const Operand& input = node.input(0);
  ForEachLine(input.shape, input.rank() - 1,
              [&](int64_t offset, int length, int64_t) {
                visit(input.floats().subspan(offset, length),
                      node.output().as<float>() + offset);
              });
  return absl::OkStatus();
}

absl::Status Softmax(const Node& node) {
  const bool logarithm = node.op->code == OpCode::LOG_SOFTMAX;
  const double beta = logarithm ? 1 : node.attributes().beta;
  return ForEachRow(node, [&](std::span<float> row, float* result) {
    const double largest = std::ranges::max(row);
    double sum = 0;
    for (const float x : row) sum += std::exp(beta * (x - largest));
    for (const float x : row) {
      const double log_share = beta * (x - largest) - std::log(sum);
      *result++ =
          static_cast<float>(logarithm ? log_share : std::exp(log_share));
    }
  });
}

absl::Status L2Normalize(const Node& node) {
  return ForEachRow(node, [](std::span<float> row, float* result) {
    constexpr double kLeastNorm = 1e-6;
    double sum = 0;
    for (const double x : row) sum += x * x;
    for (const float x : row) {
      *result++ = static_cast<float>(x / std::max(std::sqrt(sum), kLeastNorm));
    }
  });
}

absl::Status NormalizeLocally(const Node& node) {
  const Attributes& attributes = node.attributes();
  const Operand& input = node.input(0);
  ForEachLine(
      input.shape, input.rank() - 1, [&](int64_t offset, int length, int64_t) {
        const float* line = input.as<float>() + offset;
        for (int64_t c = 0; c < length; ++c) {
          double sum = 0;
          for (int64_t i = std::max<int64_t>(c - attributes.radius, 0);
               i < length && i <= c + attributes.radius; ++i) {
            sum += double{line[i]} * line[i];
          }
          node.output().as<float>()[offset + c] = static_cast<float>(
              line[c] * std::pow(attributes.bias + attributes.alpha * sum,
                                 -attributes.beta));
        }
      });
  return absl::OkStatus();
}

}  // namespace

std::vector<Entry> ReductionKernels() {
  using enum OpCode;
  return {{MEAN, Accumulate<std::plus<>, 0>},
          {SUM, Accumulate<std::plus<>, 0>},
          {REDUCE_PROD, Accumulate<std::multiplies<>, 1>},
          {REDUCE_ANY, Accumulate<std::logical_or<>, 0>},
          {REDUCE_ALL, Accumulate<std::logical_and<>, 1>},
          {REDUCE_MAX, Extreme<true>},
          {REDUCE_MIN, Extreme<false>},
          {ARG_MAX, ArgExtreme<std::greater<>>},
          {ARG_MIN, ArgExtreme<std::less<>>},
          {CUMSUM, CumulativeSum},
          {TOPK_V2, TopK},
          {SOFTMAX, Softmax},
          {LOG_SOFTMAX, Softmax},
          {L2_NORMALIZATION, L2Normalize},
          {LOCAL_RESPONSE_NORMALIZATION, NormalizeLocally}};
}

}  // namespace qcast::reference
