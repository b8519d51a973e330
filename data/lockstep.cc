#include "data/lockstep.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "base/interrupt.h"
#include "data/source.h"
#include "ir/constant_key.h"
#include "ir/match.h"
#include "kernels/streamed.h"

namespace qcast {
namespace {

using Call = Calls::Call;

Tensor WithValue(const Tensor& declared, const Array& value) {
  return {.type = declared.type,
          .shape = value.shape,
          .quantization = declared.quantization,
          .data = value.data};
}

// Parts of one size, one after another.
Buffer Joined(const std::vector<Array>& parts) {
  if (parts.size() == 1) return parts[0].data;
  const Array whole = Array::Allocate({}, parts.size() * parts[0].data.size());
  char* end = whole.as<char>();
  for (const Array& part : parts)
    end = std::copy_n(part.data.data(), part.data.size(), end);
  return whole.data;
}

absl::StatusOr<Array> AsInput(Tensor value, const Tensor& input) {
  if (value.type != input.type || value.quantization != input.quantization) {
    QCAST_ASSIGN_OR_RETURN(value, AdaptToInput(std::move(value), input));
  }
  return Array::Of(value);
}

}  // namespace

// One call of RunUpTo.
class Lockstep::Pass {
 public:
  Pass(const Lockstep& owner, int limit, Calls& all, Executor& executor,
       const Observer& observer)
      : owner_(owner),
        limit_(limit),
        all_(all),
        executor_(executor),
        observer_(observer) {}

  // The earliest call that can go on takes the later ones along.
  absl::Status Run() {
    for (int first = 0; first < std::ssize(all_.calls);) {
      QCAST_RETURN_IF_ERROR(CheckInterrupt());
      const Call& leader = all_.calls[first];
      std::vector<int> batch;
      for (int number = first; number < std::ssize(all_.calls); ++number) {
        const Call& call = all_.calls[number];
        if (call.subgraph != leader.subgraph) continue;
        QCAST_ASSIGN_OR_RETURN(const bool is_at_layer, Advance(number));
        if (is_at_layer && call.next == leader.next) batch.push_back(number);
        if (batch.empty()) break;
      }
      if (batch.empty()) {
        ++first;
      } else {
        // Running the layer moves the call on.
        const Operator& layer = NextOf(leader);
        QCAST_RETURN_IF_ERROR(
            At(RunLayer(batch), Describe(GraphOf(leader), layer)));
      }
    }
    return absl::OkStatus();
  }

 private:
  const Subgraph& GraphOf(const Call& call) const {
    return owner_.GraphOf(call.subgraph);
  }
  const Layout& LayoutOf(const Call& call) const {
    return owner_.layouts_.at(call.subgraph);
  }
  const std::vector<int>& ScheduleOf(const Call& call) const {
    return owner_.program_->schedule(call.subgraph).operators;
  }
  const Operator& NextOf(const Call& call) const {
    return GraphOf(call).operators[ScheduleOf(call)[call.next]];
  }

  // Runs up to a dense layer, and returns whether that may run too.
  absl::StatusOr<bool> Advance(int number) {
    Call& call = all_.calls[number];
    const Layout& layout = LayoutOf(call);
    if (call.next == 0) {
      for (const auto& [id, value] : call.values) Observe(call, id, value);
    }
    while (call.next < ScheduleOf(call).size()) {
      const int index = ScheduleOf(call)[call.next];
      if (layout.twins[index] >= limit_) break;
      QCAST_ASSIGN_OR_RETURN(const bool has_states, FetchStates(call));
      if (!has_states) break;
      if (layout.is_dense[index]) return true;
      if (!layout.makes_weights[index] && !layout.repeats_mask[index])
        QCAST_RETURN_IF_ERROR(RunOther(call, index));
      Step(number);
    }
    return false;
  }

  // Whether all earlier calls that write the state have done so.
  bool IsCurrent(const Call& call, int state) const {
    const int writer = all_.states[call.text][state].writer;
    for (int earlier = call.previous; earlier != writer;
         earlier = all_.calls[earlier].previous) {
      const auto writes =
          LayoutOf(all_.calls[earlier]).writes | std::views::values;
      if (std::ranges::find(writes, state) != writes.end()) return false;
    }
    return true;
  }

