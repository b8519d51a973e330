#include "improve/gptq/moments.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "calibrate/calibrator.h"
#include "data/sample_runner.h"
#include "kernels/cpu/gemm.h"

namespace qcast {
namespace {

// So many rows of a block's products are summed at once, from the diagonal on.
constexpr int64_t kStrip = 144;
// Patches are held for this share of the samples at a time.
constexpr int64_t kBatches = 12;
constexpr int64_t kLeastBatch = 2;

// By output, then by column: the sum over rows of `weights` times the inputs.
void AddWeightedSums(const LinearLayer& layer, const Patches& patches,
                     const std::vector<float>& weights,
                     std::vector<float>& sums) {
  const int64_t outputs = layer.group_outputs();
  const int64_t columns = layer.columns();
  sums.resize(layer.outputs * columns);
  for (int64_t group = 0; group < layer.groups; ++group) {
    cpu::AddProduct(
        cpu::MatrixView{&weights[group * outputs], layer.outputs}.Transposed(),
        {&patches.inputs[group * columns], layer.groups * columns},
        {outputs, std::ssize(patches.positions), columns},
        &sums[group * outputs * columns]);
  }
}

void AddColumns(const std::vector<float>& matrix, int64_t width,
                std::vector<float>& sums) {
  sums.resize(width);
  for (size_t i = 0; i < matrix.size(); i += width) {
    const float* row = &matrix[i];
    float* sum = sums.data();
#pragma omp simd
    for (int64_t c = 0; c < width; ++c) sum[c] += row[c];
  }
}

using PatchLists = std::map<TensorId, std::vector<Patches>>;

// Gathers the patches of every layer as a sample runs. In a loop, each turn
// gives some.
class Gatherer {
 public:
  Gatherer(const Program& program, int subgraph, const GraphMoments& moments,
           bool keeps_state)
      : graph_(program.model().subgraphs[subgraph]),
        subgraph_(subgraph),
        moments_(moments),
        runner_(program, {.keep = keeps_state}, /*finds_extremes=*/true) {
    for (const Operator& op : graph_.operators) {
      for (const auto* keys : {&op.inputs, &op.outputs}) {
        for (const TensorId key : *keys) {
          if (!moments.contains(key) ||
              (keys == &op.inputs && !graph_.tensors[key].is_constant()))
            continue;
          const int data = moments.at(key).layer.data;
          readers_.emplace(
              data == LinearLayer::kOwnResult ? op.outputs[0] : op.inputs[data],
              std::pair(&op, key));
          if (key == op.outputs[0]) makers_[key] = &op;
        }
      }
    }
  }

  // `peaks` is empty if they are not wanted.
  absl::Status Run(Sample sample, int64_t samples, SamplePeaks& peaks,
                   PatchLists& patches) {
    absl::Status status;
    const Observer observer = [&](int subgraph, TensorId id,
                                  const Operand& operand) {
      if (subgraph != subgraph_) return;
      if (!peaks.empty() && HasChannels(graph_.tensors[id], operand))
        peaks[id].Add(
            operand.extremes.empty() ? operand.floats() : operand.extremes,
            operand.shape.back());
      if (makers_.contains(id) && !patches[id].empty())
        GatherActivity(*makers_.at(id), moments_.at(id).layer, operand,
                       patches[id].back());
      for (auto [reader, end] = readers_.equal_range(id); reader != end;
           ++reader) {
        const auto& [op, key] = reader->second;
        status.Update(
            Gather(*op, key, operand, sample.index, samples, patches[key]));
      }
    };
    QCAST_RETURN_IF_ERROR(runner_.Run(sample, observer).status());
    return status;
  }

 private:
  absl::Status Gather(const Operator& op, TensorId key, const Operand& input,
                      int64_t seed, int64_t samples,
                      std::vector<Patches>& list) const {
    const LinearLayer& layer = moments_.at(key).layer;
    const int64_t turn = std::ssize(list);
    // Later turns give fewer rows, so that a long loop gives not many more.
    QCAST_ASSIGN_OR_RETURN(
        list.emplace_back(),
        GatherInputs(op, layer, graph_.tensors[op.inputs[layer.weights]].shape,
                     input, seed + turn, samples * (turn + 1),
                     graph_.tensors[op.outputs[0]].shape));
    if (!makers_.contains(key))
      list.back().is_active.assign(list.back().positions.size() * layer.outputs,
                                   1);
    return absl::OkStatus();
  }

