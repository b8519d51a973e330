#include "improve/gptq/gpu_moments.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "calibrate/gpu/batches.h"
#include "calibrate/gpu/peaks.h"
#include "kernels/gpu/descriptors.h"
#include "kernels/gpu/lower.h"
#include "kernels/gpu/module.h"

namespace qcast::gpu {
namespace {

// The device's part of LayerMoments::Add, for one layer.
class LayerSums {
 public:
  LayerSums(const Setup& setup, const Operator& op, LayerMoments& moments,
            int64_t samples)
      : backend_(setup.session.backend()),
        op_(op),
        graph_(setup.plan.graph()),
        moments_(moments),
        layer_(moments.layer),
        samples_(samples),
        width_(layer_.groups * layer_.columns()),
        positions_(graph_.tensors[op.outputs[0]].num_elements() /
                   layer_.outputs),
        most_rows_(setup.batch * std::ssize(Positions(0))),
        clamp_(FusedClamp(op.attributes).value_or(Range::All())),
        has_activity_(moments.weighs_rows() || clamp_ != Range::All()),
        sums_(Floats(width_)),
        active_rows_(Floats(layer_.outputs)),
        active_sums_(
            Floats(has_activity_ ? layer_.outputs * layer_.columns() : 0)) {
    for (const LayerMoments::Block& block : moments.blocks) {
      if (block.group > 0) break;
      products_.push_back(Floats(layer_.groups * block.size * block.size));
    }
    for (Memory& rows : rows_) {
      rows = Memory(backend_, Space::kDevice, most_rows_ * sizeof(uint32_t));
    }
  }

  // For the patches and the activity of a batch.
  int64_t scratch_floats() const {
    return most_rows_ * (width_ + (has_activity_ ? layer_.outputs : 0));
  }

  void Add(const Batch& batch, float* scratch) {
    const Activity activity = {PointerTo<float>(batch.address(op_.outputs[0])),
                               rows_[batch.slot].as<uint32_t>(),
                               static_cast<uint32_t>(layer_.outputs),
                               {clamp_.min, clamp_.max},
                               moments_.weighs_rows()
                                   ? std::sqrt(LayerMoments::kClippedRowWeight)
                                   : 0};
    const uint32_t rows = UploadRows(batch);
    const auto width = static_cast<uint32_t>(width_);
    PatchesTask patches = Geometry(batch);
    patches.activity = activity;
    patches.is_weighted = moments_.weighs_rows();
    patches.result = scratch;
    patches.size = rows * width;
    backend_.Launch(patches);
    all_rows_ += rows;

    // totals += left' right, for each group.
    const auto add_products = [&](Matrices left, int64_t height,
                                  const float* right, int64_t columns,
                                  const Memory& totals) {
      left.is_transposed = true;
      backend_.Launch(
          DescribeProducts({.left = left,
                            .right = {right, width_, layer_.columns()},
                            .rows = height,
                            .depth = rows,
                            .columns = columns,
                            .batch = layer_.groups,
                            .results = totals.as<float>(),
                            .adds = true}));
    };
    for (size_t part = 0; part < products_.size(); ++part) {
      const LayerMoments::Block& block = moments_.blocks[part];
      const float* columns = scratch + block.first;
      add_products({columns, width_, layer_.columns()}, block.size, columns,
                   block.size, products_[part]);
    }
    backend_.Launch(
        ColumnSumsTask{scratch, rows, width, false, sums_.as<float>()});
    if (!has_activity_) return;
    float* active = scratch + patches.size;
    backend_.Launch(ActivityTask{activity, active, rows * activity.outputs});
    backend_.Launch(ColumnSumsTask{active, rows, activity.outputs, true,
                                   active_rows_.as<float>()});
    add_products({active, layer_.outputs, layer_.group_outputs()},
                 layer_.group_outputs(), scratch, layer_.columns(),
                 active_sums_);
  }