  // A call takes a state before it reads it, and before it overwrites it.
  absl::StatusOr<bool> FetchStates(Call& call) {
    const Layout& layout = LayoutOf(call);
    const Operator& op = NextOf(call);
    std::vector<TensorId> needed;
    std::ranges::copy_if(
        op.inputs, std::back_inserter(needed),
        [&](TensorId id) { return layout.reads.contains(id); });
    for (const TensorId output : op.outputs) {
      if (!layout.writes.contains(output)) continue;
      if (!IsCurrent(call, layout.writes.at(output))) return false;
      for (const auto& [id, state] : layout.reads) {
        if (state == layout.writes.at(output)) needed.push_back(id);
      }
    }
    for (const TensorId id : needed) {
      if (call.values.contains(id) ||
          layout.last_readers[id] < ScheduleOf(call)[call.next])
        continue;
      if (!IsCurrent(call, layout.reads.at(id))) return false;
      const Tensor& input = GraphOf(call).tensors[id];
      Tensor value = all_.states[call.text][layout.reads.at(id)].value;
      if (!value.is_constant()) {
        QCAST_ASSIGN_OR_RETURN(value,
                               MakeTextInput(TextInput::kZeros, input, {}));
      }
      QCAST_ASSIGN_OR_RETURN(call.values[id], AsInput(std::move(value), input));
      // The later calls read only what this one writes.
      if (call.previous == Decoder::kNone ||
          all_.calls[call.previous].subgraph != call.subgraph)
        Observe(call, id, call.values[id]);
    }
    return true;
  }

  void Observe(const Call& call, TensorId id, const Array& value) const {
    if (observer_)
      observer_(call.subgraph, id,
                Operand::Of(WithValue(GraphOf(call).tensors[id], value)));
  }

  // Past an operator that has run.
  void Step(int number) {
    Call& call = all_.calls[number];
    const Layout& layout = LayoutOf(call);
    const Operator& op = NextOf(call);
    const int index = ScheduleOf(call)[call.next++];
    for (const TensorId id : op.outputs) {
      if (!layout.writes.contains(id)) continue;
      all_.states[call.text][layout.writes.at(id)] = {
          call.is_last && !all_.keeps_states
              ? Tensor()
              : WithValue(GraphOf(call).tensors[id], call.values[id]),
          number};
    }
    for (const auto* ids : {&op.inputs, &op.outputs}) {
      for (const TensorId id : *ids) {
        if (id != kNoTensor && layout.last_readers[id] <= index)
          call.values.erase(id);
      }
    }
  }

  absl::StatusOr<std::vector<Tensor>> InputsOf(const Call& call,
                                               const Operator& op) const {
    const Subgraph& graph = GraphOf(call);
    std::vector<Tensor> inputs;
    for (const TensorId id : op.inputs) {
      Tensor& input = inputs.emplace_back();
      if (id == kNoTensor) continue;
      const int producer = LayoutOf(call).producers[id];
      if (call.values.contains(id)) {
        input = WithValue(graph.tensors[id], call.values.at(id));
      } else if (producer != Uses::kNone &&
                 LayoutOf(call).makes_weights[producer]) {
        const Operator& maker = graph.operators[producer];
        QCAST_ASSIGN_OR_RETURN(std::vector<Tensor> parts,
                               InputsOf(call, maker));
        QCAST_ASSIGN_OR_RETURN(parts, RunAlone(graph, maker, std::move(parts)));
        input = std::move(parts[0]);
      } else {
        input = owner_.Constant(call.subgraph, id);
        QCAST_REQUIRE(input.is_constant(), "'", input.name,
                      "' has not been computed");
      }
    }
    return inputs;
  }

