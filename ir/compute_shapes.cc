#include <algorithm>
#include <cmath>

#include "ir/geometry.h"
#include "ir/recurrent.h"
#include "ir/shape_rules.h"

namespace qcast::shape_rules {
namespace {

ElementType ComputedType(const Operand& operand) {
  return operand.quantization != nullptr ? ElementType::FLOAT32 : operand.type;
}

absl::Status Mismatch(const Operand& input, const Operand& weights) {
  return Invalid("weights of shape ", ToString(weights.shape),
                 " do not fit an input of shape ", ToString(input.shape));
}

Result Image(int batch, const Window& window, int channels) {
  return One({batch, window.rows.output, window.columns.output, channels});
}

// The outputs of the directions lie side by side, or each in its own tensor.
Result Recur(const Node& node,
             absl::StatusOr<LstmSizes> (*sizes_of)(const Node&)) {
  std::vector<Sizes> results;
  for (const Node& direction : Directions(node)) {
    QCAST_ASSIGN_OR_RETURN(const LstmSizes sizes, sizes_of(direction));
    Sizes result = SizesOf(direction.input(0).shape);
    result.back() = sizes.outputs;
    if (results.empty() || !node.attributes().merge_outputs) {
      results.push_back(result);
      continue;
    }
    QCAST_REQUIRE(
        std::equal(result.begin(), result.end() - 1, results[0].begin()),
        "its directions differ in their steps or their batch");
    results[0].back() += sizes.outputs;
  }
  return results;
}

}  // namespace

absl::Status CheckSize(const Node& node, int index, int64_t size) {
  QCAST_REQUIRE(!node.has_input(index) || node.input(index).size() == size,
                "input ", index, " has ", node.input(index).size(),
                " values, not ", size);
  return absl::OkStatus();
}

absl::Status CheckInput(const Node& node, int index, ElementType type) {
  QCAST_REQUIRE(
      !node.has_input(index) || ComputedType(node.input(index)) == type,
      "input ", index, " is not ", ToString(type));
  return absl::OkStatus();
}

absl::Status CheckOutputs(const Node& node,
                          const std::vector<ElementType>& types) {
  QCAST_REQUIRE(node.outputs.size() == types.size(), "it has ",
                node.outputs.size(), " outputs, not ", types.size());
  for (int i = 0; i < std::ssize(types); ++i) {
    const Operand& output = node.output(i);
    QCAST_REQUIRE(ComputedType(output) == types[i], "output ", i, " is not ",
                  ToString(types[i]));
  }
  return absl::OkStatus();
}

Result SameAsInput(const Node& node) {
  return One(SizesOf(node.input(0).shape));
}

Result AlongLastAxis(const Node& node) {
  QCAST_REQUIRE(node.input(0).rank() > 0, "its input is a scalar");
  return SameAsInput(node);
}

Result BroadcastInputs(const Node& node) {
  Shape shape;
  for (const Operand* input : node.inputs) {
    QCAST_ASSIGN_OR_RETURN(shape, Broadcast(shape, input->shape));
  }
  return One(SizesOf(shape));
}

Result Select(const Node& node) {
  const Operand& condition = node.input(0);
  const Shape& shape = node.input(1).shape;
  const bool by_row =
      condition.rank() == 1 && !shape.empty() && condition.shape[0] == shape[0];
  QCAST_REQUIRE(
      node.input(1).size() == node.input(2).size() &&
          (by_row || condition.size() == 1 || condition.shape == shape),
      "the shapes of its inputs differ");
  return One(SizesOf(shape));
}

Result Convolution(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Window window, ConvolutionWindow(node));
  const Shape& input = node.input(0).shape;
  const Shape& filter = node.input(1).shape;
  if (input[3] == 0 || filter[3] == 0 || input[3] % filter[3] != 0 ||
      filter[0] % (input[3] / filter[3]) != 0) {
    return Mismatch(node.input(0), node.input(1));
  }
  QCAST_RETURN_IF_ERROR(CheckSize(node, 2, filter[0]));
  return Image(input[0], window, filter[0]);
}