  void Store() const {
    for (size_t part = 0; part < products_.size(); ++part) {
      const std::vector<float> all = Read(products_[part]);
      for (int64_t group = 0; group < layer_.groups; ++group) {
        std::vector<float>& own =
            moments_.blocks[group * products_.size() + part].products;
        std::copy_n(&all[group * own.size()], own.size(), own.begin());
      }
    }
    // Both the patches and the activity hold the root of a row's weight.
    if (moments_.weighs_rows()) {
      moments_.sums = Read(active_sums_);
      moments_.rows = Read(active_rows_);
      return;
    }
    const auto rows = static_cast<float>(all_rows_);
    moments_.sums = Read(sums_);
    moments_.rows.assign(layer_.groups, rows);
    if (!has_activity_) return;
    std::vector<float> active_rows = Read(active_rows_);
    if (std::ranges::min(active_rows) == rows) return;
    moments_.active_rows = std::move(active_rows);
    moments_.active_sums = Read(active_sums_);
  }

 private:
  Memory Floats(int64_t count) const {
    return Memory::Zeros(backend_, count * sizeof(float));
  }

  // Zeros after a fault.
  std::vector<float> Read(const Memory& memory) const {
    std::vector<float> values(memory.size() / sizeof(float));
    const Memory copy = Fetch(backend_, memory);
    if (StatusOf(backend_).ok()) {
      std::copy_n(copy.as<float>(), values.size(), values.begin());
    }
    return values;
  }

  std::vector<int64_t> Positions(int64_t seed) const {
    return PatchPositions(layer_, positions_, seed, samples_);
  }

  uint32_t UploadRows(const Batch& batch) const {
    std::vector<uint32_t> rows;
    int64_t first = 0;
    for (const Sample& sample : batch.samples) {
      for (const int64_t position : Positions(sample.index)) {
        rows.push_back(static_cast<uint32_t>(first + position));
      }
      first += positions_;
    }
    backend_.Upload(rows_[batch.slot].as<void>(), rows.data(),
                    rows.size() * sizeof(uint32_t));
    return static_cast<uint32_t>(rows.size());
  }

  // A FULLY_CONNECTED reads images of one pixel.
  PatchesTask Geometry(const Batch& batch) const {
    const TensorId input = op_.inputs[layer_.data];
    const auto* values = PointerTo<float>(batch.address(input));
    if (op_.code == OpCode::FULLY_CONNECTED) {
      return {.input = {values, 1, 1, static_cast<int>(width_)}};
    }
    const Shape& image = graph_.tensors[input].shape;
    const Shape& filter = graph_.tensors[op_.inputs[layer_.weights]].shape;
    const Window window =
        *MakeWindow(op_.attributes, image, filter[1], filter[2]);
    return {.input = {values, image[1], image[2], image[3]},
            .rows = SlideOf(window.rows),
            .columns = SlideOf(window.columns)};
  }

  Backend& backend_;
  const Operator& op_;
  const Subgraph& graph_;
  LayerMoments& moments_;
  const LinearLayer& layer_;
  int64_t samples_;
  int64_t width_;
  int64_t positions_;  // Of one sample's output.
  int64_t most_rows_;  // Of one batch.
  Range clamp_;
  bool has_activity_;
  int64_t all_rows_ = 0;
  Memory sums_;
  Memory active_rows_;
  Memory active_sums_;
  std::vector<Memory> products_;  // By a group's block, then by group.
  std::array<Memory, Backend::kSlots> rows_;
};

class MomentsObserver final : public BatchObserver {
 public:
  MomentsObserver(const Setup& setup, GraphMoments& moments, int64_t samples,
                  BatchObserver& also)
      : backend_(setup.session.backend()),
        plan_(setup.plan),
        also_(also),
        moments_(moments),
        samples_(samples) {
    const Subgraph& graph = plan_.graph();
    int64_t floats = 0;
    for (size_t index = 0; index < graph.operators.size(); ++index) {
      const Operator& op = graph.operators[index];
      if (op.outputs.empty() || !moments.contains(op.outputs[0])) continue;
      const TensorId id = op.outputs[0];
      if (graph.tensors[op.inputs[moments.at(id).layer.data]].is_constant()) {
        continue;
      }
      if (!plan_.steps[index].on_gpu) {
        on_host_[id] = &op;
        continue;
      }
      on_device_.try_emplace(id, setup, op, moments.at(id), samples);
      floats = std::max(floats, on_device_.at(id).scratch_floats());
    }
    if (floats > kMaxBatchBytes) {
      status_ = absl::ResourceExhaustedError("a layer's patches are too large");
    } else {
      scratch_ = Memory(backend_, Space::kDevice, floats * sizeof(float));
    }
  }

