#include "calibrate/gpu/batches.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <deque>
#include <new>

#include "data/sample_runner.h"
#include "ir/edit.h"
#include "kernels/gpu/layout.h"
#include "kernels/gpu/lower.h"
#include "kernels/gpu/module.h"

namespace qcast::gpu {
namespace {

absl::Status AtSample(const absl::Status& status, const Sample& sample) {
  return sample.name.empty() ? status : At(status, sample.name);
}

// Queues a batch as soon as it is full, and only then waits for the one before.
// So the device always has work, and inputs go up while it computes.
class BatchRunner {
 public:
  BatchRunner(const Setup& setup, BatchObserver& observer)
      : session_(setup.session),
        backend_(session_.backend()),
        plan_(setup.plan),
        graph_(plan_.graph()),
        capacity_(setup.batch),
        fill_(std::min(setup.fill, capacity_)),
        observer_(observer),
        layout_(plan_),
        program_(plan_.model, Device::kCpu),
        arena_(backend_, Space::kDevice, layout_.arena_bytes * capacity_),
        bad_samples_(Memory::Zeros(backend_, capacity_ * sizeof(uint32_t))) {
    for (int i = 0; i < Backend::kSlots; ++i) {
      slots_[i] = {{.slot = i,
                    .address = [this, i](TensorId id) { return Find(id, i); }},
                   {backend_, Space::kDevice, Bytes(layout_.upload_bytes)},
                   {backend_, Space::kPinned, Bytes(layout_.staging_bytes)},
                   {backend_, Space::kPinned, bad_samples_.size()}};
    }
    FindReleases();
  }

  absl::Status Add(Sample sample) {
    std::vector<Sample>& samples = slots_[turn_].batch.samples;
    samples.push_back(std::move(sample));
    return std::ssize(samples) == fill_ ? Advance() : absl::OkStatus();
  }

  absl::Status Flush() {
    QCAST_RETURN_IF_ERROR(Advance());
    return Advance();
  }

 private:
  struct Slot {
    Batch batch;
    Memory uploads;
    Memory staging;
    Memory bad_samples;
  };

  size_t Bytes(int64_t each) const { return each * capacity_; }

  Address Find(TensorId id, int slot) const {
    const Tensor& tensor = graph_.tensors[id];
    if (tensor.is_constant()) return session_.Constant(tensor.data);
    const auto [is_uploaded, offset] = layout_.places[id];
    return (is_uploaded ? slots_[slot].uploads : arena_).address() +
           Bytes(offset);
  }

  // A value is dropped after the CPU's last use, unless it has yet to go up.
  void FindReleases() {
    const Uses uses(graph_);
    releases_.resize(graph_.operators.size());
    for (TensorId id = 0; id < std::ssize(graph_.tensors); ++id) {
      int last = uses.producer(id);
      for (const int consumer : uses.consumers(id)) {
        if (!plan_.steps[consumer].on_gpu) last = consumer;
      }
      if (last != Uses::kNone && !uses.is_output(id) &&
          !layout_.places[id].is_uploaded) {
        releases_[last].push_back(id);
      }
    }
  }

  absl::Status Advance() {
    QCAST_RETURN_IF_ERROR(StatusOf(backend_));
    Slot& slot = slots_[turn_];
    const absl::Status queued =
        slot.batch.samples.empty() ? absl::OkStatus() : Queue(slot);
    // The earliest sample's error is the one to give.
    turn_ = (turn_ + 1) % Backend::kSlots;
    QCAST_RETURN_IF_ERROR(Finish(slots_[turn_]));
    return queued;
  }

