#include "improve/round/round_matrix.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/interrupt.h"
#include "base/os/large.h"
#include "base/status.h"
#include "data/samples.h"
#include "ir/convert.h"
#include "ir/edit.h"
#include "kernels/cpu/gemm.h"
#include "rewrite/chunks.h"

namespace qcast {
namespace {

constexpr int64_t kLargestPart = 4096;
constexpr int64_t kBatchRows = 1024;
constexpr int64_t kPanel = 192;

// Some columns of a matrix.
struct Columns {
  const float* data;
  int64_t stride;
  int64_t count;
};

// sums += left' * right. A thread takes whole rows of it, so the result does
// not depend on the threads.
void AddCrossProduct(const Columns& left, const Columns& right, int64_t rows,
                     int threads, std::vector<float>& sums) {
  sums.resize(left.count * right.count);
  const auto add_panel = [&](int64_t panel) {
    const int64_t first = panel * kPanel;
    cpu::AddProduct(
        cpu::MatrixView{left.data + first, left.stride}.Transposed(),
        {right.data, right.stride},
        {std::min(kPanel, left.count - first), rows, right.count},
        &sums[first * right.count]);
    return absl::OkStatus();
  };
  Infallibly([&] {
    return ForEachIndex((left.count + kPanel - 1) / kPanel, threads,
                        [&] { return add_panel; });
  });
}

// The rounded rows from `start` on, and what they lack.
struct Batch {
  Batch(const RowPairs& rows, std::span<const float> factors, size_t start) {
    if (rows.exact.empty()) return;
    const size_t size = std::min<size_t>(kBatchRows, factors.size() - start);
    const auto gather = [&](const Rows& all) {
      return ScaledRows(std::span(all).subspan(start, size),
                        factors.subspan(start));
    };
    rounded = gather(rows.rounded);
    errors = gather(rows.exact);
    std::ranges::transform(errors, rounded, errors.begin(), std::minus());
    width = std::ssize(rows.exact[0]);
    count = static_cast<int64_t>(size);
  }

  int64_t count = 0;
  int64_t width = 0;
  std::vector<float> rounded;
  std::vector<float> errors;
};

// The fewer rows there were for each column, the less their sums are trusted.
// The mean of the diagonal would not do for a floor: a few columns may hold
// nearly all of it.
void Stabilize(std::vector<float>& hessian, int64_t size, size_t rows) {
  std::vector<float> diagonal(size);
  for (int64_t k = 0; k < size; ++k) diagonal[k] = hessian[k * size + k];
  const float typical =
      std::max(Median(diagonal), 1e-6F * std::ranges::max(diagonal));
  const float damping = std::min(
      0.005F + 0.2F * static_cast<float>(size) / static_cast<float>(rows),
      1.0F);
  for (int64_t k = 0; k < size; ++k) {
    hessian[k * size + k] += damping * (diagonal[k] / 10 + typical);
  }
}

// Rows of `columns` values as a matrix with a row for each of some columns.
std::vector<float> Transposed(std::span<const float> values, int64_t columns,
                              int64_t first, int64_t size) {
  const int64_t rows = std::ssize(values) / columns;
  std::vector<float> result(size * rows);
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t k = 0; k < size; ++k) {
      result[k * rows + r] = values[r * columns + first + k];
    }
  }
  return result;
}

void StoreTransposed(std::span<const float> part, int64_t columns,
                     int64_t first, std::span<float> values) {
  const int64_t rows = std::ssize(values) / columns;
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t k = 0; k < std::ssize(part) / rows; ++k) {
      values[r * columns + first + k] = part[k * rows + r];
    }
  }
}

CodeGrid GridOf(const UniformType& type, const Shape& shape) {
  CodeGrid grid = {static_cast<float>(type.storage().min()),
                   static_cast<float>(type.storage().max())};
  if (type.block_size() > 0) {
    const int64_t blocks = shape[1] / type.block_size();
    grid.block = type.block_size();
    grid.scales = Transposed(BlockScales(type), blocks, 0, blocks);
    return grid;
  }
  for (int64_t r = 0; r < shape[0]; ++r) grid.scales.push_back(type.scale(r));
  return grid;
}

absl::StatusOr<UniformType> TypeLike(const UniformType& planned,
                                     const Tensor& weights,
                                     std::span<const float> importance,
                                     int threads) {
  return ChooseInChunks(weights,
                        {.storage = planned.storage(),
                         .axis = planned.axis(),
                         .block = planned.block_size(),
                         .searches = true,
                         .importance = importance},
                        threads);
}

}  // namespace

MatrixRounder::MatrixRounder(const LayerRows& rows, const Options& options)
    : columns_(std::ssize(rows.inputs.exact[0])),
      threads_(options.threads),
      importance_(ColumnEnergies(rows.inputs.rounded)) {
  const std::span<const float> lookups = options.lookups;
  const bool is_table = !lookups.empty();
  std::ranges::transform(importance_, lookups, importance_.begin(),
                         std::plus());

  const std::vector<float> factors = DampingFactors(rows.inputs.rounded);
  const int64_t parts = (columns_ + kLargestPart - 1) / kLargestPart;
  for (int64_t part = 0; part < parts; ++part) {
    const int64_t first = columns_ * part / parts;
    const int64_t size = columns_ * (part + 1) / parts - first;
    std::vector<float> hessian;
    std::vector<float> drift;
    std::vector<float> residual_drift;
    for (size_t start = 0; start < factors.size(); start += kBatchRows) {
      const Batch inputs(rows.inputs, factors, start);
      const Columns own = {&inputs.rounded[first], columns_, size};
      AddCrossProduct(own, own, inputs.count, threads_, hessian);
      // A table has to stay what its lookups need.
      if (is_table || !options.undoes_drift) continue;
      AddCrossProduct(own, {&inputs.errors[first], columns_, size},
                      inputs.count, threads_, drift);
      // Several parts would each undo the same errors.
      if (rows.residuals.exact.empty() || parts > 1) continue;
      const Batch sums(rows.residuals, factors, start);
      AddCrossProduct(own, {sums.errors.data(), sums.width, sums.width},
                      inputs.count, threads_, residual_drift);
    }
    Stabilize(hessian, size, factors.size());
    for (int64_t k = 0; k < size && is_table; ++k) {
      hessian[k * size + k] +=
          lookups[first + k] * static_cast<float>(factors.size());
    }
    parts_.push_back({first, size, ErrorFeedback(std::move(hessian), size),
                      std::move(drift), std::move(residual_drift)});
  }
}

