// The back end on CUDA, cuBLAS and cuDNN. It only makes the calls: their
// arguments come from kernels/gpu/, where tests need no GPU.

#include "kernels/gpu/backend.h"

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <array>
#include <map>
#include <string>

#include "kernels/cuda/convolution.h"
#include "kernels/cuda/handle.h"
#include "kernels/cuda/launch.h"

// Makes the call unless there is a fault already, and notes if it fails.
#define QCAST_CALL(function, ...) \
  (ok() ? Check(function(__VA_ARGS__), #function) : void())

namespace qcast::cuda {
namespace {

using gpu::ConvolutionCall;
using gpu::GemmCall;
using gpu::Space;

using Stream = Handle<cudaStream_t, cudaStreamDestroy>;
using Event = Handle<cudaEvent_t, cudaEventDestroy>;

class CudaBackend final : public gpu::Backend {
 public:
  CudaBackend() {
    int devices = 0;
    const cudaError_t found = cudaGetDeviceCount(&devices);
    if (found == cudaErrorInsufficientDriver) {
      Fail(Fault::kFailed,
           "the NVIDIA driver is missing, or too old for CUDA " +
               std::to_string(CUDART_VERSION / 1000));
    }
    if (found == cudaErrorNoDevice || (found == cudaSuccess && devices == 0)) {
      Fail(Fault::kNoDevice, "the NVIDIA driver finds no device");
    }
    Check(found, "cudaGetDeviceCount");
    QCAST_CALL(cudaGetDeviceProperties, &properties_, 0);
    if (ok()) CheckCapability();
    for (Stream* stream : {&work_, &uploads_}) {
      QCAST_CALL(cudaStreamCreateWithFlags, &stream->value,
                 cudaStreamNonBlocking);
    }
    QCAST_CALL(cudaEventCreateWithFlags, &uploaded_.value,
               cudaEventDisableTiming);
    for (Event& mark : marks_) {
      QCAST_CALL(cudaEventCreateWithFlags, &mark.value, cudaEventDisableTiming);
    }
    QCAST_CALL(cublasCreate, &cublas_.value);
    QCAST_CALL(cublasSetStream, cublas_, work_);
    // Unlike cuDNN's default, this one does not round to TF32.
    QCAST_CALL(cublasSetMathMode, cublas_, CUBLAS_DEFAULT_MATH);
    QCAST_CALL(cudnnCreate, &cudnn_.value);
    QCAST_CALL(cudnnSetStream, cudnn_, work_);
  }
  CudaBackend(const CudaBackend&) = delete;
  CudaBackend& operator=(const CudaBackend&) = delete;
  ~CudaBackend() override { Free(Space::kDevice, workspace_); }

  std::string name() const override { return properties_.name; }

  void* Allocate(Space space, size_t bytes) override {
    void* memory = nullptr;
    if (space == Space::kDevice) {
      QCAST_CALL(cudaMalloc, &memory, bytes);
    } else {
      QCAST_CALL(cudaMallocHost, &memory, bytes);
    }
    return ok() ? memory : nullptr;
  }

  void Free(Space space, void* memory) override {
    if (memory == nullptr) return;
    Check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
    Check(space == Space::kDevice ? cudaFree(memory) : cudaFreeHost(memory),
          "cudaFree");
  }

  // A wait is for the event's last record at the time of the call, so one event
  // serves every upload.
  void Upload(void* target, const void* source, size_t bytes) override {
    QCAST_CALL(cudaMemcpyAsync, target, source, bytes, cudaMemcpyHostToDevice,
               uploads_);
    // CUDA does not promise to have read a pageable source when it returns.
    cudaPointerAttributes attributes = {};
    QCAST_CALL(cudaPointerGetAttributes, &attributes, source);
    if (attributes.type != cudaMemoryTypeHost) {
      QCAST_CALL(cudaStreamSynchronize, uploads_);
    }
    QCAST_CALL(cudaEventRecord, uploaded_, uploads_);
    QCAST_CALL(cudaStreamWaitEvent, work_, uploaded_, 0);
  }

  void Download(void* pinned, const void* source, size_t bytes) override {
    QCAST_CALL(cudaMemcpyAsync, pinned, source, bytes, cudaMemcpyDeviceToHost,
               work_);
  }

  void Clear(void* target, size_t bytes) override {
    QCAST_CALL(cudaMemsetAsync, target, 0, bytes, work_);
  }

  void Launch(const gpu::Task& task) override {
    std::visit([this](const auto& one) { Start(one); }, task);
  }

  void Mark(int slot) override {
    QCAST_CALL(cudaEventRecord, marks_[slot], work_);
  }
  void Wait(int slot) override {
    QCAST_CALL(cudaEventSynchronize, marks_[slot]);
  }

 private:
  // A GPU that is too old is as good as none, and worth no warning.
  void CheckCapability() {
    const cudaError_t error = FindCode();
    if (error == cudaErrorNoKernelImageForDevice ||
        error == cudaErrorInvalidDeviceFunction) {
      Fail(Fault::kNoDevice, std::string("this build has no code for the ") +
                                 properties_.name + ", of compute capability " +
                                 std::to_string(properties_.major) + "." +
                                 std::to_string(properties_.minor));
    }
    Check(error, "cudaFuncGetAttributes");
  }

  void Note(bool lacks_memory, const char* call, const char* text) {
    // Or the next launch would report this error as its own.
    cudaGetLastError();
    Fail(lacks_memory ? Fault::kOutOfMemory : Fault::kFailed,
         std::string(call) + ": " + text);
  }
  void Check(cudaError_t error, const char* call) {
    if (error == cudaSuccess) return;
    Note(error == cudaErrorMemoryAllocation, call, cudaGetErrorString(error));
  }
  void Check(cublasStatus_t status, const char* call) {
    if (status == CUBLAS_STATUS_SUCCESS) return;
    Note(status == CUBLAS_STATUS_ALLOC_FAILED, call,
         cublasGetStatusString(status));
  }
  void Check(cudnnStatus_t status, const char* call) {
    if (status == CUDNN_STATUS_SUCCESS) return;
    Note(status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, call,
         cudnnGetErrorString(status));
  }

  void Start(const gpu::OwnTask& task) {
    QCAST_CALL(cuda::Launch, task, work_);
  }

  void Start(const GemmCall& call) {
    const auto operation = [](const GemmCall::Factor& factor) {
      return factor.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    };
    const float alpha = 1;
    QCAST_CALL(cublasSgemmStridedBatched, cublas_, operation(call.a),
               operation(call.b), call.m, call.n, call.k, &alpha, call.a.data,
               call.a.leading, call.a.stride, call.b.data, call.b.leading,
               call.b.stride, &call.beta, call.c, call.leading_c, call.stride_c,
               call.batch);
  }

  void Start(const ConvolutionCall& call) {
    const auto [entry, is_new] = convolutions_.try_emplace(call.descriptors);
    Convolution& convolution = entry->second;
    if (is_new) {
      QCAST_CALL(convolution.Describe, call.descriptors);
      QCAST_CALL(convolution.ChooseAlgorithm, cudnn_);
    }
    if (!ok()) {
      convolutions_.erase(entry);
      return;
    }
    if (convolution.workspace_bytes > workspace_bytes_) {
      Free(Space::kDevice, workspace_);
      workspace_ = Allocate(Space::kDevice, convolution.workspace_bytes);
      workspace_bytes_ = ok() ? convolution.workspace_bytes : 0;
    }
    const float alpha = 1;
    const float beta = 0;
    QCAST_CALL(cudnnConvolutionForward, cudnn_, &alpha, convolution.x, call.x,
               convolution.w, call.w, convolution.how, convolution.algorithm,
               workspace_, convolution.workspace_bytes, &beta, convolution.y,
               call.y);
  }

  cudaDeviceProp properties_ = {};
  Stream work_;
  Stream uploads_;
  Event uploaded_;
  std::array<Event, kSlots> marks_;
  Handle<cublasHandle_t, cublasDestroy> cublas_;
  Handle<cudnnHandle_t, cudnnDestroy> cudnn_;
  std::map<ConvolutionCall::Descriptors, Convolution> convolutions_;
  void* workspace_ = nullptr;
  size_t workspace_bytes_ = 0;
};

}  // namespace
}  // namespace qcast::cuda

qcast::gpu::Backend* qcast_open_backend() {
  return new qcast::cuda::CudaBackend;
}
