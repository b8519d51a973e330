#include "data/text/decoder.h"

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "data/text/token_ports.h"
#include "ir/control_flow.h"
#include "ir/edit.h"

namespace qcast {
namespace {

constexpr int kNone = Decoder::kNone;

int IndexOf(const std::vector<std::string>& names, const std::string& name) {
  const auto place = std::ranges::find(names, name);
  return place == names.end() ? kNone : static_cast<int>(place - names.begin());
}

// Positions in the order of their names, which converters do not shuffle.
std::multimap<std::string, int> ByName(const std::vector<std::string>& names) {
  std::multimap<std::string, int> positions;
  for (int i = 0; i < std::ssize(names); ++i) positions.emplace(names[i], i);
  return positions;
}

class Finder {
 public:
  explicit Finder(const Model& model)
      : model_(model), points_(EntryPoints(model)) {}

  absl::StatusOr<Decoder> Run() && {
    QCAST_REQUIRE(!AccessesVariables(model_),
                  "it keeps its state in variables");
    for (const EntryPoint& point : points_) {
      const std::optional<TokenPorts> ports = FindTokenPorts(model_, point);
      if (!ports) continue;
      const int64_t length = InputOf(point, ports->tokens).num_elements();
      if (decoder_.decode.length > 0 && decoder_.decode.length <= length)
        continue;
      decoder_.decode = Start(point, ports->tokens);
      decoder_.logits = ports->logits;
      decoder_.vocabulary = OutputOf(point, ports->logits).shape.back();
    }
    Decoder::Entry& decode = decoder_.decode;
    QCAST_REQUIRE(decode.length > 0, "no signature maps token ids to logits");
    FindCaches(decode);
    decoder_.has_cache = !decoder_.states.empty();
    FindEncoder();
    QCAST_RETURN_IF_ERROR(GuessRest(decode));
    QCAST_REQUIRE(
        decoder_.has_cache ? decode.length == 1 : decoder_.encoder.has_value(),
        "no signature decodes one token with a cache");
    decoder_.context = decoder_.has_cache ? CacheLength() : decode.length;
    if (decoder_.has_cache && !decoder_.encoder) FindPrefills();
    return std::move(decoder_);
  }

 private:
  const Subgraph& GraphOf(const EntryPoint& point) const {
    return model_.subgraphs[point.subgraph];
  }
  const Tensor& InputOf(const EntryPoint& point, int position) const {
    return GraphOf(point).tensors[GraphOf(point).inputs[position]];
  }
  const Tensor& OutputOf(const EntryPoint& point, int position) const {
    return GraphOf(point).tensors[GraphOf(point).outputs[position]];
  }
  static bool IsOpen(const Decoder::Input& input) {
    return !input.kind && input.state == kNone && input.encoder_input == kNone;
  }

  Decoder::Entry Start(const EntryPoint& point, int tokens) const {
    Decoder::Entry entry = {point, 0,
                            std::vector<Decoder::Input>(point.inputs.size()),
                            std::vector(point.outputs.size(), kNone)};
    if (tokens == kNone) return entry;
    entry.length = static_cast<int>(InputOf(point, tokens).num_elements());
    entry.inputs[tokens].kind = TextInput::kTokens;
    return entry;
  }

  // Lets an input take the output of `from` that has its name, or with
  // `by_shape` the first that fits.
  void Link(Decoder::Entry& from, Decoder::Entry& to, int position,
            bool by_shape) {
    const std::string& name = to.point.inputs[position];
    for (const auto& [output_name, output] : ByName(from.point.outputs)) {
      if (!IsOpen(to.inputs[position])) return;
      if (from.states[output] != kNone || (!by_shape && output_name != name) ||
          (&from == &decoder_.decode && output == decoder_.logits) ||
          OutputOf(from.point, output).shape !=
              InputOf(to.point, position).shape)
        continue;
      if (IndexOf(decoder_.states, name) == kNone)
        decoder_.states.push_back(name);
      from.states[output] = to.inputs[position].state =
          IndexOf(decoder_.states, name);
    }
  }

  void FindCaches(Decoder::Entry& entry) {
    for (const bool by_shape : {false, true}) {
      for (const auto& [name, position] : ByName(entry.point.inputs)) {
        if (!by_shape || IsCache(name) || absl::StrContains(name, "past"))
          Link(entry, entry, position, by_shape);
      }
    }
  }