Result DepthwiseConvolution(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Window window, ConvolutionWindow(node));
  const Shape& input = node.input(0).shape;
  const Shape& filter = node.input(1).shape;
  if (filter[0] != 1 || input[3] == 0 || filter[3] % input[3] != 0) {
    return Mismatch(node.input(0), node.input(1));
  }
  QCAST_RETURN_IF_ERROR(CheckSize(node, 2, filter[3]));
  return Image(input[0], window, filter[3]);
}

Result TransposedConvolution(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Window window, TransposedWindow(node));
  const Shape& filter = node.input(1).shape;
  const Shape& input = node.input(2).shape;
  if (input[3] != filter[3]) return Mismatch(node.input(2), node.input(1));
  QCAST_RETURN_IF_ERROR(CheckSize(node, 3, filter[0]));
  return One({input[0], window.rows.input, window.columns.input, filter[0]});
}

Result VolumeConvolution(const Node& node) {
  const Shape& input = node.input(0).shape;
  const Shape& filter = node.input(1).shape;
  QCAST_ASSIGN_OR_RETURN(const VolumeWindow window,
                         MakeVolumeWindow(node.attributes(), input, filter));
  if (input[4] != filter[3]) return Mismatch(node.input(0), node.input(1));
  QCAST_RETURN_IF_ERROR(CheckSize(node, 2, filter[4]));
  return One({input[0], window[0].output, window[1].output, window[2].output,
              filter[4]});
}

Result TransposedVolumeConvolution(const Node& node) {
  const Shape& filter = node.input(1).shape;
  QCAST_ASSIGN_OR_RETURN(const Shape output,
                         CheckedShape(node.input(0).Ints()));
  QCAST_ASSIGN_OR_RETURN(const VolumeWindow window,
                         MakeVolumeWindow(node.attributes(), output, filter));
  const Shape input = {output[0], window[0].output, window[1].output,
                       window[2].output, filter[4]};
  QCAST_REQUIRE(node.input(2).shape == input && output[4] == filter[3],
                "its weights do not take ", ToString(node.input(2).shape),
                " to ", ToString(output));
  QCAST_RETURN_IF_ERROR(CheckSize(node, 3, filter[3]));
  return One(SizesOf(output));
}

Result FullyConnected(const Node& node) {
  const Operand& input = node.input(0);
  const Shape& weights = node.input(1).shape;
  if (node.attributes().weights_format != 0) {
    return Unsupported("its weights are shuffled");
  }
  if (weights.size() != 2 || weights[1] == 0 || input.rank() == 0 ||
      input.size() % weights[1] != 0) {
    return Mismatch(input, node.input(1));
  }
  QCAST_RETURN_IF_ERROR(CheckSize(node, 2, weights[0]));
  if (!node.attributes().keep_num_dims) {
    return One({input.size() / weights[1], weights[0]});
  }
  if (input.shape.back() != weights[1]) return Mismatch(input, node.input(1));
  Sizes sizes = SizesOf(input.shape);
  sizes.back() = weights[0];
  return One(sizes);
}

Result BatchMatmul(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const MatrixProduct product, BatchProduct(node));
  Sizes sizes = SizesOf(product.batch);
  sizes.insert(sizes.end(), {product.rows, product.columns});
  return One(sizes);
}

Result Pool(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Window window, PoolWindow(node));
  return Image(node.input(0).shape[0], window, node.input(0).shape[3]);
}

Result Resize(const Node& node) {
  const Operand& input = node.input(0);
  const Sizes size = node.input(1).Ints();
  QCAST_REQUIRE(input.rank() == 4 && input.size() > 0 && size.size() == 2,
                "it needs an image, a height and a width");
  return One({input.shape[0], size[0], size[1], input.shape[3]});
}

