// Convolutions where oneDNN is slow or inexact: small ones, and
// those of int8 codes, whose sums it saturates on processors without VNNI.

#include <type_traits>
#include <vector>

#include "ir/geometry.h"
#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/direct.cc"
#include "hwy/foreach_target.h"
// Only after foreach_target.h.
#include "kernels/cpu/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace qcast::cpu::HWY_NAMESPACE {
namespace {

// Without groups, each output is the product of its weights with a few runs of
// neighbouring values in the padded image.
struct Geometry {
  explicit Geometry(const Node& node)
      : channels(node.input(1).shape.back()),
        outputs(node.input(1).shape[0]),
        pixels(node.output().size() / outputs) {
    if (node.op->code == OpCode::CONV_2D) {
      window = *ConvolutionWindow(node);
    } else {
      window = {{.input = 1, .output = 1}, {.input = 1, .output = 1}};
    }
    const auto& [rows, columns] = window;
    row_size =
        (columns.pad_before + columns.input + columns.pad_after()) * channels;
    image_size = (rows.pad_before + rows.input + rows.pad_after()) * row_size;
    const int joined = columns.dilation == 1 ? columns.filter : 1;
    run_length = joined * channels;
    for (int64_t i = 0; i < rows.filter; ++i) {
      for (int64_t j = 0; j < columns.filter; j += joined) {
        runs.push_back(i * rows.dilation * row_size +
                       j * columns.dilation * channels);
      }
    }
  }

  int64_t images() const {
    return pixels / window.rows.output / window.columns.output;
  }
  bool is_padded() const {
    return image_size != channels * window.rows.input * window.columns.input;
  }

  int64_t channels;
  int64_t outputs;
  int64_t pixels;  // Of the output.
  Window window;
  int64_t row_size;
  int64_t image_size;
  int64_t run_length;
  std::vector<int64_t> runs;  // From the start of a pixel's first.
};

void CopyAsFactors(const float* values, int64_t count, const Operand& /*input*/,
                   float* factors) {
  std::copy_n(values, count, factors);
}

[[maybe_unused]] void CopyAsFactors(const int8_t* codes, int64_t count,
                                    const Operand& input, int16_t* factors) {
  const auto zero = static_cast<int16_t>(input.quantization->zero_point());
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    factors[i] = static_cast<int16_t>(codes[i] - zero);
  }
}

template <typename Tag, template <typename> class MathOn>
class Direct {
 public:
  using Weights = Panels<Tag, MathOn>;
  using Finish = typename Weights::Math::Finish;

  Direct(const Node& node, Finish finish, Workspace& workspace)
      : layer_(node),
        panels_(layer_.outputs, std::ssize(layer_.runs), layer_.run_length),
        finish_(std::move(finish)),
        bias_(BiasOf<Sum, Sum>(node)),
        scratch_(&workspace.scratch[0]) {
    const auto* stored = node.input(1).as<Stored>();
    weights_ = static_cast<const Factor*>(workspace.constants.Get(
        stored,
        absl::StrCat("panels ", Weights::kLanes, " ", Weights::kPerLane, " ",
                     layer_.outputs, " ", layer_.run_length),
        (panels_.size() + panels_.spare()) * sizeof(Factor),
        [&](void* to) { panels_.Pack(stored, static_cast<Factor*>(to)); }));
  }

  absl::Status operator()(const Node& node) const {
    ComputeResults(node, finish_, [&](const auto& results) {
      Compute(PaddedInput(node.input(0)), results);
    });
    return absl::OkStatus();
  }

 private:
  using Stored = typename Weights::Stored;
  using Factor = typename Weights::Factor;
  using Sum = typename Weights::Sum;