  absl::Status RunOther(Call& call, int index) {
    const Operator& op = GraphOf(call).operators[index];
    for (const TensorId id : op.inputs) {
      const int producer =
          id != kNoTensor ? LayoutOf(call).producers[id] : Uses::kNone;
      if (producer != Uses::kNone && LayoutOf(call).repeats_mask[producer])
        QCAST_RETURN_IF_ERROR(RunOther(call, producer));
    }
    // The executor knows only the model's own constants.
    if (std::ranges::any_of(op.inputs,
                            [&](TensorId id) {
                              return LayoutOf(call).replacements.contains(id);
                            }) &&
        FindDescription(op.code) != nullptr &&
        InputsWithRole(op, Role::kState).empty()) {
      QCAST_ASSIGN_OR_RETURN(std::vector<Tensor> tensors, InputsOf(call, op));
      QCAST_ASSIGN_OR_RETURN(tensors,
                             RunAlone(GraphOf(call), op, std::move(tensors)));
      for (size_t i = 0; i < tensors.size(); ++i)
        call.values[op.outputs[i]] = Array::Of(tensors[i]);
      return absl::OkStatus();
    }
    scratch_.resize(std::max(scratch_.size(), GraphOf(call).tensors.size()));
    for (const TensorId id : op.inputs) {
      if (call.values.contains(id)) scratch_[id] = call.values[id];
    }
    QCAST_RETURN_IF_ERROR(
        executor_.RunOperator(call.subgraph, index, scratch_, observer_));
    for (const TensorId id : op.outputs)
      call.values[id] = std::exchange(scratch_[id], {});
    for (const TensorId id : op.inputs) {
      if (id != kNoTensor) scratch_[id] = {};
    }
    return absl::OkStatus();
  }

  absl::Status RunLayer(const std::vector<int>& batch) {
    const Call& leader = all_.calls[batch[0]];
    const Operator& op = NextOf(leader);
    QCAST_ASSIGN_OR_RETURN(std::vector<Tensor> inputs, InputsOf(leader, op));
    const Operand data = Operand::Of(inputs[0]);
    const Operand matrix = Operand::Of(inputs[1]);
    Operand each = Operand::Of(GraphOf(leader).tensors[op.outputs[0]]);
    QCAST_RETURN_IF_ERROR(InferShapes(*FindDescription(op.code),
                                      {&op, {&data, &matrix}, {&each}}));
    std::vector<Array> rows;
    for (const int number : batch) {
      rows.push_back(all_.calls[number].values[op.inputs[0]]);
      QCAST_REQUIRE(rows.back().shape == data.shape,
                    "its input changes shape within a text");
    }
    inputs[0].shape = {
        static_cast<int>(data.size() / matrix.shape[1] * std::ssize(batch)),
        matrix.shape[1]};
    inputs[0].data = Joined(rows);
    QCAST_ASSIGN_OR_RETURN(const Tensor result,
                           RunDense(GraphOf(leader), op, inputs));
    // Where there is a limit, other samples are yet to come to these weights.
    if (limit_ == kEnd) Evict(inputs[1].data.view());
    Observe(leader, op.outputs[0], Array::Of(result));
    for (size_t i = 0; i < batch.size(); ++i) {
      all_.calls[batch[i]].values[op.outputs[0]] = {
          each.shape,
          result.data.Slice(i * each.num_bytes(), each.num_bytes())};
      Step(batch[i]);
    }
    return absl::OkStatus();
  }

  const Lockstep& owner_;
  int limit_;
  Calls& all_;
  Executor& executor_;
  const Observer& observer_;
  Values scratch_;
};

absl::StatusOr<Lockstep> Lockstep::Create(const Program& program,
                                          const Sample& first) {
  Lockstep lockstep(program, first.subgraph);
  if (!first.is_text()) {
    lockstep.AddLayout(first.subgraph, nullptr);
    return lockstep;
  }
  QCAST_ASSIGN_OR_RETURN(const Decoder decoder, Decoder::Find(program.model()));
  std::vector<Decoder::Entry> entries = decoder.prefills;
  entries.push_back(decoder.decode);
  if (decoder.encoder) entries.push_back(*decoder.encoder);
  lockstep.subgraph_ = decoder.decode.point.subgraph;
  for (const Decoder::Entry& entry : entries) {
    QCAST_RETURN_IF_ERROR(program.schedule(entry.point.subgraph).obstacle);
    lockstep.AddLayout(entry.point.subgraph, &entry);
  }
  lockstep.logits_ =
      lockstep.GraphOf(lockstep.subgraph_).outputs[decoder.logits];
  lockstep.Keep(lockstep.logits_);
  lockstep.decoder_ = decoder;
  return lockstep;
}

void Lockstep::AddLayout(int subgraph, const Decoder::Entry* entry) {
  const Subgraph& graph = GraphOf(subgraph);
  const Uses uses(graph);
  Layout& layout = layouts_[subgraph];
  for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
    layout.last_readers.push_back(uses.consumers(id).empty()
                                      ? Decoder::kNone
                                      : uses.consumers(id).back());
    layout.producers.push_back(uses.producer(id));
  }
  FindLayers(graph, uses, layout);
  layout.twins = FindTwins(subgraph);
  layout.repeats_mask.resize(graph.operators.size());
  if (entry != nullptr) FindStates(graph, uses, *entry, layout);
}

