// Recognizing models that map tokens to the logits of the tokens that follow.

#ifndef QCAST_DATA_TEXT_TOKEN_PORTS_H_
#define QCAST_DATA_TEXT_TOKEN_PORTS_H_

#include <optional>
#include <vector>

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

// Whether any entry point has such an input.
bool TakesTokens(const Model& model);

// By input: the rows of the table that it picks from; zero for other inputs.
std::vector<int> TableRowsOfInputs(const Subgraph& graph);

}  // namespace qcast

#endif  // QCAST_DATA_TEXT_TOKEN_PORTS_H_
