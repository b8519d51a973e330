// 3x3 convolutions by Winograd's minimal filtering, F(4x4, 3x3): a tile of 16
// outputs takes 36 products for each pair of channels, and not 144 (Lavin and
// Gray, 2016).

#include <array>
#include <vector>

#include "ir/geometry.h"
#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/winograd.cc"
#include "hwy/foreach_target.h"
// Only after foreach_target.h.
#include "kernels/cpu/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace qcast::cpu::HWY_NAMESPACE {
namespace {

using Vector = hn::Vec<Floats>;
using Weights = Panels<Floats, RealMath>;

constexpr int64_t kLanes = Weights::kLanes;
constexpr int kTaps = 3;
constexpr int kTile = 4;
constexpr int kPatch = kTile + kTaps - 1;
constexpr int kPoints = kPatch * kPatch;

// The polynomials are taken at 0, +-kA, +-kB and infinity. These lose fewer
// bits than the usual 1 and 2.
constexpr float kA = 0.625F;
constexpr float kB = 1.5F;
constexpr float kA2 = kA * kA;
constexpr float kB2 = kB * kB;

HWY_INLINE Vector Times(float factor, Vector x) {
  return hn::Mul(hn::Set(Floats(), factor), x);
}

HWY_INLINE Vector Plus(Vector sum, float factor, Vector x) {
  return hn::MulAdd(hn::Set(Floats(), factor), x, sum);
}

struct FilterTransform {
  static constexpr int kFrom = kTaps;
  static constexpr int kTo = kPatch;

  static HWY_INLINE std::array<Vector, kTo> Apply(
      const std::array<Vector, kFrom>& g) {
    const auto at = [&](float point, float other_square) HWY_ATTR {
      const float square = point * point;
      return Times(1 / (2 * square * (square - other_square)),
                   Plus(Plus(g[0], square, g[2]), point, g[1]));
    };
    return {Times(1 / (kA2 * kB2), g[0]),
            at(kA, kB2),
            at(-kA, kB2),
            at(kB, kA2),
            at(-kB, kA2),
            g[2]};
  }
};

struct InputTransform {
  static constexpr int kFrom = kPatch;
  static constexpr int kTo = kPatch;

  static HWY_INLINE std::array<Vector, kTo> Apply(
      const std::array<Vector, kFrom>& d) {
    const Vector even_a = Plus(d[4], -kB2, d[2]);
    const Vector odd_a = Plus(d[3], -kB2, d[1]);
    const Vector even_b = Plus(d[4], -kA2, d[2]);
    const Vector odd_b = Plus(d[3], -kA2, d[1]);
    return {Plus(Plus(d[4], -kA2 - kB2, d[2]), kA2 * kB2, d[0]),
            Plus(even_a, kA, odd_a),
            Plus(even_a, -kA, odd_a),
            Plus(even_b, kB, odd_b),
            Plus(even_b, -kB, odd_b),
            Plus(Plus(d[5], -kA2 - kB2, d[3]), kA2 * kB2, d[1])};
  }
};

struct OutputTransform {
  static constexpr int kFrom = kPatch;
  static constexpr int kTo = kTile;

  static HWY_INLINE std::array<Vector, kTo> Apply(
      const std::array<Vector, kFrom>& m) {
    const Vector even_a = hn::Add(m[1], m[2]);
    const Vector odd_a = hn::Sub(m[1], m[2]);
    const Vector even_b = hn::Add(m[3], m[4]);
    const Vector odd_b = hn::Sub(m[3], m[4]);
    return {hn::Add(m[0], hn::Add(even_a, even_b)),
            Plus(Times(kA, odd_a), kB, odd_b),
            Plus(Times(kA2, even_a), kB2, even_b),
            Plus(Plus(m[5], kA2 * kA, odd_a), kB2 * kB, odd_b)};
  }
};

// Along the rows of a square, and then down its columns. It calls
// source(row, column) for where a vector lies, and store(row, column, vector).
template <typename Transform, typename Source, typename Store>
HWY_INLINE void TransformSquare(const Source& source, const Store& store) {
  std::array<std::array<Vector, Transform::kTo>, Transform::kFrom> rows;
  std::array<Vector, Transform::kFrom> line;
  for (int i = 0; i < Transform::kFrom; ++i) {
#pragma GCC unroll 6
    for (int j = 0; j < Transform::kFrom; ++j)
      line[j] = hn::LoadU(Floats(), source(i, j));
    const auto row = Transform::Apply(line);
#pragma GCC unroll 6
    for (int j = 0; j < Transform::kTo; ++j) rows[i][j] = row[j];
  }
  for (int j = 0; j < Transform::kTo; ++j) {
#pragma GCC unroll 6
    for (int i = 0; i < Transform::kFrom; ++i) line[i] = rows[i][j];
    const auto column = Transform::Apply(line);
#pragma GCC unroll 6
    for (int i = 0; i < Transform::kTo; ++i) store(i, j, column[i]);
  }
}

int64_t TilesAlong(const WindowAxis& axis) {
  return (axis.output + kTile - 1) / kTile;
}

class Winograd {
 public:
  Winograd(const Node& node, const Window& window, Workspace& workspace)
      : window_(window),
        channels_(node.input(0).shape[3]),
        outputs_(node.output().shape[3]),
        panels_(outputs_, 1, channels_),
        clamp_(*FusedClamp(node.attributes())),
        bias_(BiasOf<float, float>(node)),
        zeros_(std::max(channels_, outputs_)),
        workspace_(&workspace) {
    const float* stored = node.input(1).as<float>();
    weights_ = static_cast<const float*>(workspace.constants.Get(
        stored, absl::StrCat("Winograd ", kLanes, " ", outputs_),
        (kPoints * panels_.size() + panels_.spare()) * sizeof(float),
        [&](void* to) { TransformFilters(stored, static_cast<float*>(to)); }));
  }