void Lockstep::FindStates(const Subgraph& graph, const Uses& uses,
                          const Decoder::Entry& entry, Layout& layout) {
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const TensorId id = graph.inputs[i];
    if (entry.inputs[i].state != Decoder::kNone)
      layout.reads[id] = entry.inputs[i].state;
    if (entry.inputs[i].kind != TextInput::kMask) continue;
    // A copy of the mask for each head would be most of what a call holds.
    for (const int index : uses.consumers(id)) {
      const Operator& op = graph.operators[index];
      if (op.code != OpCode::CONCATENATION ||
          std::ranges::count(op.inputs, id) < std::ssize(op.inputs) ||
          std::ranges::any_of(uses.consumers(op.outputs[0]), [&](int reader) {
            return layout.is_dense[reader];
          }))
        continue;
      layout.repeats_mask[index] = true;
      layout.last_readers[id] = kEnd;
      layout.last_readers[op.outputs[0]] = Decoder::kNone;
    }
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    if (entry.states[i] != Decoder::kNone &&
        uses.producer(graph.outputs[i]) != Uses::kNone)
      layout.writes[graph.outputs[i]] = entry.states[i];
  }
}

// Weights may be stored in another form, from which operators make them.
void Lockstep::FindLayers(const Subgraph& graph, const Uses& uses,
                          Layout& layout) {
  std::vector<bool> is_fixed(graph.tensors.size());
  const auto is_constant = [&](TensorId id) {
    return id == kNoTensor || is_fixed[id] || graph.tensors[id].is_constant();
  };
  const auto is_dense = [&](const Operator& op) {
    if (op.code != OpCode::FULLY_CONNECTED ||
        op.attributes.weights_format != 0 || is_constant(op.inputs[0]) ||
        !is_constant(op.inputs[1]) || !is_constant(op.input(2)))
      return false;
    const Tensor& weights = graph.tensors[op.inputs[1]];
    return weights.rank() == 2 && weights.num_elements() > 0 &&
           (op.input(2) == kNoTensor ||
            graph.tensors[op.inputs[2]].shape == Shape{weights.shape[0]});
  };
  for (const Operator& op : graph.operators) {
    if ((op.code == OpCode::DEQUANTIZE || op.code == OpCode::MUL ||
         op.code == OpCode::RESHAPE) &&
        std::ranges::all_of(op.inputs, is_constant))
      is_fixed[op.outputs[0]] = true;
    layout.is_dense.push_back(is_dense(op));
  }
  layout.makes_weights.resize(graph.operators.size());
  for (int64_t index = std::ssize(graph.operators) - 1; index >= 0; --index) {
    const std::vector<TensorId>& outputs = graph.operators[index].outputs;
    layout.makes_weights[index] =
        !outputs.empty() && is_fixed[outputs[0]] &&
        !uses.is_output(outputs[0]) &&
        std::ranges::all_of(uses.consumers(outputs[0]), [&](int reader) {
          return layout.is_dense[reader] || layout.makes_weights[reader];
        });
  }
}

std::vector<int> Lockstep::FindTwins(int subgraph) const {
  const Subgraph& graph = GraphOf(subgraph);
  std::vector<int> twins(graph.operators.size(), Decoder::kNone);
  if (subgraph == subgraph_) {
    std::iota(twins.begin(), twins.end(), 0);
    return twins;
  }
  const Subgraph& main = GraphOf(subgraph_);
  std::map<ConstantKey, int> layers;
  for (int index = 0; index < std::ssize(main.operators); ++index) {
    const Operator& op = main.operators[index];
    if (IsDenseLayer(main, op))
      layers.emplace(main.tensors[op.inputs[1]], index);
  }
  for (size_t index = 0; index < twins.size(); ++index) {
    const Operator& op = graph.operators[index];
    if (!IsDenseLayer(graph, op)) continue;
    const auto twin = layers.find(ConstantKey(graph.tensors[op.inputs[1]]));
    if (twin != layers.end()) twins[index] = twin->second;
  }
  return twins;
}

