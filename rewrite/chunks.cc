#include "rewrite/chunks.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "base/interrupt.h"
#include "base/os/large.h"
#include "base/status.h"
#include "data/samples.h"
#include "ir/convert.h"
#include "ir/edit.h"
#include "ir/rows.h"

namespace qcast {
namespace {

// About what the second-level cache holds.
constexpr int64_t kChunkElements = 128 << 10;
// Enough for a matrix product with them to run at speed.
constexpr int64_t kRowMultiple = 64;

absl::StatusOr<UniformType> ChooseBlocks(const Tensor& weights,
                                         const WeightTypeOptions& options,
                                         int threads) {
  const LargeBlock scales(weights.num_elements() / options.block *
                          sizeof(uint16_t));
  QCAST_RETURN_IF_ERROR(ForEachChunk(weights, threads, [&](const Chunk& chunk) {
    QCAST_ASSIGN_OR_RETURN(const UniformType type,
                           ChooseWeightType(chunk.rows.values<float>(),
                                            chunk.rows.shape, options));
    std::ranges::copy(
        type.block_scales().As<uint16_t>(),
        scales.data<uint16_t>() + chunk.first_element / options.block);
    return absl::OkStatus();
  }));
  return UniformType::PerBlock(options.storage, options.block, scales.buffer());
}

}  // namespace

absl::Status ForEachChunk(
    const Tensor& constant, int threads,
    const std::function<absl::Status(const Chunk&)>& visit) {
  if (constant.rank() == 0 || constant.num_elements() <= kChunkElements) {
    absl::Status status = visit({constant});
    Evict(constant.data.view());
    return status;
  }
  const int64_t rows = constant.shape[0];
  const int64_t width = constant.num_elements() / rows;
  const int64_t step =
      (kChunkElements / width / kRowMultiple + 1) * kRowMultiple;
  const int64_t row_bytes = constant.num_bytes() / rows;
  const auto work = [&](int64_t index) {
    Chunk chunk = {ActivationLike(constant, ""), index * step,
                   index * step * width};
    const int64_t count = std::min(step, rows - chunk.first_row);
    chunk.rows.type = constant.type;
    chunk.rows.shape[0] = static_cast<int>(count);
    chunk.rows.data =
        constant.data.Slice(chunk.first_row * row_bytes, count * row_bytes);
    absl::Status status = visit(chunk);
    Evict(chunk.rows.data.view());
    return status;
  };
  absl::Status status =
      ForEachIndex((rows + step - 1) / step, threads, [&] { return work; });
  // Reading a page maps its neighbours too, which may just have been evicted.
  Evict(constant.data.view());
  return status;
}

absl::StatusOr<UniformType> ChooseInChunks(const Tensor& weights,
                                           const WeightTypeOptions& options,
                                           int threads) {
  if (options.block > 0) return ChooseBlocks(weights, options, threads);
  const bool is_by_row = options.axis == 0;
  // A scale that covers several chunks is the largest of theirs. Zero points
  // and searches do not merge so.
  if (!options.is_symmetric || (options.searches && !is_by_row)) {
    absl::StatusOr<UniformType> type =
        ChooseWeightType(weights.values<float>(), weights.shape, options);
    Evict(weights.data.view());
    return type;
  }
  std::vector<double> scales(
      ChannelLayout(weights.shape, options.axis).channels);
  std::mutex mutex;
  QCAST_RETURN_IF_ERROR(ForEachChunk(weights, threads, [&](const Chunk& chunk) {
    QCAST_ASSIGN_OR_RETURN(const std::vector<double> own,
                           ChooseWeightScales(chunk.rows.values<float>(),
                                              chunk.rows.shape, options));
    const std::scoped_lock lock(mutex);
    const auto place =
        std::span(scales).subspan(is_by_row ? chunk.first_row : 0);
    std::ranges::transform(own, place, place.begin(), std::ranges::max);
    return absl::OkStatus();
  }));
  return WeightTypeOf(std::move(scales), options);
}

absl::StatusOr<UniformType> TypeOfChunk(const UniformType& type,
                                        const Chunk& chunk) {
  if (chunk.rows.rank() == 0) return type;
  return TypeOfRows(type, chunk.first_row, chunk.rows.shape[0],
                    NumElements(chunk.rows.shape, 1));
}

absl::StatusOr<Tensor> ConvertInChunks(
    const Tensor& constant, Tensor form, int threads,
    const std::function<absl::StatusOr<Tensor>(const Chunk&)>& convert) {
  const LargeBlock block(form.num_bytes());
  QCAST_RETURN_IF_ERROR(
      ForEachChunk(constant, threads, [&](const Chunk& chunk) {
        QCAST_ASSIGN_OR_RETURN(const Tensor part, convert(chunk));
        char* place =
            block.data() + chunk.first_element * BitWidth(form.type) / 8;
        std::copy_n(part.data.data(), part.num_bytes(), place);
        Evict({place, static_cast<size_t>(part.num_bytes())});
        return absl::OkStatus();
      }));
  form.data = block.buffer();
  Evict(form.data.view());
  return form;
}

absl::StatusOr<Tensor> QuantizeInChunks(const Tensor& constant,
                                        const UniformType& type, int threads) {
  // The whole constant gives the error for a type that does not fit it.
  if (type.axis() == 0 && (constant.rank() == 0 ||
                           constant.shape[0] != std::ssize(type.scales()))) {
    return Quantize(constant, type);
  }
  return ConvertInChunks(constant, QuantizedLike(constant, "", type), threads,
                         [&](const Chunk& chunk) -> absl::StatusOr<Tensor> {
                           QCAST_ASSIGN_OR_RETURN(const UniformType own,
                                                  TypeOfChunk(type, chunk));
                           return Quantize(chunk.rows, own);
                         });
}

absl::StatusOr<Tensor> ToFloat32InChunks(const Tensor& constant) {
  // Chunks carry no quantized type.
  if (constant.quantization || !HasRealValues(constant)) {
    return ToFloat32(constant);
  }
  return ConvertInChunks(
      constant, ActivationLike(constant, ""), /*threads=*/1,
      [](const Chunk& chunk) { return ToFloat32(chunk.rows); });
}

Tensor ToFloat16InChunks(const Tensor& constant) {
  Tensor form = ActivationLike(constant, "");
  form.type = ElementType::FLOAT16;
  const auto convert = [](const Chunk& chunk) { return ToFloat16(chunk.rows); };
  return Infallibly(
      [&] { return ConvertInChunks(constant, form, /*threads=*/1, convert); });
}

Extremes FindExtremesInChunks(const Tensor& constant) {
  Extremes all;
  const auto add = [&](const Chunk& chunk) {
    const Extremes own = FindExtremes(chunk.rows.values<float>());
    all = {all.range.Union(own.range), all.has_nan || own.has_nan,
           all.has_sentinel || own.has_sentinel};
    return absl::OkStatus();
  };
  Infallibly([&] { return ForEachChunk(constant, /*threads=*/1, add); });
  return all;
}

Tensor ChangeInChunks(
    const Tensor& constant, int threads,
    const std::function<void(const Chunk&, std::span<float>)>& change) {
  const auto convert = [&](const Chunk& chunk) {
    const std::span<const float> given = chunk.rows.values<float>();
    std::vector<float> values(given.begin(), given.end());
    change(chunk, values);
    return MakeConstant("", ElementType::FLOAT32, chunk.rows.shape,
                        std::move(values));
  };
  return Infallibly([&] {
    return ConvertInChunks(constant, ActivationLike(constant, ""), threads,
                           convert);
  });
}

}  // namespace qcast
