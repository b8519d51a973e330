#ifndef QCAST_TESTS_KERNELS_RANDOM_CASE_H_
#define QCAST_TESTS_KERNELS_RANDOM_CASE_H_

#include <vector>

#include "ir/geometry.h"
#include "ir/op_description.h"
#include "tests/test_util.h"

namespace qcast {

// One random operator, with the inputs to run it on.
class RandomCase {
 public:
  RandomCase(OpCode code, uint32_t seed) : code_(code), random_(seed) {
    model_ = builder_.Finish({Build()});
  }

  const Model& model() const { return model_; }
  const std::vector<Tensor>& inputs() const { return inputs_; }

 private:
  using enum OpCode;

  // On and beside the widths of vectors.
  int Channels() {
    return random_.Pick({1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33});
  }

  TensorId Input(const Shape& shape, float deviation = 1) {
    inputs_.push_back(random_.Array(shape, deviation));
    return builder_.Input(shape);
  }

  TensorId Weights(const Shape& shape) {
    return random_.Between(0, 3) == 0
               ? Input(shape, 0.3F)
               : builder_.Constant(random_.Array(shape, 0.3F));
  }

  Shape AnyShape() {
    Shape shape(random_.Between(0, 3));
    for (int& size : shape) size = random_.Between(1, 4);
    shape.push_back(Channels());
    return shape;
  }

  // Drops some leading axes, and shrinks some others to one.
  Shape Broadcastable(Shape shape) {
    if (random_.Between(0, 1) == 0) return shape;
    shape.erase(
        shape.begin(),
        shape.begin() + random_.Between(0, static_cast<int>(shape.size())));
    for (int& size : shape) size = random_.Pick({1, size, size});
    return shape;
  }

  Attributes Fused() {
    return {.activation = static_cast<Activation>(random_.Between(0, 3))};
  }

  Attributes Window(bool dilates) {
    Attributes attributes = Fused();
    attributes.padding = static_cast<Padding>(random_.Between(0, 1));
    attributes.stride_h = random_.Between(1, 3);
    attributes.stride_w = random_.Between(1, 3);
    if (dilates) {
      attributes.dilation_h_factor = random_.Pick({1, 1, 2});
      attributes.dilation_w_factor = random_.Pick({1, 1, 2});
    }
    return attributes;
  }

  Shape Image(const Attributes& window, int channels) {
    const int least = window.padding == Padding::SAME ? 1 : 9;
    return {random_.Between(1, 2), random_.Between(least, 13),
            random_.Between(least, 13), channels};
  }

  TensorId Layer(std::vector<TensorId> inputs, int channels,
                 const Attributes& attributes) {
    if (random_.Between(0, 3) > 0) inputs.push_back(Weights({channels}));
    return builder_.Add(code_, inputs, attributes);
  }

  TensorId Convolution() {
    const Attributes attributes = Window(code_ != TRANSPOSE_CONV);
    const int factor = random_.Pick({1, 1, 1, 2});
    Shape filter = {Channels(), random_.Between(1, 5), random_.Between(1, 5),
                    Channels()};
    // These have code of their own, as have wide layers.
    if (random_.Between(0, 1) == 0)
      filter[1] = filter[2] = random_.Pick({1, 3, 5});
    filter[0] = random_.Pick({filter[0], filter[0], 48, 64, 100});
    if (code_ == TRANSPOSE_CONV) {
      Shape output = Image(attributes, filter[0]);
      const auto size = [&](int axis, int stride) {
        return (output[axis] -
                (attributes.padding == Padding::SAME ? 1 : filter[axis])) /
                   stride +
               1;
      };
      const TensorId input = Input({output[0], size(1, attributes.stride_h),
                                    size(2, attributes.stride_w), filter[3]});
      return Layer({builder_.Ints(output), Weights(filter), input}, filter[0],
                   attributes);
    }
    const bool is_depthwise = code_ == DEPTHWISE_CONV_2D;
    const TensorId input =
        Input(Image(attributes, filter[3] * (is_depthwise ? 1 : factor)));
    if (is_depthwise) filter[0] = 1;
    const int channels = filter[is_depthwise ? 3 : 0] *= factor;
    return Layer({input, Weights(filter)}, channels, attributes);
  }

