#ifndef QCAST_IR_ATTRIBUTES_H_
#define QCAST_IR_ATTRIBUTES_H_

#include <cstdint>
#include <map>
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
enum class Combiner : int8_t { SUM, MEAN, SQRTN };
// How an operator joins a new value with the one that it has.
enum class Reducer : int8_t {
  UNSUPPORTED,
  ADD,
  MUL,
  MINIMUM,
  MAXIMUM,
  ALL,
  ANY,
  REPLACE  // This one is not in the schema.
};

// All that qcast reads or sets of an operator beside its operands. Each kind of
// operator uses a few, and leaves the rest at their defaults.
struct Attributes {
  using Ints = std::vector<int64_t>;

  Activation activation = Activation::NONE;

  // Convolutions and pools.
  Padding padding = Padding::SAME;
  int stride_d = 0;
  int stride_h = 0;
  int stride_w = 0;
  int dilation_d_factor = 1;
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
  std::vector<float> boundaries;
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
  int seq_dim = 0;
  int batch_dim = 0;
  Combiner combiner = Combiner::SUM;
  Reducer reduce_function = Reducer::UNSUPPORTED;

  // LOCAL_RESPONSE_NORMALIZATION, beside alpha and beta.
  int radius = 0;
  float bias = 0;

  // Random numbers and hashes.
  int64_t seed = 0;
  int64_t seed2 = 0;
  int algorithm = 0;
  int projection_type = 0;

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
  bool merge_outputs = false;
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
  Ints branch_subgraph_indices;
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
  int index_vector_dim = 0;
  Ints offset_dims;
  Ints collapsed_slice_dims;
  Ints start_index_map;
  Ints slice_sizes;
  Ints update_window_dims;
  Ints inserted_window_dims;
  Ints scatter_dims_to_operand_dims;
  int update_computation_subgraph_index = 0;
  Ints window_dimensions;
  Ints window_strides;
  Ints base_dilations;
  Ints window_dilations;
  Ints window_padding;
  // What the operator's region computes. The reader works it out.
  Reducer region = Reducer::UNSUPPORTED;

  // The numbers and lists among a custom operator's options, by name.
  std::map<std::string, std::vector<double>> settings;
};

}  // namespace qcast

#endif  // QCAST_IR_ATTRIBUTES_H_
