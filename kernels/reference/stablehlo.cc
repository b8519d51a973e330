// The operators of StableHLO that stay as they are, and their special cases.

#include "ir/stablehlo.h"

#include "kernels/loops.h"
#include "kernels/reference/kernels.h"
#include "kernels/reference/places.h"

namespace qcast::reference {
namespace {

using Ints = std::vector<int64_t>;

// Calls visit with the coordinates of each element, in order.
template <typename Visit>
void ForEachPlace(const Shape& shape, const Visit& visit) {
  Ints at(shape.size());
  for (int64_t left = NumElements(shape); left > 0; --left) {
    visit(at);
    for (size_t axis = at.size(); axis-- > 0;) {
      if (++at[axis] < shape[axis]) break;
      at[axis] = 0;
    }
  }
}

int64_t PlaceIn(const Shape& shape, const Ints& coordinates) {
  int64_t place = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (coordinates[axis] < 0 || coordinates[axis] >= shape[axis])
      return kNowhere;
    place = place * shape[axis] + coordinates[axis];
  }
  return place;
}

// Where each element of the windows lies in the first input. A gather moves a
// window that would stick out, and a scatter drops what does.
absl::StatusOr<Ints> PlacesOfWindows(const Node& node, bool moves_windows) {
  QCAST_ASSIGN_OR_RETURN(const IndexedWindows windows,
                         IndexedWindows::Of(node));
  const Shape& input = node.input(0).shape;
  const Ints indices = node.input(1).Ints();
  Ints places;
  Ints target;
  ForEachPlace(
      {windows.shape.begin(), windows.shape.end()}, [&](const Ints& at) {
        target.assign(input.size(), 0);
        int64_t index = 0;
        for (size_t axis = 0; axis < at.size(); ++axis) {
          index += at[axis] * windows.index_strides[axis];
          if (windows.input_axes[axis] >= 0)
            target[windows.input_axes[axis]] = at[axis];
        }
        for (const int64_t axis : windows.indexed) {
          target[axis] +=
              moves_windows
                  ? std::clamp<int64_t>(indices[index], 0,
                                        input[axis] - windows.sizes[axis])
                  : std::clamp(indices[index], -kMaxElements, kMaxElements);
          index += windows.vector_stride;
        }
        places.push_back(PlaceIn(input, target));
      });
  return places;
}

absl::Status HloGather(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Ints places,
                         PlacesOfWindows(node, /*moves_windows=*/true));
  const int64_t width = ByteWidth(node.output().type);
  char* result = node.output().as<char>();
  for (const int64_t place : places) {
    result =
        std::copy_n(node.input(0).as<char>() + place * width, width, result);
  }
  return absl::OkStatus();
}

absl::Status Scatter(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Ints places,
                         PlacesOfWindows(node, /*moves_windows=*/false));
  std::copy_n(node.input(0).as<char>(), node.input(0).num_bytes(),
              node.output().as<char>());
  ScatterRows(node.input(2), places, node.attributes().region, node.output());
  return absl::OkStatus();
}

void SpreadOut(const Operand& input, const Operand& padding,
               const Spread& spread, const Operand& output) {
  Ints places;
  Ints target(input.rank());
  ForEachPlace(input.shape, [&](const Ints& at) {
    for (size_t axis = 0; axis < at.size(); ++axis) {
      target[axis] = spread.starts[axis] + at[axis] * spread.steps[axis];
    }
    places.push_back(PlaceIn(spread.shape, target));
  });
  Fill(padding, output);
  ScatterRows(input, places, Reducer::REPLACE, output);
}

absl::Status HloPad(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const Spread spread, Spread::Of(node));
  SpreadOut(node.input(0), *node.inputs.back(), spread, node.output());
  return absl::OkStatus();
}

// The second input both pads and starts each reduction.
absl::Status ReduceWindows(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const SlidingWindows windows,
                         SlidingWindows::Of(node));
  const Operand& output = node.output();
  Block block;
  Operand padded = {.type = output.type, .shape = windows.spread.shape};
  padded.data = block.Reserve(padded.num_bytes());
  SpreadOut(node.input(0), node.input(1), windows.spread, padded);
  Fill(node.input(1), output);

  // Over the output's axes, and within them over the window's.
  Shape shape = output.shape;
  Strides to = StridesOf(output.shape);
  Strides from = StridesOf(padded.shape);
  for (int axis = 0; axis < output.rank(); ++axis) {
    shape.push_back(static_cast<int>(windows.sizes[axis]));
    to.push_back(0);
    from.push_back(from[axis] * windows.dilations[axis]);
    from[axis] *= windows.strides[axis];
  }
  const StridedLoop<2> loop(shape, {to, from});
  VisitElementType(output.type, [&]<typename T>(T) {
    loop.ForEach([&](const auto& at) {
      T& result = output.as<T>()[at[0]];
      result = Reduce(windows.reducer, result, padded.as<T>()[at[1]]);
    });
  });
  return absl::OkStatus();
}

absl::Status HloJoin(const Node& node, Reducer reducer) {
  const StridedLoop<3> loop = BinaryLoop(node);
  VisitElementType(node.output().type, [&]<typename T>(T) {
    loop.ForEach([&](const auto& at) {
      node.output().as<T>()[at[0]] = Reduce(
          reducer, node.input(0).as<T>()[at[1]], node.input(1).as<T>()[at[2]]);
    });
  });
  return absl::OkStatus();
}

template <Reducer kReducer>
absl::Status HloBinary(const Node& node) {
  return HloJoin(node, kReducer);
}

}  // namespace

std::vector<Entry> StablehloKernels() {
  using enum OpCode;
  return {{STABLEHLO_ADD, HloBinary<Reducer::ADD>},
          {STABLEHLO_MULTIPLY, HloBinary<Reducer::MUL>},
          {STABLEHLO_MAXIMUM, HloBinary<Reducer::MAXIMUM>},
          {STABLEHLO_MINIMUM, HloBinary<Reducer::MINIMUM>},
          {STABLEHLO_GATHER, HloGather},
          {STABLEHLO_SCATTER, Scatter},
          {STABLEHLO_PAD, HloPad},
          {DILATE, HloPad},
          {STABLEHLO_REDUCE_WINDOW, ReduceWindows},
          {REDUCE_WINDOW, ReduceWindows}};
}

}  // namespace qcast::reference
