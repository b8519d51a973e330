#include "formats/tflite/fields.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "formats/tflite/flatbuffer.h"
#include "quant/dense.h"

namespace qcast {
namespace {

using Tables = Table::Tables;

template <typename... T>
using MemberOfAny = std::variant<T Attributes::*...>;
using OptionMember =
    MemberOfAny<bool, int, int64_t, float, std::string, Attributes::Ints,
                Table::Reals, Activation, Padding, MirrorMode, Combiner,
                Reducer, ElementType>;

#define QCAST_FIELD(name) {#name, &Attributes::name}
// clang-format off
constexpr std::pair<const char*, OptionMember> kFields[] = {
    {"fused_activation_function", &Attributes::activation},
    QCAST_FIELD(padding), QCAST_FIELD(stride_h),
    QCAST_FIELD(stride_w), QCAST_FIELD(dilation_h_factor),
    QCAST_FIELD(dilation_w_factor), QCAST_FIELD(filter_height),
    QCAST_FIELD(filter_width), QCAST_FIELD(depth_multiplier),
    QCAST_FIELD(adj_x), QCAST_FIELD(adj_y),
    QCAST_FIELD(keep_num_dims), QCAST_FIELD(weights_format),
    QCAST_FIELD(asymmetric_quantize_inputs), QCAST_FIELD(pot_scale_int16),
    QCAST_FIELD(quantized_bias_type), QCAST_FIELD(alpha),
    QCAST_FIELD(beta), QCAST_FIELD(approximate),
    QCAST_FIELD(in_data_type), QCAST_FIELD(out_data_type),
    QCAST_FIELD(axis), QCAST_FIELD(batch_dims),
    QCAST_FIELD(block_size), QCAST_FIELD(keep_dims),
    QCAST_FIELD(exclusive), QCAST_FIELD(reverse),
    QCAST_FIELD(align_corners), QCAST_FIELD(half_pixel_centers),
    QCAST_FIELD(mode), QCAST_FIELD(new_shape),
    QCAST_FIELD(squeeze_dims), QCAST_FIELD(begin_mask),
    QCAST_FIELD(end_mask), QCAST_FIELD(ellipsis_mask),
    QCAST_FIELD(new_axis_mask), QCAST_FIELD(shrink_axis_mask),
    QCAST_FIELD(offset), QCAST_FIELD(cell_clip),
    QCAST_FIELD(proj_clip), QCAST_FIELD(kernel_type),
    QCAST_FIELD(rank), QCAST_FIELD(time_major),
    QCAST_FIELD(diagonal_recurrent_tensors), QCAST_FIELD(min),
    QCAST_FIELD(max), QCAST_FIELD(num_bits),
    QCAST_FIELD(narrow_range), QCAST_FIELD(cond_subgraph_index),
    QCAST_FIELD(body_subgraph_index), QCAST_FIELD(then_subgraph_index),
    QCAST_FIELD(else_subgraph_index), QCAST_FIELD(init_subgraph_index),
    QCAST_FIELD(decomposition_subgraph_index), QCAST_FIELD(name),
    QCAST_FIELD(container), QCAST_FIELD(shared_name),
    QCAST_FIELD(comparison_direction), QCAST_FIELD(dimension),
    QCAST_FIELD(permutation), QCAST_FIELD(start_indices),
    QCAST_FIELD(limit_indices), QCAST_FIELD(strides),
    QCAST_FIELD(edge_padding_low), QCAST_FIELD(edge_padding_high),
    QCAST_FIELD(interior_padding), QCAST_FIELD(stride_d),
    QCAST_FIELD(dilation_d_factor), QCAST_FIELD(boundaries),
    QCAST_FIELD(seq_dim), QCAST_FIELD(batch_dim),
    QCAST_FIELD(combiner), QCAST_FIELD(reduce_function),
    QCAST_FIELD(radius), QCAST_FIELD(bias),
    QCAST_FIELD(seed), QCAST_FIELD(seed2),
    QCAST_FIELD(algorithm), {"type", &Attributes::projection_type},
    QCAST_FIELD(merge_outputs), QCAST_FIELD(branch_subgraph_indices),
    QCAST_FIELD(index_vector_dim), QCAST_FIELD(offset_dims),
    QCAST_FIELD(collapsed_slice_dims), QCAST_FIELD(start_index_map),
    QCAST_FIELD(slice_sizes), QCAST_FIELD(update_window_dims),
    QCAST_FIELD(inserted_window_dims), QCAST_FIELD(scatter_dims_to_operand_dims),
    QCAST_FIELD(update_computation_subgraph_index), QCAST_FIELD(window_dimensions),
    QCAST_FIELD(window_strides), QCAST_FIELD(base_dilations),
    QCAST_FIELD(window_dilations), {"padding", &Attributes::window_padding},};
// clang-format on

// How a Table holds an attribute of that type.
template <typename T>
using Stored =
    std::conditional_t<std::is_integral_v<T> || std::is_enum_v<T>, int64_t, T>;

Attributes AttributesIn(const Table& options) {
  Attributes attributes;
  for (const auto& [name, any] : kFields) {
    std::visit(
        [&, name = name]<typename T>(T Attributes::* member) {
          if (const auto* value = options.Find<Stored<T>>(name))
            attributes.*member = static_cast<T>(*value);
        },
        any);
  }
  return attributes;
}

Table OptionsIn(const Table& stored) {
  for (const char* field : {"builtin_options_2", "builtin_options"}) {
    if (const auto* options = stored.Find<Tables>(field)) return options->at(0);
  }
  return {};
}

// XNNPACK reads options without checking that they are there, so an operator
// gets them even if all are at their defaults.
Table NewOptions(OpCode code) {
  if (code == OpCode::RESHAPE) return {};  // Its second input says the same.
  Table options(OptionsType(code));
  if (code == OpCode::SHAPE) {
    options.Set("out_type", static_cast<int64_t>(ElementType::INT32));
  }
  return options;
}

Range RangeIn(const Table& parameters) {
  const Range range = {
      FindExtremes(parameters.Get<Table::Reals>("min")).range.min,
      FindExtremes(parameters.Get<Table::Reals>("max")).range.max};
  return range.empty() ? Range() : range;
}

constexpr const char* kParameterTensors[] = {"scales", "zero_points"};

}  // namespace

bool IsOutputType(const std::string& field) {
  return field == "output_type" || field == "out_type" ||
         field == "idx_out_type";
}

std::string OptionsType(OpCode code) {
  using enum OpCode;
  // clang-format off
  switch (code) {
    case UNIDIRECTIONAL_SEQUENCE_RNN: return "SequenceRNNOptions";
    case DYNAMIC_UPDATE_SLICE: return "DynamicUpdateSliceOptions";
    case L2_NORMALIZATION: return "L2NormOptions";
    case CONV_3D_TRANSPOSE: return "Conv3DOptions";
    case AVERAGE_POOL_2D: case L2_POOL_2D: case MAX_POOL_2D:
      return "Pool2DOptions";
    case MULTINOMIAL: case RANDOM_STANDARD_NORMAL: case RANDOM_UNIFORM:
      return "RandomOptions";
    case MEAN: case REDUCE_ALL: case REDUCE_ANY: case REDUCE_MAX:
    case REDUCE_MIN: case REDUCE_PROD: case SUM:
      return "ReducerOptions";
    default: return FindTableType(ToString(code) + "Options");
  }
  // clang-format on
}

// The format has two unions of option tables. The second began with StableHLO.
const char* OptionsField(const Table& options) {
  const std::string& type = options.type();
  const bool second = type.starts_with("Stable") || type == "DilateOptions" ||
                      type == "ReduceWindowOptions";
  return second ? "builtin_options_2" : "builtin_options";
}

void SetOptions(const Subgraph& graph, Table options, Operator& op) {
  for (const FieldInfo& field : FieldsOf(options.type())) {
    const std::string& name = field.name;
    if (IsOutputType(name) && !op.outputs.empty()) {
      options.Set(name,
                  static_cast<int>(graph.tensors[op.outputs.back()].type));
    }
    if (name == "values_count") options.Set(name, std::ssize(op.inputs));
  }
  if (options.type().empty()) return;
  op.extras =
      Extras::Of(Table("Operator").Set(OptionsField(options), Tables{options}));
}

void ReadAttributes(const Table& stored, Operator& op) {
  op.attributes = AttributesIn(OptionsIn(stored));
}

Table OptionsOf(const Operator& op) {
  const auto* stored = op.extras.As<Table>();
  Table options = stored != nullptr ? OptionsIn(*stored) : NewOptions(op.code);
  if (IsCustom(op.code)) return options;  // Its attributes are in its bytes.
  const Attributes before = AttributesIn(options);
  for (const auto& [name, any] : kFields) {
    std::visit(
        [&, name = name]<typename T>(T Attributes::* member) {
          if (op.attributes.*member == before.*member) return;
          if (options == Table()) options = NewOptions(op.code);
          options.Set(name, static_cast<Stored<T>>(op.attributes.*member));
        },
        any);
  }
  return options;
}

void ReadRareFields(const Table& stored, Tensor& tensor) {
  tensor.has_rank = stored.Bool("has_rank");
  tensor.is_sparse = stored.Find<Tables>("sparsity") != nullptr;
  tensor.is_external = stored.Bool("external_buffer");
  const Table parameters = stored.Get<Tables>("quantization", Tables(1))[0];
  const auto details = parameters.Get<Tables>("details");
  tensor.stored_range = RangeIn(parameters);
  tensor.has_other_quantization =
      !details.empty() || !parameters.Get<Table::Reals>("scale").empty();
  tensor.parameter_tensors.clear();
  for (const char* field : kParameterTensors) {
    if (!details.empty() && details[0].Int(field, kNoTensor) != kNoTensor)
      tensor.parameter_tensors.push_back(details[0].Int(field));
  }
}

Table WriteRareFields(const Tensor& tensor) {
  Table stored = StoredTable(tensor.extras, "Tensor");
  stored.Set("has_rank", tensor.has_rank);
  if (!tensor.is_sparse) stored.Erase("sparsity");
  Table parameters =
      stored.Get<Tables>("quantization", {Table("QuantizationParameters")})[0];
  const Range& range = tensor.stored_range;
  if (range == RangeIn(parameters) && tensor.parameter_tensors.empty())
    return stored;
  if (range != RangeIn(parameters)) {
    parameters.Set("min", Table::Reals{range.min})
        .Set("max", Table::Reals{range.max});
  }
  auto id = tensor.parameter_tensors.begin();
  for (Table& details : parameters.Get<Tables>("details")) {
    for (const char* field : kParameterTensors) {
      if (details.Int(field, kNoTensor) != kNoTensor) details.Set(field, *id++);
    }
    parameters.Set("details", Tables{details});
  }
  return stored.Set("quantization", Tables{parameters});
}

Table StoredTable(const Extras& extras, const char* type) {
  const auto* stored = extras.As<Table>();
  return stored != nullptr ? *stored : Table(type);
}

}  // namespace qcast