absl::Status Lockstep::AddCall(const Decoder::Entry& entry,
                               const Sample& sample, const TextWindow& window,
                               int text, Calls& calls) const {
  Call call = {.subgraph = entry.point.subgraph, .text = text};
  if (!calls.calls.empty() && calls.calls.back().text == text) {
    call.previous = static_cast<int>(calls.calls.size()) - 1;
    calls.calls.back().is_last = false;
  }
  const Subgraph& graph = GraphOf(call.subgraph);
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const auto& [kind, state, encoder_input] = entry.inputs[i];
    if (state != Decoder::kNone) continue;
    const Tensor& input = graph.tensors[graph.inputs[i]];
    QCAST_ASSIGN_OR_RETURN(const Tensor value,
                           kind ? MakeTextInput(*kind, input, window)
                                : sample.inputs[encoder_input]);
    QCAST_ASSIGN_OR_RETURN(call.values[graph.inputs[i]], AsInput(value, input));
  }
  calls.calls.push_back(std::move(call));
  return absl::OkStatus();
}

absl::Status Lockstep::Add(const Sample& sample, int text, int from,
                           Calls& calls) const {
  if (!decoder_) {
    Call& call = calls.calls.emplace_back(Call{subgraph_});
    for (size_t i = 0; i < sample.inputs.size(); ++i)
      call.values[GraphOf(subgraph_).inputs[i]] = Array::Of(sample.inputs[i]);
    return absl::OkStatus();
  }
  if (text >= std::ssize(calls.states))
    calls.states.resize(text + 1,
                        std::vector<Calls::State>(decoder_->states.size()));
  if (decoder_->encoder && from == 0)
    QCAST_RETURN_IF_ERROR(AddCall(*decoder_->encoder, sample, {}, text, calls));
  const std::span<const int> tokens = sample.tokens;
  if (!decoder_->has_cache)
    return AddCall(decoder_->decode, sample, {tokens}, text, calls);
  while (from < std::ssize(tokens)) {
    const auto prefill = std::ranges::find_if(
        decoder_->prefills, [&](const Decoder::Entry& one) {
          return from + one.length <= sample.prefilled;
        });
    const Decoder::Entry& entry =
        prefill != decoder_->prefills.end() ? *prefill : decoder_->decode;
    QCAST_RETURN_IF_ERROR(AddCall(entry, sample,
                                  {tokens.subspan(from, entry.length), from},
                                  text, calls));
    from += entry.length;
  }
  return absl::OkStatus();
}

absl::Status Lockstep::RunUpTo(int limit, Calls& calls, Executor& executor,
                               const Observer& observer) const {
  return Pass(*this, limit, calls, executor, observer).Run();
}

void Lockstep::Replace(const Tensor& constant, const Tensor& replacement) {
  const ConstantKey key(constant);
  for (auto& [subgraph, layout] : layouts_) {
    const Subgraph& graph = GraphOf(subgraph);
    for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
      if (IsFloatConstant(graph, id) && key == ConstantKey(graph.tensors[id]))
        layout.replacements[id] = replacement;
    }
  }
}

const Tensor& Lockstep::Constant(int subgraph, TensorId id) const {
  const std::map<TensorId, Tensor>& replacements =
      layouts_.at(subgraph).replacements;
  return replacements.contains(id) ? replacements.at(id)
                                   : GraphOf(subgraph).tensors[id];
}

void Lockstep::Keep(TensorId id) {
  layouts_.at(subgraph_).last_readers[id] = kEnd;
}

Tensor Lockstep::Value(const Calls& calls, TensorId id) const {
  std::vector<Array> parts;
  for (const Call& call : calls.calls) {
    if (call.subgraph == subgraph_ && call.values.contains(id))
      parts.push_back(call.values.at(id));
  }
  if (parts.empty()) return {};
  Shape shape = parts[0].shape;
  if (parts.size() > 1)
    shape = {1, static_cast<int>(parts.size()),
             static_cast<int>(NumElements(shape))};
  return WithValue(GraphOf(subgraph_).tensors[id], {shape, Joined(parts)});
}

std::optional<int> Lockstep::NextAmong(const Call& call,
                                       const std::vector<int>& layers) const {
  const std::vector<int>& schedule =
      program_->schedule(call.subgraph).operators;
  if (call.next == schedule.size() ||
      std::ranges::count(
          layers, layouts_.at(call.subgraph).twins[schedule[call.next]]) == 0)
    return std::nullopt;
  return schedule[call.next];
}

}  // namespace qcast