  // It makes what `decode` reads and does not make itself.
  void FindEncoder() {
    Decoder::Entry& decode = decoder_.decode;
    for (const EntryPoint& point : points_) {
      const auto is_state = [&](const std::string& name) {
        return IndexOf(decoder_.states, name) != kNone;
      };
      if (point.subgraph == decode.point.subgraph ||
          FindTokenPorts(model_, point) ||
          std::ranges::any_of(point.inputs, is_state))
        continue;
      Decoder::Entry encoder = Start(point, kNone);
      for (const bool by_shape : {false, true}) {
        for (const auto& [name, position] : ByName(decode.point.inputs))
          Link(encoder, decode, position, by_shape);
      }
      if (std::ranges::count(encoder.states, kNone) ==
          std::ssize(encoder.states))
        continue;
      // Such as the mask of the encoder's padding.
      for (int i = 0; i < std::ssize(point.inputs); ++i) {
        encoder.inputs[i].encoder_input = i;
        const int own = IndexOf(decode.point.inputs, point.inputs[i]);
        if (own != kNone && IsOpen(decode.inputs[own]) &&
            !IsPosition(point.inputs[i]) &&
            InputOf(decode.point, own).shape == InputOf(point, i).shape)
          decode.inputs[own].encoder_input = i;
      }
      decoder_.encoder = std::move(encoder);
      return;
    }
  }

  absl::Status GuessRest(Decoder::Entry& entry) const {
    for (int i = 0; i < std::ssize(entry.inputs); ++i) {
      if (!IsOpen(entry.inputs[i])) continue;
      const std::string& name = entry.point.inputs[i];
      entry.inputs[i].kind =
          GuessTextInput(name, InputOf(entry.point, i), entry.length);
      QCAST_REQUIRE(entry.inputs[i].kind && !IsCache(name),
                    "qcast cannot tell what input '", name, "' of signature '",
                    entry.point.key, "' is to hold");
    }
    return absl::OkStatus();
  }

  // The width of a mask, or else the size of the axis along which a cache is
  // updated.
  int CacheLength() const {
    const Decoder::Entry& decode = decoder_.decode;
    const Subgraph& graph = GraphOf(decode.point);
    int length = 0;
    for (int i = 0; i < std::ssize(decode.inputs); ++i) {
      const Tensor& input = InputOf(decode.point, i);
      if (decode.inputs[i].kind == TextInput::kMask && input.rank() > 0)
        length = std::max(length, input.shape.back());
    }
    for (const Operator& op : graph.operators) {
      if (length > 1 || op.code != OpCode::DYNAMIC_UPDATE_SLICE) continue;
      const Shape& whole = graph.tensors[op.inputs[0]].shape;
      const auto axis =
          std::ranges::mismatch(whole, graph.tensors[op.inputs[1]].shape).in1;
      if (axis != whole.end()) length = *axis;
    }
    for (int i = 0; i < std::ssize(decode.states) && length <= 1; ++i) {
      const Shape& shape = OutputOf(decode.point, i).shape;
      if (decode.states[i] != kNone && !shape.empty())
        length = std::ranges::max(shape);
    }
    return length;
  }

  void FindPrefills() {
    const std::vector<std::string> states = decoder_.states;
    for (const EntryPoint& point : points_) {
      const std::vector<int> rows = TableRowsOfInputs(GraphOf(point));
      const int tokens = static_cast<int>(
          std::ranges::find(rows, decoder_.vocabulary) - rows.begin());
      if (tokens == std::ssize(rows) ||
          point.subgraph == decoder_.decode.point.subgraph)
        continue;
      Decoder::Entry entry = Start(point, tokens);
      FindCaches(entry);
      const bool fits =
          std::exchange(decoder_.states, states) == states &&
          std::ranges::count(entry.states, kNone) < std::ssize(entry.states);
      if (fits && entry.length > 0 && entry.length < decoder_.context &&
          GuessRest(entry).ok())
        decoder_.prefills.push_back(std::move(entry));
    }
    std::ranges::sort(decoder_.prefills, std::greater(),
                      &Decoder::Entry::length);
  }

  const Model& model_;
  std::vector<EntryPoint> points_;
  Decoder decoder_;
};

}  // namespace

absl::StatusOr<Decoder> Decoder::Find(const Model& model) {
  return Finder(model).Run();
}

}  // namespace qcast
