#include "formats/tflite/implied.h"

#include <flatbuffers/flexbuffers.h>

#include <cstring>

#include "ir/op_description.h"

namespace qcast {
namespace {

using enum OpCode;

// MediaPipe's pools store the C struct of LiteRT's own.
bool ReadPool(const Buffer& bytes, Attributes& attributes) {
  struct {
    int32_t padding;  // 1 is SAME and 2 is VALID: one more than in the schema.
    int32_t stride_width;
    int32_t stride_height;
    int32_t filter_width;
    int32_t filter_height;
    int32_t activation;
  } pool{};
  if (bytes.size() < sizeof(pool)) return false;
  std::memcpy(&pool, bytes.data(), sizeof(pool));
  if (pool.padding < 1 || pool.padding > 2) return false;
  attributes = {.activation = static_cast<Activation>(pool.activation),
                .padding = static_cast<Padding>(pool.padding - 1),
                .stride_h = pool.stride_height,
                .stride_w = pool.stride_width,
                .filter_height = pool.filter_height,
                .filter_width = pool.filter_width};
  return true;
}

template <typename List>
std::vector<double> NumbersIn(const List& list) {
  std::vector<double> numbers;
  for (size_t i = 0; i < list.size(); ++i) {
    if (list[i].IsNumeric()) numbers.push_back(list[i].AsDouble());
  }
  return numbers;
}

// The others store a FlexBuffer's map.
bool ReadSettings(const Buffer& stored, Attributes& attributes) {
  // Real ones take under a kilobyte, and entries may share one long list.
  constexpr size_t kMostBytes = 1 << 14;
  if (stored.size() == 0 || stored.size() > kMostBytes) return false;
  // The copy is aligned.
  const std::vector<uint8_t> bytes(stored.data(),
                                   stored.data() + stored.size());
  std::vector<uint8_t> visited;
  if (!flexbuffers::VerifyBuffer(bytes.data(), bytes.size(), &visited) ||
      !flexbuffers::GetRoot(bytes).IsMap()) {
    return false;
  }
  const flexbuffers::Map map = flexbuffers::GetRoot(bytes).AsMap();
  const flexbuffers::TypedVector keys = map.Keys();
  const flexbuffers::Vector values = map.Values();
  for (size_t i = 0; i < keys.size(); ++i) {
    const flexbuffers::Reference value = values[i];
    attributes.settings[keys[i].AsKey()] =
        value.IsNumeric() || value.IsBool() ? std::vector{value.AsDouble()}
        : value.IsTypedVector()             ? NumbersIn(value.AsTypedVector())
                                            : NumbersIn(value.AsVector());
  }
  return true;
}

Reducer ReducerOf(const Subgraph& region) {
  if (region.operators.empty()) return Reducer::REPLACE;
  // clang-format off
  switch (region.operators.size() == 1 ? region.operators[0].code : CUSTOM) {
    case ADD: case STABLEHLO_ADD: return Reducer::ADD;
    case MUL: case STABLEHLO_MULTIPLY: return Reducer::MUL;
    case MINIMUM: case STABLEHLO_MINIMUM: return Reducer::MINIMUM;
    case MAXIMUM: case STABLEHLO_MAXIMUM: return Reducer::MAXIMUM;
    case LOGICAL_AND: case STABLEHLO_AND: return Reducer::ALL;
    case LOGICAL_OR: case STABLEHLO_OR: return Reducer::ANY;
    default: return Reducer::UNSUPPORTED;
  }
  // clang-format on
}

}  // namespace

void RecognizeCustom(Operator& op) {
  const std::optional<OpCode> code = FindCustom(op.custom_code);
  if (!code || !CheckOperands(*FindDescription(*code), op).ok()) return;
  // Their first versions computed something else.
  const bool is_transform = code == LANDMARKS_TO_MATRIX ||
                            code == TRANSFORM_LANDMARKS ||
                            code == TRANSFORM_BILINEAR;
  if (is_transform && op.version != 2) return;
  const bool is_pool = code == MAX_POOL_WITH_ARGMAX || code == MAX_UNPOOL;
  if (code == TRANSFORM_LANDMARKS ||  // It has no options.
      (is_pool ? ReadPool : ReadSettings)(op.custom_options, op.attributes)) {
    op.code = *code;
  }
}

void ReadRegions(Model& model) {
  for (Subgraph& graph : model.subgraphs) {
    for (Operator& op : graph.operators) {
      const int index = op.code == STABLEHLO_SCATTER
                            ? op.attributes.update_computation_subgraph_index
                        : op.code == STABLEHLO_REDUCE_WINDOW
                            ? op.attributes.body_subgraph_index
                            : 0;
      if (index <= 0 || index >= std::ssize(model.subgraphs)) continue;
      model.subgraphs[index].is_region = true;
      op.attributes.region = ReducerOf(model.subgraphs[index]);
    }
  }
}

}  // namespace qcast