  absl::Status Queue(Slot& slot) {
    Batch& batch = slot.batch;
    batch.values.assign(batch.samples.size(),
                        std::vector<Array>(graph_.tensors.size()));
    for (int lane = 0; lane < std::ssize(batch.samples); ++lane) {
      for (size_t i = 0; i < graph_.inputs.size(); ++i) {
        const TensorId id = graph_.inputs[i];
        const Tensor& input = batch.samples[lane].inputs[i];
        batch.values[lane][id] = Array::Of(input);
        if (layout_.places[id].is_uploaded) continue;
        observer_.OnHost(batch, lane, plan_.subgraph, id, Operand::Of(input));
      }
    }
    for (Executor& executor : executors_) executor.ResetState();
    for (const Plan::Run& run : plan_.runs) {
      QCAST_RETURN_IF_ERROR(run.on_gpu ? RunOnGpu(run, slot)
                                       : RunOnCpu(run, slot));
    }
    observer_.OnQueued(batch);
    Mark(slot);
    return absl::OkStatus();
  }

  void Mark(Slot& slot) {
    backend_.Download(slot.bad_samples.as<void>(), bad_samples_.as<void>(),
                      bad_samples_.size());
    backend_.Mark(slot.batch.slot);
  }

  absl::Status Wait(const Slot& slot) {
    backend_.Wait(slot.batch.slot);
    QCAST_RETURN_IF_ERROR(StatusOf(backend_));
    for (size_t lane = 0; lane < slot.batch.samples.size(); ++lane) {
      if (slot.bad_samples.as<uint32_t>()[lane] == 0) continue;
      const Sample& sample = slot.batch.samples[lane];
      return ExplainFault(
          sample,
          Executor(program_).Run(plan_.subgraph, sample.inputs).status());
    }
    return absl::OkStatus();
  }

  absl::Status Finish(Slot& slot) {
    if (slot.batch.samples.empty()) return absl::OkStatus();
    QCAST_RETURN_IF_ERROR(Wait(slot));
    QCAST_RETURN_IF_ERROR(observer_.Finish(slot.batch));
    slot.batch.samples.clear();
    slot.batch.values.clear();
    return absl::OkStatus();
  }

  char* Staging(const Slot& slot, TensorId id) const {
    return slot.staging.as<char>() + Bytes(layout_.staging[id]);
  }

  absl::Status RunOnGpu(const Plan::Run& run, Slot& slot) {
    const Batch& batch = slot.batch;
    for (const auto& [id, seconds] : run.arrivals) {
      char* end = Staging(slot, id);
      for (const std::vector<Array>& values : batch.values) {
        end = std::ranges::copy(values[id].data.view(), end).out;
      }
      backend_.Upload(PointerTo<void>(batch.address(id)), Staging(slot, id),
                      end - Staging(slot, id));
      if (std::ranges::count(graph_.inputs, id) > 0) {
        observer_.OnDevice(batch, id);
      }
    }
    const Site site = {
        static_cast<int>(batch.samples.size()), batch.address,
        [&](std::string bytes) { return session_.Table(std::move(bytes)); },
        arena_.address(), bad_samples_.address()};
    for (const int index : run.operators) {
      const Operator& op = graph_.operators[index];
      QCAST_ASSIGN_OR_RETURN(const Lowered lowered, Lower(graph_, op, site));
      for (const Task& task : lowered.tasks) backend_.Launch(task);
      for (const TensorId id : op.outputs) observer_.OnDevice(batch, id);
    }
    return absl::OkStatus();
  }

  absl::Status Receive(const Plan::Run& run, Slot& slot) {
    if (run.arrivals.empty()) return absl::OkStatus();
    Batch& batch = slot.batch;
    for (const auto& [id, seconds] : run.arrivals) {
      backend_.Download(Staging(slot, id), PointerTo<void>(batch.address(id)),
                        graph_.tensors[id].num_bytes() * batch.samples.size());
    }
    Mark(slot);
    QCAST_RETURN_IF_ERROR(Wait(slot));
    for (const auto& [id, seconds] : run.arrivals) {
      const Tensor& tensor = graph_.tensors[id];
      const char* next = Staging(slot, id);
      for (std::vector<Array>& values : batch.values) {
        values[id] = Array::Allocate(tensor.shape, tensor.num_bytes());
        std::copy_n(next, tensor.num_bytes(), values[id].as<char>());
        next += tensor.num_bytes();
      }
    }
    return absl::OkStatus();
  }