  const Subgraph& graph_;
  int subgraph_;
  const GraphMoments& moments_;
  SampleRunner runner_;
  // By tensor: the operators that read it, with their moments' keys.
  std::multimap<TensorId, std::pair<const Operator*, TensorId>> readers_;
  std::map<TensorId, const Operator*> makers_;
};

}  // namespace

LayerMoments::LayerMoments(const LinearLayer& layer, int64_t largest_block)
    : layer(layer), sums(layer.groups * layer.columns()), rows(layer.groups) {
  // A channel's taps have the most in common, so they stay together if they
  // fit.
  const int64_t unit = layer.taps <= largest_block ? layer.taps : 1;
  const int64_t parts = (layer.columns() + largest_block - 1) / largest_block;
  const auto edge = [&](int64_t part) {
    return layer.columns() / unit * part / parts * unit;
  };
  for (int64_t group = 0; group < layer.groups; ++group) {
    for (int64_t part = 0; part < parts; ++part) {
      const int64_t size = edge(part + 1) - edge(part);
      blocks.push_back({group, group * layer.columns() + edge(part), size,
                        std::vector<float>(size * size)});
    }
  }
}

void LayerMoments::Add(Patches patches) {
  const int64_t count = std::ssize(patches.positions);
  const int64_t columns = layer.columns();
  if (count == 0 || std::ssize(patches.is_active) != count * layer.outputs) {
    return;
  }
  if (!weighs_rows() &&
      (!active_sums.empty() ||
       std::ranges::find(patches.is_active, 0.0F) != patches.is_active.end())) {
    for (int64_t o = std::ssize(active_rows); o < layer.outputs; ++o) {
      const int64_t group = o / layer.group_outputs();
      active_rows.push_back(rows[group]);
      std::copy_n(&sums[group * columns], columns,
                  std::back_inserter(active_sums));
    }
    AddWeightedSums(layer, patches, patches.is_active, active_sums);
    AddColumns(patches.is_active, layer.outputs, active_rows);
  }
  for (int64_t i = 0; i < count * layer.groups; ++i) {
    const int64_t group = i % layer.groups;
    const float weight =
        weighs_rows() && patches.is_active[i] == 0 ? kClippedRowWeight : 1;
    const float root = std::sqrt(weight);
    float* patch = &patches.inputs[i * columns];
    float* sum = &sums[group * columns];
    rows[group] += weight;
#pragma omp simd
    for (int64_t k = 0; k < columns; ++k) {
      sum[k] += weight * patch[k];
      patch[k] *= root;
    }
  }
  for (Block& block : blocks) {
    for (int64_t k = 0; k < block.size; k += kStrip) {
      const cpu::MatrixView part = {&patches.inputs[block.first + k],
                                    layer.groups * columns};
      cpu::AddProduct(part.Transposed(), part,
                      {std::min(kStrip, block.size - k), count, block.size - k},
                      &block.products[k * block.size + k], block.size);
    }
  }
}

void LayerMoments::Merge(const LayerMoments& other) {
  const auto add = [](const std::vector<float>& terms,
                      std::vector<float>& totals) {
    std::ranges::transform(terms, totals, totals.begin(), std::plus());
  };
  if (other.sums.size() != sums.size() || other.blocks.size() != blocks.size())
    return;
  for (size_t i = 0; i < blocks.size(); ++i)
    add(other.blocks[i].products, blocks[i].products);
  add(other.sums, sums);
  add(other.rows, rows);
  active_sums.clear();
  active_rows.clear();
}

void LayerMoments::Finish() {
  for (auto& [group, first, size, products, drift, residual_drift] : blocks) {
    for (int64_t k = 0; k < size; ++k) {
      for (int64_t j = 0; j < k; ++j)
        products[k * size + j] = products[j * size + k];
    }
  }
}

GraphMoments EmptyMoments(const Program& program, int subgraph) {
  const auto layers = FindLayers(program.model(), subgraph);
  GraphMoments moments;
  for (const int index : program.schedule(subgraph).operators) {
    const Subgraph& graph = program.model().subgraphs[subgraph];
    const Operator& op = graph.operators[index];
    for (const LinearLayer& layer : FindRecurrentLayers(graph, op))
      moments.emplace(op.inputs[layer.weights], layer);
    // The patches of a TRANSPOSE_CONV follow the shape of its result.
    if (layers[index] &&
        (op.code != OpCode::TRANSPOSE_CONV ||
         (IsStatic(graph.tensors[op.outputs[0]]) &&
          graph.tensors[op.inputs[0]].is_constant() &&
          graph.tensors[op.outputs[0]].shape ==
              Shape(graph.tensors[op.inputs[0]].values<int>().begin(),
                    graph.tensors[op.inputs[0]].values<int>().end())))) {
      moments.emplace(op.outputs[0], *layers[index]);
    }
  }
  return moments;
}

absl::StatusOr<GraphMoments> MeasureMoments(const Program& program,
                                            const std::vector<Sample>& samples,
                                            int threads,
                                            const MomentOptions& options) {
  const PeaksTaker& take_peaks = options.take_peaks;
  const int subgraph = options.callee.value_or(samples[0].subgraph);
  GraphMoments moments = EmptyMoments(program, subgraph);
  std::vector<TensorId> ids;
  for (const auto& [id, sums] : moments) ids.push_back(id);
  const int64_t count = std::ssize(samples);
  const int64_t batch = std::max(count / kBatches, kLeastBatch);
  std::vector<std::unique_ptr<Gatherer>> gatherers;
  for (int64_t start = 0; start < count && (take_peaks || !ids.empty());
       start += batch) {
    std::vector<PatchLists> patches(std::min(batch, count - start));
    std::vector<SamplePeaks> peaks(
        patches.size(),
        SamplePeaks(take_peaks
                        ? program.model().subgraphs[subgraph].tensors.size()
                        : 0));
    size_t workers = 0;
    QCAST_RETURN_IF_ERROR(ForEachIndex(
        std::ssize(patches), options.keeps_state ? 1 : threads,
        [&]() -> IndexWorker {
          if (workers == gatherers.size()) {
            gatherers.push_back(std::make_unique<Gatherer>(
                program, subgraph, moments, options.keeps_state));
          }
          return [&, gatherer = gatherers[workers++].get()](int64_t i) {
            return gatherer->Run(samples[start + i], count, peaks[i],
                                 patches[i]);
          };
        }));
    if (take_peaks) std::ranges::for_each(peaks, take_peaks);
    // Each layer adds its rows in one order, whatever the threads.
    QCAST_RETURN_IF_ERROR(ForEachIndex(std::ssize(ids), threads, [&] {
      return [&](int64_t i) {
        std::vector<Patches> parts;
        for (auto& own : patches) {
          if (own.contains(ids[i]))
            std::ranges::move(own.at(ids[i]), std::back_inserter(parts));
        }
        moments.at(ids[i]).Add(Patches::Join(parts));
        return absl::OkStatus();
      };
    }));
  }
  for (auto& [id, sums] : moments) sums.Finish();
  return moments;
}

}  // namespace qcast