  TensorId VolumeConvolution() {
    Attributes attributes = Window(true);
    attributes.stride_d = random_.Between(1, 2);
    attributes.dilation_d_factor = random_.Between(1, 2);
    const Shape filter = {random_.Between(1, 2), random_.Between(1, 3),
                          random_.Between(1, 3), Channels(), Channels()};
    Shape volume = Image(attributes, filter[3]);
    volume.insert(volume.begin() + 1, random_.Between(3, 4));
    if (code_ == CONV_3D) {
      return Layer({Input(volume), Weights(filter)}, filter[4], attributes);
    }
    const VolumeWindow window = *MakeVolumeWindow(attributes, volume, filter);
    const TensorId input = Input({volume[0], window[0].output, window[1].output,
                                  window[2].output, filter[4]});
    return Layer({builder_.Ints(volume), Weights(filter), input}, filter[3],
                 attributes);
  }

  TensorId Matmul() {
    const Shape batch = AnyShape();
    const int depth = Channels();
    Attributes attributes;
    const auto matrices = [&](bool& flag, Shape last) {
      flag = random_.Between(0, 1) == 1;
      if (flag) std::swap(last[0], last[1]);
      Shape shape = Broadcastable({batch.begin(), batch.end() - 1});
      shape.insert(shape.end(), last.begin(), last.end());
      return shape;
    };
    const TensorId left =
        Input(matrices(attributes.adj_x, {Channels(), depth}));
    const TensorId right =
        Weights(matrices(attributes.adj_y, {depth, Channels()}));
    return builder_.Add(code_, {left, right}, attributes);
  }

  TensorId Build() {
    const Shape shape = AnyShape();
    switch (code_) {
      case CONV_2D:
      case DEPTHWISE_CONV_2D:
      case TRANSPOSE_CONV:
        return Convolution();
      case CONV_3D:
      case CONV_3D_TRANSPOSE:
        return VolumeConvolution();
      case FULLY_CONNECTED: {
        const int channels = Channels();
        return Layer({Input(shape), Weights({channels, shape.back()})},
                     channels, Fused());
      }
      case BATCH_MATMUL:
        return Matmul();
      case AVERAGE_POOL_2D:
      case MAX_POOL_2D: {
        Attributes attributes = Window(false);
        attributes.filter_height = random_.Between(1, 5);
        attributes.filter_width = random_.Between(1, 5);
        return builder_.Add(code_, {Input(Image(attributes, Channels()))},
                            attributes);
      }
      case RESIZE_BILINEAR: {
        const int kind = random_.Between(0, 2);
        return builder_.Add(
            code_,
            {Input(Image({}, Channels())),
             builder_.Ints({Channels(), Channels()})},
            {.align_corners = kind == 1, .half_pixel_centers = kind == 2});
      }
      case MEAN:
      case REDUCE_MAX:
      case REDUCE_MIN:
      case REDUCE_PROD:
      case SUM: {
        const int last = static_cast<int>(shape.size()) - 1;
        return builder_.Add(
            code_, {Input(shape), builder_.Ints({random_.Between(0, last),
                                                 random_.Between(0, last)})});
      }
      default:
        break;
    }
    if (FindDescription(code_)->inputs.size() == 2) {
      return builder_.Add(
          code_, {Input(Broadcastable(shape)), Weights(Broadcastable(shape))},
          FindDescription(code_)->fuses_activation ? Fused() : Attributes());
    }
    Attributes attributes = {.approximate = random_.Between(0, 1) == 1};
    attributes.alpha = 0.2F;
    attributes.beta = 0.7F;
    return builder_.Add(
        code_, {Input(shape, static_cast<float>(random_.Pick({1, 4, 100})))},
        attributes);
  }

  OpCode code_;
  Random random_;
  Builder builder_;
  std::vector<Tensor> inputs_;
  Model model_;
};

}  // namespace qcast

#endif  // QCAST_TESTS_KERNELS_RANDOM_CASE_H_
