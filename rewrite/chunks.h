// Choosing types for constants and quantizing them, some rows at a time: on all
// cores, and with little of a large constant in memory.

#ifndef QCAST_REWRITE_CHUNKS_H_
#define QCAST_REWRITE_CHUNKS_H_

#include <functional>
#include <span>

#include "absl/status/statusor.h"
#include "ir/tensor.h"
#include "quant/choose.h"

namespace qcast {

// Rows are along the first axis.
struct Chunk {
  Tensor rows;
  int64_t first_row = 0;
  int64_t first_element = 0;  // A multiple of four, so codes start on a byte.
};

// Of a dense constant of whole bytes. Each chunk is evicted after its visit.
absl::Status ForEachChunk(
    const Tensor& constant, int threads,
    const std::function<absl::Status(const Chunk&)>& visit);

// These give what ChooseWeightType, Quantize, ToFloat32, ToFloat16 and
// FindExtremes do.
absl::StatusOr<UniformType> ChooseInChunks(const Tensor& weights,
                                           const WeightTypeOptions& options,
                                           int threads);
absl::StatusOr<Tensor> QuantizeInChunks(const Tensor& constant,
                                        const UniformType& type, int threads);
absl::StatusOr<Tensor> ToFloat32InChunks(const Tensor& constant);
Tensor ToFloat16InChunks(const Tensor& constant);
Extremes FindExtremesInChunks(const Tensor& constant);

// A constant like `form`, whose data is what `convert` makes of each chunk.
absl::StatusOr<Tensor> ConvertInChunks(
    const Tensor& constant, Tensor form, int threads,
    const std::function<absl::StatusOr<Tensor>(const Chunk&)>& convert);

// The part of a type that is for a chunk.
absl::StatusOr<UniformType> TypeOfChunk(const UniformType& type,
                                        const Chunk& chunk);

// A float32 constant whose values `change` has worked on, chunk by chunk.
Tensor ChangeInChunks(
    const Tensor& constant, int threads,
    const std::function<void(const Chunk&, std::span<float>)>& change);

}  // namespace qcast

#endif  // QCAST_REWRITE_CHUNKS_H_