  absl::Status RunOnCpu(const Plan::Run& run, Slot& slot) {
    QCAST_RETURN_IF_ERROR(Receive(run, slot));
    if (run.operators.empty()) return absl::OkStatus();
    Batch& batch = slot.batch;
    for (int lane = 0; lane < std::ssize(batch.samples); ++lane) {
      if (lane == std::ssize(executors_)) executors_.emplace_back(program_);
      const Observer observer = [&](int subgraph, TensorId id,
                                    const Operand& operand) {
        observer_.OnHost(batch, lane, subgraph, id, operand);
      };
      for (const int index : run.operators) {
        QCAST_RETURN_IF_ERROR(
            AtSample(executors_[lane].RunOperator(plan_.subgraph, index,
                                                  batch.values[lane], observer),
                     batch.samples[lane]));
        for (const TensorId id : releases_[index]) batch.values[lane][id] = {};
      }
    }
    return absl::OkStatus();
  }

  Session& session_;
  Backend& backend_;
  const Plan& plan_;
  const Subgraph& graph_;
  int capacity_;
  int fill_;
  BatchObserver& observer_;
  Layout layout_;
  Program program_;
  // One for each sample of a batch, whose variables last from run to run.
  std::deque<Executor> executors_;
  std::vector<std::vector<TensorId>> releases_;  // By operator.
  Memory arena_;
  Memory bad_samples_;
  std::array<Slot, Backend::kSlots> slots_;
  int turn_ = 0;
};

}  // namespace

PlanOptions PlanOptionsFor(const Sample& sample) {
  PlanOptions options = {.subgraph = sample.subgraph};
  for (const Tensor& input : sample.inputs) {
    options.input_shapes.push_back(input.shape);
  }
  return options;
}

bool Fits(const Plan& plan, const Sample& sample) {
  const Subgraph& graph = plan.graph();
  return sample.subgraph == plan.subgraph &&
         std::ranges::equal(sample.inputs, graph.inputs,
                            [&](const Tensor& input, TensorId id) {
                              return input.shape == graph.tensors[id].shape;
                            });
}

absl::Status RunBatches(const Setup& setup, BatchObserver& observer,
                        SampleStream& samples, const ParallelOptions& parallel,
                        const std::function<Worker()>& make_worker) {
  BatchRunner runner(setup, observer);
  // A commit cannot fail, so it leaves word for the workers to stop.
  absl::Status failure;
  std::atomic<bool> has_failed = false;
  const auto add = [&](const Sample& sample) {
    try {
      if (failure.ok()) failure = runner.Add(sample);
    } catch (const std::bad_alloc&) {
      failure = absl::ResourceExhaustedError("the host is out of memory");
    }
    has_failed = !failure.ok();
  };
  const absl::Status read = ForEachSample(samples, parallel, [&]() -> Worker {
    return [&, other = make_worker ? make_worker() : Worker()](
               Sample sample) -> absl::StatusOr<Commit> {
      if (has_failed) return absl::CancelledError();
      if (!Fits(setup.plan, sample)) return other(std::move(sample));
      QCAST_RETURN_IF_ERROR(AdaptInputs(setup.plan.model, sample));
      return [&add, sample = std::move(sample)] { add(sample); };
    };
  });
  QCAST_RETURN_IF_ERROR(failure);
  QCAST_RETURN_IF_ERROR(runner.Flush());
  return read;
}

absl::Status ExplainFault(const Sample& sample, const absl::Status& on_cpu) {
  return AtSample(on_cpu.ok() ? absl::InternalError(
                                    "it met a fault where the CPU meets none")
                              : on_cpu,
                  sample);
}

}  // namespace qcast::gpu
