#include "pipeline/ports.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "data/metadata.h"
#include "data/text/decoder.h"
#include "ir/edit.h"
#include "pipeline/steps.h"

namespace qcast {
namespace {

const Tensor& InputAt(const Model& model, const InputPlace& place) {
  const Subgraph& graph = model.subgraphs[place.subgraph];
  return graph.tensors[graph.inputs[place.position]];
}

TensorKey KeyAt(const Model& model, const InputPlace& place) {
  return TensorKeys(
      model,
      place.subgraph)[model.subgraphs[place.subgraph].inputs[place.position]];
}

// Null if calibration has nothing on that input.
const TensorStatistics* SeenAt(const Candidate& candidate,
                               const InputPlace& place) {
  const auto seen =
      candidate.calibration.tensors.find(KeyAt(candidate.model, place));
  return seen != candidate.calibration.tensors.end() ? &seen->second : nullptr;
}

void Pin(const InputPlace& place, const Range& range, const char* by,
         Candidate& candidate, std::vector<std::string>& warnings) {
  TensorStatistics& statistics =
      candidate.calibration.tensors[KeyAt(candidate.model, place)];
  statistics.pinned = range;
  const Range seen = statistics.range();
  const float slack = (range.max - range.min) / 100;
  if (seen.min < range.min - slack || seen.max > range.max + slack) {
    warnings.push_back(absl::StrCat(
        "the samples of input '", InputAt(candidate.model, place).name,
        "' span ", seen.min, " to ", seen.max, ", so ", by, " clips them."));
  }
}

absl::Status PinByFlag(const ForInput<Range>& flag, Candidate& candidate,
                       std::vector<std::string>& warnings) {
  const Range& range = flag.value;
  QCAST_ASSIGN_OR_RETURN(
      const auto places,
      FindInputs(candidate.model, flag.input, "--input-range"));
  for (const InputPlace& place : places) {
    if (!InputAt(candidate.model, place).is_float() ||
        !CalibratedType::Create(range).ok() || range.min == range.max) {
      return UsageError(
          "--input-range needs a float input, and finite numbers with LO below "
          "HI");
    }
    Pin(place, range, "--input-range", candidate, warnings);
  }
  if (range.min > 0 || range.max < 0) {
    warnings.emplace_back(
        "--input-range is widened to hold zero, as every quantized range "
        "must.");
  }
  return absl::OkStatus();
}

// MediaPipe gives a uint8 input raw pixels, whatever its scale says. So the
// scale has to do what the metadata's normalization did for the float input.
absl::Status PinByMetadata(const InputPlace& place, const std::string& name,
                           Candidate& candidate,
                           std::vector<std::string>& warnings) {
  const auto metadata =
      ReadInputMetadata(candidate.model, place.subgraph, place.position);
  const auto remedy = [&] {
    return absl::StrCat(" Use --io float, or give --input-range ", name,
                        "=LO,HI if you scale the pixels yourself.");
  };
  QCAST_REQUIRE(metadata.ok(), metadata.status().message(),
                ", so the scale of a uint8 input is unknown.", remedy());
  const Normalization& normalization = metadata->normalization;
  if (normalization.empty()) return absl::OkStatus();
  const float mean = std::round(normalization.mean[0]);
  const float deviation = normalization.std[0];
  const auto is_uniform = [](const std::vector<float>& list) {
    return std::ranges::count(list, list[0]) == std::ssize(list);
  };
  QCAST_REQUIRE(
      is_uniform(normalization.mean) && is_uniform(normalization.std) &&
          mean >= 0 && mean <= 255 && deviation > 0,
      "MediaPipe feeds a uint8 input raw pixels, and no one scale and "
      "zero point turns those into the metadata's ",
      normalization.AsFlags(), ".", remedy());
  Pin(place, {-mean / deviation, (255 - mean) / deviation},
      "the metadata's normalization", candidate, warnings);
  return absl::OkStatus();
}

// What --feed joins, and an output that has the name and shape of one of
// several inputs, as a language model's cache has in all its signatures.
std::vector<State> FindStates(const Model& model, std::set<Feedback> feedback) {
  const std::vector<EntryPoint> entries = EntryPoints(model);
  for (const EntryPoint& entry : entries) {
    const Subgraph& graph = model.subgraphs[entry.subgraph];
    for (size_t i = 0; i < entry.inputs.size() && entry.inputs.size() > 1;
         ++i) {
      const std::string& name = entry.inputs[i];
      const int output = FindPort(name, entry.outputs, graph, {});
      if (output >= 0 && !name.empty() &&
          graph.tensors[graph.outputs[output]].shape ==
              graph.tensors[graph.inputs[i]].shape) {
        feedback.insert({name, name});
      }
    }
  }
  if (const absl::StatusOr<Decoder> decoder = Decoder::Find(model);
      decoder.ok()) {
    const Decoder::Entry& decode = decoder->decode;
    for (size_t i = 0; i < decode.states.size(); ++i) {
      if (decode.states[i] != Decoder::kNone)
        feedback.insert(
            {decode.point.outputs[i], decoder->states[decode.states[i]]});
    }
  }
  std::map<std::string, State> by_output;
  for (const auto& [from, to] : feedback) {
    State& state = by_output[from];
    for (const EntryPoint& entry : entries) {
      const Subgraph& graph = model.subgraphs[entry.subgraph];
      const int output = FindPort(from, entry.outputs, graph, graph.outputs);
      const int input = FindPort(to, entry.inputs, graph, graph.inputs);
      if (output >= 0 && graph.tensors[graph.outputs[output]].is_float()) {
        state.outputs.push_back({entry.subgraph, output});
      }
      if (input >= 0 && graph.tensors[graph.inputs[input]].is_float()) {
        state.inputs.push_back({entry.subgraph, input});
      }
    }
  }
  std::vector<State> states;
  for (const auto& [name, state] : by_output) {
    if (!state.inputs.empty() && !state.outputs.empty())
      states.push_back(state);
  }
  return states;
}

absl::Status CheckVaries(const InputPlace& place, const std::string& name,
                         const TensorStatistics& seen,
                         const Candidate& candidate) {
  const Subgraph& graph = candidate.model.subgraphs[place.subgraph];
  const bool is_state =
      IsCache(name) ||
      std::ranges::any_of(candidate.options.states, [&](const State& state) {
        return std::ranges::count(state.inputs,
                                  State::Port{place.subgraph, place.position}) >
               0;
      });
  const Range range = seen.range();
  // A mask of ones gets the range from zero to one, which is all that it needs.
  const bool is_mask = graph.inputs.size() > 1 && range == Range{1, 1};
  QCAST_REQUIRE(
      range.min != range.max || is_mask || seen.has_sentinel || is_state ||
          Uses(graph).consumers(graph.inputs[place.position]).empty(),
      "input '", name, "' never varies: it is ", range.min,
      " in every sample, so they show no range. Give real samples; or --feed "
      "OUTPUT=",
      name, " if it is state, or --input-range ", name, "=LO,HI.");
  return absl::OkStatus();
}

}  // namespace

std::vector<ForInput<Range>> SeenInputRanges(const Candidate& candidate) {
  const EntryPoint entry = EntryPoints(candidate.model).front();
  std::vector<ForInput<Range>> ranges;
  for (int i = 0; i < std::ssize(entry.inputs); ++i) {
    const TensorStatistics* seen = SeenAt(candidate, {entry.subgraph, i});
    if (seen != nullptr && !seen->range().empty()) {
      ranges.push_back({entry.inputs[i], seen->range()});
    }
  }
  return ranges;
}

absl::Status SettlePorts(const DataOptions& data,
                         const std::vector<ForInput<Range>>& input_ranges,
                         Candidate& candidate,
                         std::vector<std::string>& warnings) {
  const Model& model = candidate.model;
  std::set<Feedback> feedback = candidate.calibration.feedback;
  for (const Feedback& given : data.state.feedback) {
    feedback.insert(given);
    if (FindStates(model, {given}).empty() && data.paths.empty()) {
      return UsageError("--feed: the model has no float output '", given.output,
                        "' or no float input '", given.input, "'");
    }
  }
  candidate.options.states = FindStates(model, std::move(feedback));
  // A cache is most of the memory that a text takes.
  const bool has_texts = std::ranges::any_of(
      candidate.calibration.reservoir.samples(), &Sample::is_text);
  for (State& state : candidate.options.states) {
    state.is_integer = has_texts && !candidate.options.io &&
                       !candidate.options.keeps_io_float &&
                       candidate.options.recipe == nullptr;
  }
  for (const ForInput<Range>& flag : input_ranges) {
    QCAST_RETURN_IF_ERROR(PinByFlag(flag, candidate, warnings));
  }
  const std::optional<StorageType>& io = candidate.options.io;
  const bool takes_bytes = io && FormOf(*io) == Form::kUInt8;
  if (io && !takes_bytes &&
      std::ranges::count(model.metadata, kMediaPipeMetadata, &Metadata::name) >
          0) {
    warnings.emplace_back(
        "the model has MediaPipe's metadata, and MediaPipe takes only float "
        "and uint8 inputs. For MediaPipe, give --io uint8 or --io float.");
  }
  for (const EntryPoint& entry : EntryPoints(model)) {
    for (int i = 0; i < std::ssize(entry.inputs); ++i) {
      const InputPlace place = {entry.subgraph, i};
      const TensorStatistics* seen = SeenAt(candidate, place);
      if (seen == nullptr || seen->pinned || has_texts) continue;
      QCAST_RETURN_IF_ERROR(
          CheckVaries(place, entry.inputs[i], *seen, candidate));
      if (takes_bytes) {
        QCAST_RETURN_IF_ERROR(
            PinByMetadata(place, entry.inputs[i], candidate, warnings));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace qcast