  absl::Status operator()(const Node& node) const {
    // So many tiles stay in cache. The last few join them.
    constexpr int64_t kBlock = 24;
    const int64_t tiles = node.output().shape[0] * TilesAlong(window_.rows) *
                          TilesAlong(window_.columns);
    const int64_t input_size = kPoints * Spaced(channels_);
    const int64_t product_size = kPoints * Spaced(outputs_);
    const int64_t most = std::min(tiles, kBlock * 3 / 2);
    auto* inputs = workspace_->scratch[0].Reserve<float>(most * input_size);
    auto* products = workspace_->scratch[1].Reserve<float>(most * product_size);
    Weights::Band band;
    band.first = 0;
    for (int64_t i = 0; i < most; ++i) band.starts[i] = inputs + i * input_size;
    for (int64_t first = 0; first < tiles; first += band.size) {
      band.size = tiles - first <= most ? tiles - first : kBlock;
      for (int64_t i = 0; i < band.size; ++i) {
        TransformPatch(node.input(0).as<float>(), Locate(first + i),
                       inputs + i * input_size);
      }
      for (int64_t point = 0; point < kPoints; ++point) {
        const int64_t run = point * Spaced(channels_);
        band.runs = {&run, 1};
        panels_.Multiply(
            band, weights_ + point * panels_.size(), zeros_.data(),
            Products{products + point * Spaced(outputs_), product_size});
      }
      for (int64_t i = 0; i < band.size; ++i) {
        StoreTile(products + i * product_size, Locate(first + i),
                  ResultsOf(node, clamp_));
      }
    }
    return absl::OkStatus();
  }

 private:
  // A tile's first output.
  struct Corner {
    int64_t item;
    int y;
    int x;
  };

  // At one point, for each tile.
  struct Products {
    HWY_INLINE void Store(Floats d, Vector sums, int64_t tile,
                          int64_t channel) const {
      hn::StoreU(sums, d, values + tile * stride + channel);
    }

    float* values;
    int64_t stride;
  };

  // At a power of two apart, a tile's points would crowd a few of the cache's
  // sets.
  static int64_t Spaced(int64_t channels) {
    return ((channels + 15) / 16 | 1) * 16;
  }

  Corner Locate(int64_t tile) const {
    const int64_t across = TilesAlong(window_.columns);
    const int64_t down = TilesAlong(window_.rows);
    return {tile / across / down,
            static_cast<int>(tile / across % down * kTile),
            static_cast<int>(tile % across * kTile)};
  }

  // Packed by tap, each vector of a panel already lies where it will at each
  // point.
  void TransformFilters(const float* stored, float* points) const {
    constexpr int64_t kSquare = int64_t{kTaps} * kTaps;
    const Weights by_tap(outputs_, kSquare, channels_);
    Block block;
    auto* taps = block.Reserve<float>(by_tap.size());
    by_tap.Pack(stored, taps);
    const int64_t point_size = panels_.size();
    panels_.ForEachPanel([=](int64_t start, int64_t size) HWY_ATTR {
      for (int64_t k = 0; k < size; k += kLanes) {
        TransformSquare<FilterTransform>(
            [=](int i, int j) {
              return taps + start * kSquare + (i * kTaps + j) * size + k;
            },
            [=](int i, int j, Vector value) HWY_ATTR {
              hn::Store(value, Floats(),
                        points + (i * kPatch + j) * point_size + start + k);
            });
      }
    });
  }

