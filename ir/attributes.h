#ifndef QCAST_IR_ATTRIBUTES_H_
#define QCAST_IR_ATTRIBUTES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "ir/element_type.h"

namespace qcast {

enum class Padding : int8_t { SAME, VALID };
enum class Activation : int8_t {
  NONE,
  RELU,
  RELU_N1_TO_1,
  RELU6,
  TANH,
  SIGN_BIT
};
enum class MirrorMode : int8_t { REFLECT, SYMMETRIC };

// All that qcast reads or sets of an operator beside its operands. Each kind of
// operator uses a few, and leaves the rest at their defaults.
struct Attributes {
  using Ints = std::vector<int64_t>;

  Activation activation = Activation::NONE;

  // Convolutions and pools.
  Padding padding = Padding::SAME;
  int stride_h = 0;
  int stride_w = 0;
  int dilation_h_factor = 1;
  int dilation_w_factor = 1;
  int filter_height = 0;
  int filter_width = 0;
  int depth_multiplier = 0;

  // Matrix products.
  bool adj_x = false;
  bool adj_y = false;
  bool keep_num_dims = false;
  int weights_format = 0;

  // How integer kernels compute.
  bool asymmetric_quantize_inputs = false;
  bool pot_scale_int16 = true;  // Shifts, if the scales are powers of two.
  ElementType quantized_bias_type = ElementType::FLOAT32;

  // Element-wise operators.
  float alpha = 0;
  float beta = 0;
  bool approximate = false;
  ElementType in_data_type = ElementType::FLOAT32;
  ElementType out_data_type = ElementType::FLOAT32;

  // Operators that move, pick or reduce.
  int axis = 0;
  int batch_dims = 0;
  int block_size = 0;
  bool keep_dims = false;
  bool exclusive = false;
  bool reverse = false;
  bool align_corners = false;
  bool half_pixel_centers = false;
  MirrorMode mode = MirrorMode::REFLECT;
  Ints new_shape;
  Ints squeeze_dims;

  // STRIDED_SLICE.
  int begin_mask = 0;
  int end_mask = 0;
  int ellipsis_mask = 0;
  int new_axis_mask = 0;
  int shrink_axis_mask = 0;
  bool offset = false;

  // Recurrent operators.
  float cell_clip = 0;
  float proj_clip = 0;
  int kernel_type = 0;
  int rank = 0;
  bool time_major = false;
  bool diagonal_recurrent_tensors = false;

  // FAKE_QUANT.
  float min = 0;
  float max = 0;
  int num_bits = 0;
  bool narrow_range = false;

  // Calls and variables.
  int cond_subgraph_index = 0;
  int body_subgraph_index = 0;
  int then_subgraph_index = 0;
  int else_subgraph_index = 0;
  int init_subgraph_index = 0;
  int decomposition_subgraph_index = 0;
  std::string name;  // Of a composite.
  std::string container;
  std::string shared_name;

  // StableHLO.
  int comparison_direction = 0;
  int dimension = 0;
  Ints permutation;
  Ints start_indices;
  Ints limit_indices;
  Ints strides;
  Ints edge_padding_low;
  Ints edge_padding_high;
  Ints interior_padding;
};

}  // namespace qcast

#endif  // QCAST_IR_ATTRIBUTES_H_
