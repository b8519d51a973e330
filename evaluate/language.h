// Measuring models that map tokens to the logits of the tokens that follow.

#ifndef QCAST_EVALUATE_LANGUAGE_H_
#define QCAST_EVALUATE_LANGUAGE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "evaluate/comparison.h"
#include "ir/graph.h"

namespace qcast {

// Positions among an entry point's inputs and outputs.
struct TokenPorts {
  int tokens = 0;
  int logits = 0;
};

// Finds an integer input that picks the rows of a table, and an output with a
// value for each of those tokens and each row.
std::optional<TokenPorts> FindTokenPorts(const Model& model,
                                         const EntryPoint& entry);

// By input: the rows of the table that it picks from; zero for other inputs.
std::vector<int> TableRowsOfInputs(const Subgraph& graph);

// Sums over tokens, which can be added up.
struct TokenSums {
  // The logits are float32. Logits that do not fit the tokens add nothing.
  void Add(const Tensor& tokens, const Tensor& expected, const Tensor& actual);
  void Merge(const TokenSums& other);

  // Nothing without tokens.
  std::optional<Comparison::Language> Report() const;

  int64_t count = 0;
  int64_t agreed = 0;
  double divergence = 0;
  // Over the tokens that follow another in their sequence.
  int64_t predicted = 0;
  double float_loss = 0;
  double quantized_loss = 0;
};

}  // namespace qcast

#endif  // QCAST_EVALUATE_LANGUAGE_H_