  void TransformPatch(const float* images, const Corner& corner,
                      float* points) const {
    const auto& [rows, columns] = window_;
    std::array<std::array<const float*, kPatch>, kPatch> pixels;
    for (int i = 0; i < kPatch; ++i) {
      const int row = rows.Source(corner.y, i);
      for (int j = 0; j < kPatch; ++j) {
        const int column = columns.Source(corner.x, j);
        pixels[i][j] =
            rows.Contains(row) && columns.Contains(column)
                ? images + ((corner.item * rows.input + row) * columns.input +
                            column) *
                               channels_
                : zeros_.data();
      }
    }
    const int64_t stride = Spaced(channels_);
    for (int64_t vector = 0; vector * kLanes < channels_; ++vector) {
      const int64_t channel = FirstChannel(vector, kLanes, channels_);
      TransformSquare<InputTransform>(
          [&](int i, int j) { return pixels[i][j] + channel; },
          [=](int i, int j, Vector value) HWY_ATTR {
            hn::StoreU(value, Floats(),
                       points + (i * kPatch + j) * stride + channel);
          });
    }
  }

  void StoreTile(const float* products, const Corner corner,
                 const FloatResults results) const {
    const int height = window_.rows.output - corner.y;
    const int64_t width = window_.columns.output;
    const int64_t first =
        (corner.item * window_.rows.output + corner.y) * width + corner.x;
    const int64_t stride = Spaced(outputs_);
    for (int64_t vector = 0; vector < panels_.vectors(); ++vector) {
      const int64_t channel = FirstChannel(vector, kLanes, outputs_);
      const Vector bias = hn::LoadU(Floats(), &bias_[channel]);
      TransformSquare<OutputTransform>(
          [=](int i, int j) {
            return products + (i * kPatch + j) * stride + channel;
          },
          [&](int i, int j, Vector value) HWY_ATTR {
            if (i >= height || corner.x + j >= width) return;
            results.Store(Floats(), hn::Add(value, bias), first + i * width + j,
                          channel);
          });
    }
  }

  Window window_;
  int64_t channels_;
  int64_t outputs_;
  Weights panels_;  // Those of one point.
  Range clamp_;
  std::vector<float> bias_;
  std::vector<float> zeros_;
  Workspace* workspace_;
  const float* weights_;
};

// The transformed weights are four times as large. Where they outgrow the
// cache, a few tiles wait for them as long as a dozen do.
bool Pays(const Node& node, const Window& window) {
  constexpr int64_t kLeastChannels = 16;
  constexpr int64_t kMostPairsInCache = 1 << 13;
  constexpr int64_t kMostPairs = 1 << 16;
  constexpr double kLeastGain = 1.5;  // For the transforms.
  const Shape& shape = node.output().shape;
  const int64_t channels = node.input(0).shape[3];
  const int64_t pairs = channels * shape[3];
  const int64_t tiles = std::max<int64_t>(
      shape[0] * TilesAlong(window.rows) * TilesAlong(window.columns),
      pairs > kMostPairsInCache ? 12 : 4);
  return std::min<int64_t>(channels, shape[3]) >= kLeastChannels &&
         pairs <= kMostPairs &&
         kLeastGain * static_cast<double>(kPoints * tiles) <
             static_cast<double>(NumElements(shape, 0, 3) * kTaps * kTaps);
}

Kernel MakeWinograd(const Node& node, Workspace& workspace) {
  const Window window = *ConvolutionWindow(node);
  const auto fits = [](const WindowAxis& axis) {
    return axis.filter == kTaps && axis.stride == 1 && axis.dilation == 1;
  };
  if (!fits(window.rows) || !fits(window.columns) ||
      !HasConstantWeights(node) ||
      node.input(1).shape[3] != node.input(0).shape[3] || !Pays(node, window)) {
    return {};
  }
  return Winograd(node, window, workspace);
}

}  // namespace
}  // namespace qcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace qcast::cpu {
namespace {

HWY_EXPORT(MakeWinograd);

}  // namespace

Kernel PrepareWinograd(const Node& node, Workspace& workspace) {
  if (node.op->code != OpCode::CONV_2D ||
      node.output().type != ElementType::FLOAT32)
    return {};
  return HWY_DYNAMIC_DISPATCH(MakeWinograd)(node, workspace);
}

}  // namespace qcast::cpu
#endif  // HWY_ONCE