  const absl::Status& status() const { return status_; }

  void OnDevice(const Batch& batch, TensorId id) override {
    also_.OnDevice(batch, id);
    if (!on_device_.contains(id) || !StatusOf(backend_).ok()) return;
    on_device_.at(id).Add(batch, scratch_.as<float>());
  }

  void OnHost(const Batch& batch, int sample, int subgraph, TensorId id,
              const Operand& output) override {
    also_.OnHost(batch, sample, subgraph, id, output);
    if (subgraph != plan_.subgraph || !on_host_.contains(id)) return;
    const Operator& op = *on_host_.at(id);
    const LinearLayer& layer = moments_.at(id).layer;
    const Array& input = batch.values[sample][op.inputs[layer.data]];
    if (!input.has_value()) return;
    absl::StatusOr<Patches> patches = GatherInputs(
        op, layer, plan_.graph().tensors[op.inputs[layer.weights]].shape,
        {.shape = input.shape, .data = input.as<char>()},
        batch.samples[sample].index, samples_);
    status_.Update(patches.status());
    if (!patches.ok()) return;
    GatherActivity(op, layer, output, *patches);
    moments_.at(id).Add(*std::move(patches));
  }

  void OnQueued(const Batch& batch) override { also_.OnQueued(batch); }
  absl::Status Finish(const Batch& batch) override {
    return also_.Finish(batch);
  }

  absl::Status Store() const {
    for (const auto& [id, sums] : on_device_) sums.Store();
    QCAST_RETURN_IF_ERROR(status_);
    return StatusOf(backend_);
  }

 private:
  Backend& backend_;
  const Plan& plan_;
  BatchObserver& also_;
  GraphMoments& moments_;
  int64_t samples_;
  std::map<TensorId, LayerSums> on_device_;
  std::map<TensorId, const Operator*> on_host_;
  Memory scratch_;
  absl::Status status_;
};

absl::StatusOr<GraphMoments> MeasureInBatches(
    Setup setup, const Program& program, const std::vector<Sample>& samples,
    const PeaksTaker& take_peaks) {
  setup.batch = std::min(setup.batch, static_cast<int>(samples.size()));
  GraphMoments moments = EmptyMoments(program, setup.plan.subgraph);
  std::optional<PeaksObserver> peaks;
  if (take_peaks)
    peaks.emplace(setup, program.model().subgraphs[setup.plan.subgraph]);
  BatchObserver none;
  MomentsObserver observer(setup, moments, std::ssize(samples),
                           peaks ? *peaks : none);
  QCAST_RETURN_IF_ERROR(observer.status());
  SampleList list(samples);
  QCAST_RETURN_IF_ERROR(RunBatches(setup, observer, list, {.threads = 1}));
  QCAST_RETURN_IF_ERROR(observer.Store());
  // Only now, since a run that fails is made again.
  for (size_t i = 0; peaks && i < samples.size(); ++i)
    take_peaks(peaks->of(samples[i]));
  return moments;
}

// An output at the edge of its clamp may count as active on one device only, so
// this is coarser than the check of ranges.
bool IsClose(const std::vector<float>& on_gpu,
             const std::vector<float>& on_cpu) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < std::min(on_gpu.size(), on_cpu.size()); ++i) {
    if (!std::isfinite(on_cpu[i])) continue;
    error += std::pow(double{on_gpu[i]} - on_cpu[i], 2);
    size += std::pow(double{on_cpu[i]}, 2);
  }
  return std::sqrt(error) <= 0.05 * std::sqrt(size) + 1e-3;
}

bool Matches(const LayerMoments& on_gpu, const LayerMoments& on_cpu) {
  const auto products = [](const LayerMoments& moments) {
    std::vector<float> all;
    for (const LayerMoments::Block& block : moments.blocks) {
      all.insert(all.end(), block.products.begin(), block.products.end());
    }
    return all;
  };
  return IsClose(products(on_gpu), products(on_cpu)) &&
         IsClose(on_gpu.sums, on_cpu.sums) &&
         IsClose(on_gpu.rows, on_cpu.rows) &&
         IsClose(on_gpu.active_sums, on_cpu.active_sums) &&
         IsClose(on_gpu.active_rows, on_cpu.active_rows);
}

