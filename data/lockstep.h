// Runs the many calls of a text together, one layer at a time. A call needs
// only the part of the cache that the call before it has just written, so no
// cache is ever whole in memory, and each matrix is read once for all tokens.

#ifndef QCAST_DATA_LOCKSTEP_H_
#define QCAST_DATA_LOCKSTEP_H_

#include <climits>
#include <map>
#include <optional>
#include <vector>

#include "data/samples.h"
#include "data/text/decoder.h"
#include "ir/edit.h"
#include "kernels/executor.h"

namespace qcast {

// How far the calls of some samples have come. A copy goes on from the same
// point, on its own.
struct Calls {
  struct Call {
    int subgraph = 0;
    int text = 0;
    int previous = Decoder::kNone;  // Of the same text.
    bool is_last = true;
    size_t next = 0;  // In the schedule.
    std::map<TensorId, Array> values;
  };
  struct State {
    Tensor value;  // Zeros if it has none.
    int writer = Decoder::kNone;
  };

  std::vector<Call> calls;
  std::vector<std::vector<State>> states;  // By text.
  bool keeps_states = false;               // For calls that are added later.
};

class Lockstep {
 public:
  static constexpr int kEnd = INT_MAX;

  // `first` stands for all samples. One that is no text is a single call.
  static absl::StatusOr<Lockstep> Create(const Program& program,
                                         const Sample& first);

  // The calls for a sample's tokens from `from` on.
  absl::Status Add(const Sample& sample, int text, int from,
                   Calls& calls) const;

  // Runs the operators before that one of the samples' subgraph. Other
  // signatures stop at the layers that have the same weights as those from
  // there on.
  absl::Status RunUpTo(int limit, Calls& calls, Executor& executor,
                       const Observer& observer = {}) const;

  // From now on, for every operator that reads the constant.
  void Replace(const Tensor& constant, const Tensor& replacement);
  const Tensor& Constant(int subgraph, TensorId id) const;

  // Otherwise a tensor lasts until its last reader has run. Logits are kept.
  void Keep(TensorId id);
  // Of the samples' subgraph, with the rows of all calls one after another.
  Tensor Value(const Calls& calls, TensorId id) const;
  TensorId logits() const { return logits_; }

  // The call's next operator, if that is a layer with the weights of one of
  // these.
  std::optional<int> NextAmong(const Calls::Call& call,
                               const std::vector<int>& layers) const;

 private:
  class Pass;

  // What is known of a subgraph that the samples call.
  struct Layout {
    // By tensor.
    std::vector<int> last_readers;
    std::vector<int> producers;
    std::map<TensorId, int> reads;  // States.
    std::map<TensorId, int> writes;
    std::map<TensorId, Tensor> replacements;
    // By operator.
    std::vector<bool> is_dense;
    std::vector<bool> makes_weights;  // It runs with the layers that need it.
    std::vector<bool> repeats_mask;   // It runs again for each reader.
    std::vector<int> twins;           // In the samples' subgraph.
  };

  Lockstep(const Program& program, int subgraph)
      : program_(&program), subgraph_(subgraph) {}

  const Subgraph& GraphOf(int subgraph) const {
    return program_->model().subgraphs[subgraph];
  }
  // `entry` is null for samples that are no texts.
  void AddLayout(int subgraph, const Decoder::Entry* entry);
  static void FindStates(const Subgraph& graph, const Uses& uses,
                         const Decoder::Entry& entry, Layout& layout);
  static void FindLayers(const Subgraph& graph, const Uses& uses,
                         Layout& layout);
  std::vector<int> FindTwins(int subgraph) const;
  absl::Status AddCall(const Decoder::Entry& entry, const Sample& sample,
                       const TextWindow& window, int text, Calls& calls) const;

  const Program* program_;
  int subgraph_;
  std::optional<Decoder> decoder_;
  TensorId logits_ = kNoTensor;
  std::map<int, Layout> layouts_;
};

}  // namespace qcast

#endif  // QCAST_DATA_LOCKSTEP_H_
