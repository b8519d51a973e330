// Which matrices' columns can be multiplied by factors that the constants
// before them undo, such as a norm's gain.

#ifndef QCAST_IMPROVE_BALANCE_COLUMN_GROUPS_H_
#define QCAST_IMPROVE_BALANCE_COLUMN_GROUPS_H_

#include <map>
#include <set>
#include <vector>

#include "ir/channel_scales.h"
#include "ir/constant_key.h"
#include "ir/graph.h"

namespace qcast {

// Matrices that read one tensor, in any signature, and so share their factors.
struct ColumnGroup {
  // An operator's input or result.
  struct Site {
    int subgraph = 0;
    int op = 0;
    int input = 0;
  };

  std::set<ConstantKey> matrices;
  // Lookups in those matrices. A MUL after each takes the factors out again.
  std::vector<Site> lookups;
  // What is divided by the factors: constants with a value for each channel,
  std::vector<Site> vectors;
  // the rows of other matrices,
  std::set<ConstantKey> sources;
  // and with them the results of these operators.
  std::vector<Site> results;

  std::vector<float> factors;  // Empty for ones.
};

std::vector<ColumnGroup> FindColumnGroups(const Model& model);

// Keeps the model's outputs as they are. Returns how inner tensors have
// changed.
std::vector<ChannelScales> ScaleColumns(const std::vector<ColumnGroup>& groups,
                                        int threads, Model& model);

}  // namespace qcast

#endif  // QCAST_IMPROVE_BALANCE_COLUMN_GROUPS_H_
