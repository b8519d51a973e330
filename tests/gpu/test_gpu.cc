#include "tests/gpu/test_gpu.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <string_view>
#include <vector>

namespace qcast::gpu {
namespace {

class Device final : public Backend {
 public:
  explicit Device(TestGpu& state) : state_(state) { speeds = kFree; }

  std::string name() const override { return "a stand-in for tests"; }

  void* Allocate(Space space, size_t bytes) override {
    if (ok() && space == Space::kDevice &&
        bytes > state_.capacity - state_.allocated_bytes) {
      ++state_.refused_allocations;
      Fail(Fault::kOutOfMemory, "out of memory");
    }
    if (!ok()) return nullptr;
    const size_t page = getpagesize();
    const size_t padded = (bytes + 15) / 16 * 16;
    const size_t usable = (padded + page - 1) / page * page;
    auto* pages = static_cast<char*>(mmap(nullptr, usable + page, PROT_NONE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(pages, usable, PROT_READ | PROT_WRITE);
    std::memset(pages, 0xFF, usable);
    char* start = pages + usable - padded;
    const Region& region = regions_[start] = {space, bytes, pages, usable};
    Protect(region, PROT_NONE);
    if (space == Space::kDevice) state_.allocated_bytes += bytes;
    return start;
  }

  void Free(Space space, void* memory) override {
    RunUntil(queued_);
    const Region region = regions_.extract(static_cast<char*>(memory)).mapped();
    if (space != region.space) std::abort();
    if (space == Space::kDevice) state_.allocated_bytes -= region.bytes;
    munmap(region.pages, region.usable + getpagesize());
  }

  void Upload(void* target, const void* source, size_t bytes) override {
    if (!ok()) return;
    const Region* region = Require(Space::kDevice, target, bytes);
    if (region == nullptr) return;
    Protect(*region, PROT_READ | PROT_WRITE);
    std::memcpy(target, source, bytes);
    Protect(*region, PROT_NONE);
    if (Find(Space::kPinned, source, bytes) == nullptr) {
      state_.pageable_bytes += bytes;
      return;
    }
    state_.overlapping_uploads += std::ranges::max(marks_) > done_ ? 1 : 0;
    Queue([=, this] {
      if (std::memcmp(target, source, bytes) == 0) return;
      Fail(Fault::kFailed, "an upload's source or target changed under it");
    });
  }

  void Download(void* pinned, const void* source, size_t bytes) override {
    if (!ok()) return;
    Require(Space::kPinned, pinned, bytes);
    Require(Space::kDevice, source, bytes);
    state_.downloaded_bytes += bytes;
    Queue([=] { std::memcpy(pinned, source, bytes); });
  }

  void Clear(void* target, size_t bytes) override {
    if (!ok()) return;
    Require(Space::kDevice, target, bytes);
    Queue([=] { std::memset(target, 0, bytes); });
  }

  void Launch(const Task& task) override {
    if (!ok()) return;
    if (++state_.launches > state_.launches_until_failure) {
      Fail(Fault::kFailed, "it fell off the bus");
    }
    Queue(
        [=, this] { std::visit([this](const auto& one) { Run(one); }, task); });
  }

  void Mark(int slot) override { marks_[slot] = queued_; }
  void Wait(int slot) override { RunUntil(marks_[slot]); }

 private:
  struct Region {
    Space space;
    size_t bytes;
    char* pages;
    size_t usable;
  };

  static void Protect(const Region& region, int access) {
    if (region.space == Space::kPinned) return;
    mprotect(region.pages, region.usable, access);
  }

  const Region* Find(Space space, const void* memory, size_t bytes) const {
    const auto* start = static_cast<const char*>(memory);
    auto place = regions_.upper_bound(start);
    if (place == regions_.begin()) return nullptr;
    const auto& [first, region] = *--place;
    const bool holds =
        region.space == space && start + bytes <= first + region.bytes;
    return holds ? &region : nullptr;
  }

  const Region* Require(Space space, const void* memory, size_t bytes) {
    const Region* region = Find(space, memory, bytes);
    if (region == nullptr) Fail(Fault::kFailed, "an address is not valid");
    return region;
  }

  void RequireFloats(const float* data, int64_t count) {
    Require(Space::kDevice, data, count * sizeof(float));
  }

  void Queue(std::function<void()> work) {
    if (!ok()) return;
    queue_.push_back(std::move(work));
    ++queued_;
  }

  void RunUntil(int64_t end) {
    if (done_ >= end) return;
    for (const auto& entry : regions_) {
      Protect(entry.second, PROT_READ | PROT_WRITE);
    }
    for (; done_ < end; ++done_) {
      if (fault() != Fault::kFailed) queue_.front()();
      queue_.pop_front();
    }
    for (const auto& entry : regions_) Protect(entry.second, PROT_NONE);
  }

  void Run(const OwnTask& task) {
    std::visit([](const auto& own) { RunIndices(own); }, task);
  }

  template <typename Own>
  static void RunIndices(const Own& task) {
    for (uint32_t i = task.count(); i-- > 0;) task(i);
  }

  static void RunIndices(const HistogramTask& task) {
    constexpr uint32_t kGroups = 2;
    for (uint32_t group = 0; group < kGroups; ++group) {
      std::vector<uint32_t> counts(HistogramTask::kBins);
      for (uint32_t i = group; i < task.count(); i += kGroups) {
        task.Count(i, counts.data());
      }
      for (uint32_t bin = 0; bin < counts.size(); ++bin) {
        task.Flush(bin, counts.data());
      }
    }
  }

  // For a factor whose op() is `rows` by `columns`.
  void CheckFactor(const GemmCall::Factor& factor, int64_t rows,
                   int64_t columns, int batch) {
    if (factor.is_transposed) std::swap(rows, columns);
    if (rows < 1 || columns < 1 || factor.leading < rows || factor.stride < 0) {
      Fail(Fault::kFailed, "CUBLAS_STATUS_INVALID_VALUE");
    }
    RequireFloats(factor.data, (batch - 1) * factor.stride +
                                   (columns - 1) * factor.leading + rows);
  }

  void Run(const GemmCall& call) {
    CheckFactor(call.a, call.m, call.k, call.batch);
    CheckFactor(call.b, call.k, call.n, call.batch);
    CheckFactor({call.c, false, call.leading_c, call.stride_c}, call.m, call.n,
                call.batch);
    if (call.batch > 1 && call.stride_c < int64_t{call.leading_c} * call.n) {
      Fail(Fault::kFailed, "the results of a batch overlap");
    }
    if (fault() == Fault::kFailed) return;
    const auto at = [](const GemmCall::Factor& factor, int64_t item,
                       int64_t row, int64_t column) {
      if (factor.is_transposed) std::swap(row, column);
      return factor.data[item * factor.stride + column * factor.leading + row];
    };
    for (int64_t item = 0; item < call.batch; ++item) {
      for (int64_t j = 0; j < call.n; ++j) {
        for (int64_t i = 0; i < call.m; ++i) {
          float sum = 0;
          for (int64_t p = 0; p < call.k; ++p) {
            sum += at(call.a, item, i, p) * at(call.b, item, p, j);
          }
          float& c = call.c[item * call.stride_c + j * call.leading_c + i];
          c = call.beta == 0 ? sum : sum * state_.sum_factor + call.beta * c;
        }
      }
    }
  }

  void CheckConvolution(const ConvolutionCall& call) {
    const ConvolutionCall::Descriptors& d = call.descriptors;
    bool fits = d.x[0] == d.y[0] && d.x[1] == d.w[1] * d.groups &&
                d.y[1] == d.w[0] && d.w[0] % d.groups == 0;
    for (int axis = 0; axis < 2; ++axis) {
      const int extent = (d.w[axis + 2] - 1) * d.dilation[axis] + 1;
      const int room = d.x[axis + 2] + 2 * d.padding[axis] - extent;
      fits = fits && d.padding[axis] >= 0 && room >= 0 &&
             d.y[axis + 2] == 1 + room / d.stride[axis];
    }
    if (!fits) Fail(Fault::kFailed, "CUDNN_STATUS_BAD_PARAM");
    for (const auto& [data, sizes] :
         {std::pair(call.x, d.x), {call.w, d.w}, {call.y, d.y}}) {
      RequireFloats(data, int64_t{sizes[0]} * sizes[1] * sizes[2] * sizes[3]);
    }
  }

  void Run(const ConvolutionCall& call) {
    ++state_.convolutions;
    CheckConvolution(call);
    if (fault() == Fault::kFailed) return;
    const ConvolutionCall::Descriptors& d = call.descriptors;
    const auto at = [](const std::array<int, 4>& sizes, int64_t n, int c, int h,
                       int w) {
      return ((n * sizes[2] + h) * sizes[3] + w) * sizes[1] + c;
    };
    for (int64_t i = 0; i < at(d.y, d.y[0], 0, 0, 0); ++i) {
      const Pixel to(i, d.y[2], d.y[3], d.y[1]);
      const int first = to.channel / (d.w[0] / d.groups) * d.w[1];
      float sum = 0;
      for (int r = 0; r < d.w[2]; ++r) {
        for (int s = 0; s < d.w[3]; ++s) {
          const int h = to.y * d.stride[0] + r * d.dilation[0] - d.padding[0];
          const int w = to.x * d.stride[1] + s * d.dilation[1] - d.padding[1];
          if (h < 0 || h >= d.x[2] || w < 0 || w >= d.x[3]) continue;
          for (int c = 0; c < d.w[1]; ++c) {
            sum += call.x[at(d.x, to.item, first + c, h, w)] *
                   call.w[at(d.w, to.channel, c, r, s)];
          }
        }
      }
      call.y[i] = state_.convolutions > state_.right_convolutions
                      ? sum * state_.convolution_factor
                      : sum;
    }
  }

  TestGpu& state_;
  std::map<const char*, Region> regions_;
  std::deque<std::function<void()>> queue_;
  int64_t queued_ = 0;
  int64_t done_ = 0;
  std::array<int64_t, kSlots> marks_ = {};
};

}  // namespace

std::unique_ptr<Backend> OpenTestGpu(TestGpu& state) {
  return std::make_unique<Device>(state);
}

}  // namespace qcast::gpu

// QCAST_TEST_GPU_FAULT=wrong spoils its convolutions.
qcast::gpu::Backend* qcast_open_backend() {
  static qcast::gpu::TestGpu state;
  const char* fault = std::getenv("QCAST_TEST_GPU_FAULT");
  if (fault != nullptr && std::string_view(fault) == "wrong") {
    state.convolution_factor = 1.01F;
  }
  return qcast::gpu::OpenTestGpu(state).release();
}