void MatrixRounder::UndoDrift(int64_t first_row,
                              std::span<float> weights) const {
  // The whole change would follow these samples too closely.
  constexpr float kTrust = 0.7F;
  const int64_t rows = std::ssize(weights) / columns_;
  for (const Part& part : parts_) {
    std::vector<float> own =
        Transposed(weights, columns_, part.first, part.size);
    std::vector<float> change(own.size());
    const int64_t outputs = std::ssize(part.residual_drift) / part.size;
    for (int64_t k = 0; k < part.size && outputs > 0; ++k) {
      std::copy_n(&part.residual_drift[k * outputs + first_row], rows,
                  &change[k * rows]);
    }
    cpu::AddProduct({part.drift.data(), part.size}, {own.data(), rows},
                    {part.size, part.size, rows}, change.data());
    part.feedback.Solve(change);
    const Extremes extremes = FindExtremes(change);
    if (extremes.has_nan || extremes.has_sentinel) continue;
    for (size_t i = 0; i < own.size(); ++i) own[i] += kTrust * change[i];
    StoreTransposed(own, columns_, part.first, weights);
  }
}

absl::StatusOr<Tensor> MatrixRounder::Round(const PlannedMatrix& matrix) const {
  const Tensor wanted =
      parts_[0].drift.empty()
          ? matrix.weights
          : ChangeInChunks(matrix.weights, threads_,
                           [&](const Chunk& chunk, std::span<float> values) {
                             UndoDrift(chunk.first_row, values);
                           });
  QCAST_ASSIGN_OR_RETURN(const UniformType type,
                         TypeLike(matrix.type, wanted, importance_, threads_));
  Tensor rounded = ChangeInChunks(
      wanted, threads_, [&](const Chunk& chunk, std::span<float> values) {
        CodeGrid grid = GridOf(*TypeOfChunk(type, chunk), chunk.rows.shape);
        for (const Part& part : parts_) {
          std::vector<float> own =
              Transposed(values, columns_, part.first, part.size);
          grid.first_column = part.first;
          part.feedback.Round(own, grid);
          StoreTransposed(own, columns_, part.first, values);
        }
      });
  rounded.grid = type;
  return rounded;
}

absl::StatusOr<Tensor> MatrixRounder::RoundToNearest(
    const PlannedMatrix& matrix) const {
  QCAST_ASSIGN_OR_RETURN(
      const UniformType type,
      TypeLike(matrix.type, matrix.weights, importance_, threads_));
  return RoundToGrid(matrix.weights, type, threads_);
}

absl::StatusOr<Tensor> RoundToGrid(const Tensor& weights,
                                   const UniformType& type, int threads) {
  Tensor form = ActivationLike(weights, "");
  form.grid = type;
  return ConvertInChunks(
      weights, std::move(form), threads,
      [&](const Chunk& chunk) -> absl::StatusOr<Tensor> {
        QCAST_ASSIGN_OR_RETURN(const UniformType own, TypeOfChunk(type, chunk));
        QCAST_ASSIGN_OR_RETURN(const Tensor codes, Quantize(chunk.rows, own));
        return ToFloat32(codes);
      });
}

double OutputError(const Tensor& exact, const Tensor& rounded,
                   const LayerRows& rows, int threads) {
  const std::vector<float> factors = DampingFactors(rows.inputs.exact);
  const Batch inputs(rows.inputs, factors, 0);
  const Batch residuals(rows.residuals, factors, 0);
  const int64_t columns = exact.shape[1];
  std::vector<double> errors(exact.shape[0]);  // By output.
  const auto add = [&](const Chunk& chunk) {
    const int64_t outputs = chunk.rows.shape[0];
    const std::span<const float> weights = chunk.rows.values<float>();
    std::vector<float> lost(weights.size());
    std::ranges::transform(weights,
                           rounded.values<float>().subspan(chunk.first_element),
                           lost.begin(), std::minus());
    std::vector<float> sums(inputs.count * outputs);
    for (int64_t r = 0; r < residuals.count; ++r) {
      std::copy_n(&residuals.errors[r * residuals.width + chunk.first_row],
                  outputs, &sums[r * outputs]);
    }
    for (const auto& [left, right] :
         {std::pair(inputs.errors.data(), weights.data()),
          {inputs.rounded.data(), lost.data()}}) {
      cpu::AddProduct({left, columns},
                      cpu::MatrixView{right, columns}.Transposed(),
                      {inputs.count, columns, outputs}, sums.data());
    }
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      errors[chunk.first_row + i % outputs] += sums[i] * sums[i];
    }
    return absl::OkStatus();
  };
  Infallibly([&] { return ForEachChunk(exact, threads, add); });
  Evict(rounded.data.view());
  return std::accumulate(errors.begin(), errors.end(), 0.0);
}

}  // namespace qcast
