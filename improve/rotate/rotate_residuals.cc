// Rotates a language model's residual stream, inside the weights that read and
// write it (QuaRot; Ashkboos et al., 2024). A tied table cannot take the last
// norm's gain, so it stays as it is, and two small layers rotate in its place.

#include <algorithm>
#include <map>
#include <set>

#include "improve/matrices.h"
#include "improve/rotate/residual_stream.h"
#include "improve/rotate/rotation.h"
#include "ir/match.h"

namespace qcast {
namespace {

constexpr int kLeastBlock = 8;
constexpr int kLargestRotation = 128;

class Rotator {
 public:
  Rotator(std::map<int, ResidualStream> streams, Candidate& candidate)
      : streams_(std::move(streams)),
        candidate_(candidate),
        rotation_(streams_.begin()->second.width, kLargestRotation) {
    std::set<ConstantKey> tables;
    for (const auto& [subgraph, stream] : streams_) {
      for (const int index : stream.lookups)
        tables.insert(MatrixKey(GraphOf(subgraph), index));
    }
    for (const Subgraph& graph : candidate.model.subgraphs) {
      for (const Operator& op : graph.operators) {
        if (IsDenseLayer(graph, op) &&
            tables.contains(ConstantKey(graph.tensors[op.inputs[1]])))
          tied_.emplace(graph.tensors[op.inputs[1]]);
      }
    }
  }

  // If it fails, the candidate is of no use.
  bool Run() && {
    return rotation_.block() >= kLeastBlock &&
           std::ranges::all_of(streams_, [&](const auto& entry) {
             return Rotate(entry.first, entry.second);
           });
  }

 private:
  // A matrix, and whether it writes the stream or else the gains before it.
  using Change = std::tuple<ConstantKey, bool, std::vector<float>>;

  Subgraph& GraphOf(int subgraph) const {
    return candidate_.model.subgraphs[subgraph];
  }
  bool IsTied(const Subgraph& graph, int index) const {
    return tied_.contains(MatrixKey(graph, index));
  }

  void ChangeWeights(Subgraph& graph, int index, bool writes,
                     const std::vector<float>& gains = {}) {
    Operator& op = graph.operators[index];
    Tensor weights = graph.tensors[op.inputs[1]];
    Buffer& data = made_[{ConstantKey(weights), writes, gains}];
    if (!data.has_value())
      data = (writes ? rotation_.ForOutput(weights)
                     : rotation_.ForInput(weights, gains,
                                          candidate_.options.threads))
                 .data;
    weights.data = data;
    op.inputs[1] = AddTensor(graph, std::move(weights));
    if (!writes || op.input(2) == kNoTensor) return;
    const auto given = graph.tensors[op.inputs[2]].values<float>();
    std::vector<float> bias(given.begin(), given.end());
    rotation_.Apply(bias);
    SetConstant(graph, op, 2, std::move(bias));
  }

  // So that `compare` does not take it for the float model's tensor.
  static void Rename(Subgraph& graph, const Uses& uses,
                     const std::vector<TensorId>& ids) {
    for (const TensorId id : ids) {
      graph.operators[uses.producer(id)].former_names.push_back(
          graph.tensors[id].name);
      graph.tensors[id].name += "/rotated";
    }
  }

  bool Rotate(int subgraph, const ResidualStream& stream) {
    Subgraph& graph = GraphOf(subgraph);
    const Uses uses(graph);
    const auto is_tied = [&](int index) { return IsTied(graph, index); };
    if (stream.width != streams_.begin()->second.width ||
        std::ranges::any_of(stream.readers, is_tied) ||
        std::ranges::any_of(stream.writers, is_tied))
      return false;
    Rename(graph, uses, stream.tensors);
    std::multimap<int, std::vector<Operator>, std::greater<>>
        additions;  // By where they go.
    for (const int index : stream.lookups) {
      const TensorId id = graph.operators[index].outputs[0];
      if (!CanRotate(graph.tensors[id])) return false;
      if (is_tied(index)) {
        graph.operators[index].outputs[0] =
            AddTensor(graph, Tensor(graph.tensors[id]));
        graph.tensors[id].name += "/rotated";
        additions.emplace(
            index + 1,
            rotation_.Operators(subgraph, graph.operators[index].outputs[0], id,
                                /*inverts=*/false, candidate_));
      } else {
        ChangeWeights(graph, index, /*writes=*/false);
        Rename(graph, uses, {id});
      }
    }
    for (const int index : stream.writers)
      ChangeWeights(graph, index, /*writes=*/true);
    for (const int index : stream.readers)
      ChangeWeights(graph, index, /*writes=*/false);
    for (const auto& [index, input, layers, tensors] : stream.gains) {
      Operator& op = graph.operators[index];
      if (std::ranges::any_of(layers, is_tied)) {
        const TensorId id = op.inputs[1 - input];
        if (!CanRotate(graph.tensors[id])) return false;
        op.inputs[1 - input] =
            AddTensor(graph, ActivationLike(graph.tensors[id], "/back"));
        additions.emplace(
            index, rotation_.Operators(subgraph, id, op.inputs[1 - input],
                                       /*inverts=*/true, candidate_));
        continue;
      }
      const auto given = graph.tensors[op.inputs[input]].values<float>();
      const std::vector<float> gains(given.begin(), given.end());
      for (const int layer : layers)
        ChangeWeights(graph, layer, /*writes=*/false, gains);
      SetConstant(graph, op, input, std::vector<float>(gains.size(), 1));
      Rename(graph, uses, tensors);
    }
    for (const auto& [place, operators] : additions)
      graph.operators.insert(graph.operators.begin() + place, operators.begin(),
                             operators.end());
    candidate_.ranges[subgraph].resize(graph.tensors.size());
    return true;
  }

  std::map<int, ResidualStream> streams_;  // By subgraph.
  Candidate& candidate_;
  Rotation rotation_;
  std::set<ConstantKey> tied_;
  std::map<Change, Buffer> made_;
};

}  // namespace

absl::Status RotateResiduals(const ImproveContext& context,
                             Candidate& candidate, AccuracyLog& log) {
  const Split* split = MainSplit(context, candidate.model);
  const PlanOptions& options = candidate.options;
  // Blocks keep outliers apart already, and 8 bits have room for them.
  const bool has_wide_scales =
      options.mode == Mode::kStatic ||
      (options.is_narrow() && options.weights.block == 0);
  if (split == nullptr || !split->has_texts() || options.recipe != nullptr ||
      !has_wide_scales)
    return absl::OkStatus();
  std::map<int, ResidualStream> streams;
  for (const EntryPoint& entry : EntryPoints(candidate.model)) {
    const std::optional<ResidualStream> stream =
        FindResidualStream(candidate.model, entry.subgraph);
    if (!stream) return absl::OkStatus();
    if (stream->width > 0) streams[entry.subgraph] = *stream;
  }
  Candidate rotated = candidate;
  if (streams.empty() || !Rotator(std::move(streams), rotated).Run())
    return absl::OkStatus();
  // Like the other, it gets the ranges of one text to be judged with.
  ImproveContext brief = context;
  brief.splits = {{split->subgraph, {LongestText(split->fit)}}};
  QCAST_RETURN_IF_ERROR(CalibrateOnTexts(brief, rotated, log));
  return KeepIfBetter(context, "rotated residuals", /*is_trusted=*/false,
                      std::exchange(candidate, std::move(rotated)), candidate,
                      log);
}

}  // namespace qcast