absl::Status Check(const Setup& setup, const Program& program,
                   const std::vector<Sample>& samples, int threads) {
  // By tensor, the ends of all channels on all samples.
  using Ends = std::map<size_t, std::vector<float>>;
  const auto list_into = [](Ends& ends) -> PeaksTaker {
    return [&ends](const SamplePeaks& peaks) {
      for (size_t id = 0; id < peaks.size(); ++id) {
        std::ranges::copy(peaks[id].lows, std::back_inserter(ends[id]));
        std::ranges::copy(peaks[id].highs, std::back_inserter(ends[id]));
      }
    };
  };
  Ends cpu_ends;
  Ends gpu_ends;
  QCAST_ASSIGN_OR_RETURN(
      const GraphMoments on_cpu,
      MeasureMoments(program, samples, threads, {list_into(cpu_ends)}));
  QCAST_ASSIGN_OR_RETURN(
      const GraphMoments on_gpu,
      MeasureInBatches(setup, program, samples, list_into(gpu_ends)));
  for (const auto& [id, expected] : on_cpu) {
    if (!Matches(on_gpu.at(id), expected)) {
      return absl::InternalError(
          absl::StrCat("it disagrees with the CPU on the Hessian of '",
                       setup.plan.graph().tensors[id].name, "'"));
    }
  }
  for (const auto& [id, expected] : cpu_ends) {
    if (gpu_ends[id].size() != expected.size() ||
        !IsClose(gpu_ends[id], expected)) {
      return absl::InternalError(
          absl::StrCat("it disagrees with the CPU on the channels of '",
                       setup.plan.graph().tensors[id].name, "'"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<GraphMoments>> TryToMeasure(
    Session& session, const Program& program,
    const std::vector<Sample>& samples, int threads,
    const PeaksTaker& take_peaks) {
  Job job = {PlanOptionsFor(samples[0]), std::ssize(samples)};
  for (const Sample& sample : samples) {
    if (PlanOptionsFor(sample).input_shapes != job.plan.input_shapes) {
      session.Decline("the samples for the Hessians differ in shape");
      return std::nullopt;
    }
  }
  std::optional<GraphMoments> moments;
  job.check = [&](const Plan& plan, int batch) {
    // Hessians are slow on the CPU, so each slot gets only one sample.
    const int64_t count = std::min<int64_t>(job.samples, Backend::kSlots);
    return Check({session, plan, batch, /*fill=*/1}, program,
                 {samples.begin(), samples.begin() + count}, threads);
  };
  job.run = [&](const Plan& plan, int batch) -> absl::Status {
    QCAST_ASSIGN_OR_RETURN(
        moments,
        MeasureInBatches({session, plan, batch}, program, samples, take_peaks));
    return absl::OkStatus();
  };
  QCAST_RETURN_IF_ERROR(session.Offer(program, job));
  return moments;
}

}  // namespace
}  // namespace qcast::gpu

namespace qcast {

absl::StatusOr<GraphMoments> MeasureMoments(const Program& program,
                                            const std::vector<Sample>& samples,
                                            int threads, gpu::Session* session,
                                            const MomentOptions& options) {
  const Subgraph& graph = program.model().subgraphs[samples[0].subgraph];
  // The GPU gathers only for convolutions and FULLY_CONNECTED.
  if (session != nullptr && !options.callee && !options.keeps_state &&
      std::ranges::none_of(graph.operators, [&](const Operator& op) {
        return op.code == OpCode::TRANSPOSE_CONV ||
               !FindRecurrentLayers(graph, op).empty();
      })) {
    QCAST_ASSIGN_OR_RETURN(std::optional<GraphMoments> moments,
                           gpu::TryToMeasure(*session, program, samples,
                                             threads, options.take_peaks));
    if (moments) return *std::move(moments);
  }
  return MeasureMoments(program, samples, threads, options);
}

}  // namespace qcast