  template <typename Results>
  void Compute(const Factor* image, const Results& results) const {
    const auto& [rows, columns] = layer_.window;
    const int64_t step = layer_.channels * columns.stride;
    typename Weights::Band band;
    band.runs = layer_.runs;
    int64_t x = 0;
    int64_t y = 0;
    for (band.first = 0; band.first < layer_.pixels;
         band.first += Weights::kBand) {
      band.size = std::min(Weights::kBand, layer_.pixels - band.first);
      for (int64_t i = 0; i < band.size;) {
        const int64_t count = std::min(band.size - i, columns.output - x);
        const Factor* start =
            image + layer_.row_size * y * rows.stride + x * step;
        for (int64_t j = 0; j < count; ++j)
          band.starts[i + j] = start + j * step;
        i += count;
        x += count;
        if (x < columns.output) continue;
        x = 0;
        if (++y < rows.output) continue;
        y = 0;
        image += layer_.image_size;
      }
      panels_.Multiply(band, weights_, bias_.data(), results);
    }
  }

  const Factor* PaddedInput(const Operand& input) const {
    const auto* from = input.as<Stored>();
    if constexpr (std::is_same_v<Stored, Factor>) {
      if (!layer_.is_padded()) return from;
    }
    // A run of odd length reads one more, and weighs it with zero.
    const int64_t size = layer_.images() * layer_.image_size + 1;
    auto* const padded = scratch_->Reserve<Factor>(size);
    const auto& [rows, columns] = layer_.window;
    const int64_t length =
        layer_.is_padded() ? columns.input * layer_.channels : input.size();
    Factor* filled = padded;
    for (int64_t row = 0; row < input.size() / length; ++row) {
      Factor* to = padded + row / rows.input * layer_.image_size +
                   (row % rows.input + rows.pad_before) * layer_.row_size +
                   columns.pad_before * layer_.channels;
      std::fill(filled, to, 0);
      CopyAsFactors(from + row * length, length, input, to);
      filled = to + length;
    }
    std::fill(filled, padded + size, 0);
    return padded;
  }

  Geometry layer_;
  Weights panels_;
  Finish finish_;
  std::vector<Sum> bias_;
  Block* scratch_;
  const Factor* weights_;
};

template <template <typename> class Math, typename Finish>
Kernel Make(const Node& node, const Finish& finish, Workspace& workspace) {
  const Shape& weights = node.input(1).shape;
  const bool has_groups =
      node.op->code == OpCode::CONV_2D && weights[3] != node.input(0).shape[3];
  if (has_groups || !HasConstantWeights(node)) return {};
  return WithWidestVectors(weights[0], [&]<typename Tag>(Tag) HWY_ATTR {
    return Direct<Tag, Math>(node, finish, workspace);
  });
}

Kernel FloatDirect(const Node& node, Workspace& workspace) {
  // oneDNN is quicker to pack a large matrix.
  constexpr int64_t kLargeMatrix = 1 << 20;
  const Operand& weights = node.input(1);
  const int64_t pixels = node.output().size() / weights.shape[0];
  const bool is_large_matrix =
      weights.size() > kLargeMatrix &&
      weights.size() == int64_t{weights.shape[0]} * weights.shape.back();
  if (pixels < 3 || is_large_matrix) return {};
  return Make<RealMath>(node, *FusedClamp(node.attributes()), workspace);
}

// Highway's emulation would not keep a lane's products in that lane.
Kernel Int8Direct([[maybe_unused]] const Node& node,
                  [[maybe_unused]] const Rescaling& rescaling,
                  [[maybe_unused]] Workspace& workspace) {
#if HWY_ARCH_ARM_A64 || HWY_TARGET <= HWY_SSE4
  return Make<WholeMath>(node, rescaling, workspace);
#else
  return {};
#endif
}

}  // namespace
}  // namespace qcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace qcast::cpu {
namespace {

HWY_EXPORT(FloatDirect);
HWY_EXPORT(Int8Direct);

}  // namespace

Kernel PrepareDirect(const Node& node, Workspace& workspace) {
  return HWY_DYNAMIC_DISPATCH(FloatDirect)(node, workspace);
}

Kernel PrepareInt8Direct(const Node& node, const Rescaling& rescaling,
                         Workspace& workspace) {
  return HWY_DYNAMIC_DISPATCH(Int8Direct)(node, rescaling, workspace);
}

}  // namespace qcast::cpu
#endif  // HWY_ONCE
