#include "ir/shape_rules.h"

namespace qcast::shape_rules {

Result Scalar(const Node& /*node*/) { return One({}); }

// A last axis holds the parts of the wider type.
Result Bitcast(const Node& node) {
  const int from = ByteWidth(node.input(0).type);
  const int to = ByteWidth(node.output().type);
  QCAST_REQUIRE(from > 0 && to > 0 && node.output().quantization == nullptr,
                "its types are not plain numbers");
  Sizes sizes = SizesOf(node.input(0).shape);
  if (from > to) sizes.push_back(from / to);
  if (from < to) {
    QCAST_REQUIRE(!sizes.empty() && sizes.back() == to / from,
                  "its last axis needs the size ", to / from);
    sizes.pop_back();
  }
  return One(sizes);
}

Result HashProjection(const Node& node) {
  constexpr int kSparse = 1;
  constexpr int kDense = 2;
  const Operand& seeds = node.input(0);
  const Operand& items = node.input(1);
  const int type = node.attributes().projection_type;
  QCAST_REQUIRE(type == kSparse || type == kDense,
                "it is neither sparse nor dense");
  QCAST_REQUIRE(seeds.rank() == 2 && seeds.shape[1] <= 32 && items.rank() > 0 &&
                    items.shape[0] > 0,
                "it needs at most 32 seeds for each hash, and some items");
  QCAST_RETURN_IF_ERROR(CheckInput(node, 0, ElementType::FLOAT32));
  QCAST_RETURN_IF_ERROR(CheckInput(node, 2, ElementType::FLOAT32));
  QCAST_RETURN_IF_ERROR(CheckSize(node, 2, items.shape[0]));
  return One({type == kSparse ? seeds.shape[0] : seeds.size()});
}

Result RandomValues(const Node& node) {
  QCAST_RETURN_IF_ERROR(CheckOutputs(node, {ElementType::FLOAT32}));
  return One(node.input(0).Ints());
}

Result RandomClasses(const Node& node) {
  const Shape& logits = node.input(0).shape;
  QCAST_REQUIRE(logits.size() == 2 && logits[1] > 0,
                "its logits are no matrix");
  QCAST_RETURN_IF_ERROR(CheckInput(node, 0, ElementType::FLOAT32));
  QCAST_RETURN_IF_ERROR(CheckSize(node, 1, 1));
  return One({logits[0], node.input(1).Ints()[0]});
}

// Only the file says how many bits there are to be.
Result RandomBits(const Node& node) {
  const Operand& state = node.input(0);
  QCAST_RETURN_IF_ERROR(CheckInput(node, 0, ElementType::UINT64));
  QCAST_REQUIRE((state.size() == 2 || state.size() == 3) &&
                    node.outputs.size() == 2 &&
                    node.output().type == state.type &&
                    ByteWidth(node.output(1).type) >= 4 &&
                    node.output(1).quantization == nullptr,
                "it needs a state of two or three words, and gives that and "
                "integers of 32 or 64 bits");
  return std::vector<Sizes>{SizesOf(state.shape),
                            SizesOf(node.output(1).shape)};
}

}  // namespace qcast::shape_rules
