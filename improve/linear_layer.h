// A convolution or a FULLY_CONNECTED as a matrix of weights. Its columns are
// the taps of one input channel after another.

#ifndef QCAST_IMPROVE_LINEAR_LAYER_H_
#define QCAST_IMPROVE_LINEAR_LAYER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace qcast {

struct LinearLayer {
  int64_t group_outputs() const { return outputs / groups; }
  int64_t columns() const { return channels * taps; }  // Of one group.

  // Of a weight, by its output and its column in that output's group.
  int64_t Index(int64_t output, int64_t column) const {
    const int64_t tap = column % taps;
    return is_depthwise ? tap * outputs + output
                        : (output * taps + tap) * channels + column / taps;
  }

  // Calls visit(index, output, column) for each weight. The column counts
  // through all groups.
  template <typename Visit>
  void ForEachWeight(const Visit& visit) const {
    for (int64_t o = 0; o < outputs; ++o) {
      const int64_t first = o / group_outputs() * columns();
      for (int64_t t = 0; t < taps; ++t) {
        const int64_t start =
            is_depthwise ? t * outputs + o : (o * taps + t) * channels;
        for (int64_t c = 0; c < channels; ++c) {
          visit(start + c, o, first + c * taps + t);
        }
      }
    }
  }

  // By column, through all groups, from factors that repeat along the input.
  // None stand for ones.
  std::vector<float> ColumnFactors(std::span<const float> factors) const;

  // For a recurrent matrix, which reads the operator's earlier results.
  static constexpr int kOwnResult = -1;

  // Positions among the operator's inputs. The bias may be absent.
  int data = 0;
  int weights = 0;
  int bias = 0;

  int64_t outputs = 0;
  int64_t groups = 1;
  int64_t channels = 0;  // That one group reads.
  int64_t taps = 1;
  bool is_depthwise = false;
  bool is_shared = false;  // Other operators read its weights too.
};

// By operator. Only float layers whose weights are constants are found.
std::vector<std::optional<LinearLayer>> FindLayers(const Model& model,
                                                   int subgraph);

// The matrices of a recurrent operator that read its input or its result.
std::vector<LinearLayer> FindRecurrentLayers(const Subgraph& graph,
                                             const Operator& op);

}  // namespace qcast

#endif  // QCAST_IMPROVE_LINEAR_LAYER_H_