Result Reduce(const Node& node) {
  const Operand& input = node.input(0);
  QCAST_ASSIGN_OR_RETURN(const auto reduced, AxisFlags(input, node.input(1)));
  Sizes sizes;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (!reduced[axis]) {
      sizes.push_back(input.shape[axis]);
    } else if (node.attributes().keep_dims) {
      sizes.push_back(1);
    }
  }
  return One(sizes);
}

Result ArgReduce(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const int axis,
                         ScalarAxis(node.input(1), node.input(0).rank()));
  QCAST_REQUIRE(node.input(0).shape[axis] > 0, "its axis is empty");
  return Reduce(node);
}

Result Cumulate(const Node& node) {
  QCAST_RETURN_IF_ERROR(
      ScalarAxis(node.input(1), node.input(0).rank()).status());
  return SameAsInput(node);
}

Result TopK(const Node& node) {
  Sizes sizes = SizesOf(node.input(0).shape);
  const Sizes k = node.input(1).Ints();
  QCAST_REQUIRE(!sizes.empty() && k.size() == 1 && k[0] <= sizes.back(),
                "k does not fit the last axis");
  sizes.back() = k[0];
  return std::vector<Sizes>(2, sizes);
}

Result ShapeOf(const Node& node) { return One({node.input(0).rank()}); }

Result Sequence(const Node& node) {
  std::vector<double> values;  // Start, limit and step.
  for (const Operand* input : node.inputs) {
    QCAST_REQUIRE(input->size() == 1, "its bounds are not single numbers");
    VisitElementType(input->type, [&]<typename T>(T) {
      values.push_back(static_cast<double>(*input->as<T>()));
    });
  }
  QCAST_REQUIRE(values.size() == 3, "its bounds are not numbers");
  double count = (values[1] - values[0]) / values[2];
  if (node.input(0).type == ElementType::FLOAT32) {
    count = static_cast<float>(count);
  }
  QCAST_REQUIRE(count >= 0 && count <= kMaxElements, "its step is wrong");
  return One({static_cast<int64_t>(std::ceil(count))});
}

Result Positions(const Node& node) {
  const Operand& input = node.input(0);
  int64_t zeros = 0;
  VisitElementType(input.type, [&]<typename T>(T) {
    zeros = std::count(input.as<T>(), input.as<T>() + input.size(), 0);
  });
  return One({input.size() - zeros, input.rank()});
}

Result BroadcastRank(const Node& node) {
  return One({std::max(node.input(0).size(), node.input(1).size())});
}

Result OneHot(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const int axis, CheckedAxis(node.attributes().axis,
                                                     node.input(0).rank() + 1));
  for (const int scalar : {1, 2, 3}) {
    QCAST_RETURN_IF_ERROR(CheckSize(node, scalar, 1));
  }
  Sizes sizes = SizesOf(node.input(0).shape);
  sizes.insert(sizes.begin() + axis, node.input(1).Ints()[0]);
  return One(sizes);
}

Result Lstm(const Node& node) { return Recur(node, SizesOfLstm); }

Result Rnn(const Node& node) { return Recur(node, SizesOfRnn); }

Result Svdf(const Node& node) {
  const Shape& input = node.input(0).shape;
  const Shape& features = node.input(svdf::kFeatureWeights).shape;
  const Shape& time = node.input(svdf::kTimeWeights).shape;
  const int rank = node.attributes().rank;
  QCAST_REQUIRE(input.size() == 2 && features.size() == 2 && time.size() == 2 &&
                    features[1] == input[1] && time[0] == features[0] &&
                    time[1] > 0 && rank > 0 && features[0] % rank == 0 &&
                    node.has_input(svdf::kState),
                "its weights do not fit its input and its rank");
  QCAST_RETURN_IF_ERROR(CheckSize(node, svdf::kBias, features[0] / rank));
  QCAST_RETURN_IF_ERROR(
      CheckSize(node, svdf::kState, input[0] * NumElements(time)));
  return One({input[0], features[0] / rank});
}

}  // namespace qcast::shape_rules
