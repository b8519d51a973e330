#include "data/survey.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/interrupt.h"
#include "data/dataset.h"
#include "data/picture.h"
#include "data/text/decoder.h"
#include "data/text/documents.h"
#include "quant/dense.h"

namespace qcast {
namespace {

using Kind = Source::Kind;

bool NamesScaledInput(const Model& model, const std::string& name) {
  return std::ranges::any_of(EntryPoints(model), [&](const EntryPoint& entry) {
    const Subgraph& graph = model.subgraphs[entry.subgraph];
    const int position = FindPort(name, entry.inputs, graph, graph.inputs);
    return position >= 0 &&
           Destination{graph.tensors[graph.inputs[position]]}.is_scaled();
  });
}

absl::Status CheckFlagsApply(const Model& model, const DataOptions& options,
                             const std::vector<Source*>& sources) {
  const auto has = [&](Kind kind) {
    return std::ranges::count(sources, kind, &Source::kind) > 0;
  };
  const bool is_scaled = std::ranges::any_of(
      sources, [](const Source* source) { return source->to.is_scaled(); });
  const FormatOptions& format = options.format;
  const struct {
    bool is_given;
    const char* flag;
    bool applies;
    const char* needs;
  } flags[] = {
      {!options.normalization.empty() || !options.input_normalizations.empty(),
       "--mean or --std", is_scaled, "a float or quantized input"},
      {format.resize != Resize::kStretch, "--resize", has(Kind::kPictures),
       "picture files"},
      {format.bgr, "--bgr", has(Kind::kPictures), "picture files"},
      {format.sample_rate > 0, "--sample-rate", has(Kind::kSounds),
       "sound files"},
      {format.raw_type.has_value(), "--raw-type", has(Kind::kRaw),
       ".bin files"},
      {!format.columns.empty(), "--columns", has(Kind::kTable), "a table"},
      {format.decimal.has_value(), "--decimal", has(Kind::kTable), "a table"},
      {options.max_samples > 0, "--samples", true, ""},
      {options.skip_unreadable, "--skip-unreadable", true, ""},
      {options.state.keep, "--keep-state", true, ""}};
  for (const auto& [is_given, flag, applies, needs] : flags) {
    if (!is_given || (applies && !options.paths.empty())) continue;
    return UsageError(flag, " would do nothing here: it is for ",
                      options.paths.empty() ? "the samples of --data" : needs,
                      ". Leave it out.");
  }
  if (!options.tokenizer.empty()) {
    if (!has(Kind::kText) && !Decoder::Find(model).ok())
      return UsageError(
          "--tokenizer would do nothing here: it is for text, and a model that "
          "takes token ids. Leave it out.");
    QCAST_RETURN_IF_ERROR(LoadTokenizer(options).status());
  }
  for (const auto& [name, own] : options.input_normalizations) {
    if (NamesScaledInput(model, name)) continue;
    return UsageError("--mean or --std names '", name,
                      "', which is no float or quantized input of the model");
  }
  return absl::OkStatus();
}

// Tries each sample that is a file.
absl::Status SkipUnreadable(const Dataset& data, int threads,
                            DataOptions& options,
                            std::vector<std::string>& notes) {
  for (const Dataset::Part& part : data.Parts()) {
    Source& source = part.source;
    if (!source.has_files()) continue;
    std::vector<absl::Status> results(part.indices.size());
    const IndexWorker try_file = [&](int64_t i) {
      const auto finish = source.Take(part.indices[i]);
      results[i] = finish.ok() ? (*finish)().status() : finish.status();
      return absl::OkStatus();
    };
    QCAST_RETURN_IF_ERROR(
        ForEachIndex(std::ssize(results), threads, [&] { return try_file; }));
    for (size_t i = 0; i < results.size(); ++i) {
      const std::string place = source.Place(part.indices[i]);
      if (results[i].ok() || !options.skipped.insert(place).second) continue;
      const std::string name = source.Name(part.indices[i]);
      notes.push_back(absl::StrCat(
          "skipped ", name, ": ",
          absl::StrReplaceAll(results[i].message(), {{place, name}})));
    }
  }
  return absl::OkStatus();
}

struct Choice {
  Normalization normalization;
  const char* result;
};

std::vector<Choice> UsualScales(const Source& source) {
  const float top = source.is_deep ? 65535 : 255;
  std::vector<Choice> choices = {{{{}, {top}}, "0 to 1"},
                                 {{{top / 2}, {top / 2}}, "-1 to 1"}};
  const auto layout = PictureLayout::Of(source.to.input.open_shape());
  if (!source.is_deep && layout.ok() && layout->channels == 3) {
    choices.push_back(
        {{{123.675F, 116.28F, 103.53F}, {58.395F, 57.12F, 57.375F}},
         "ImageNet's, as in PyTorch"});
  }
  choices.push_back({{{}, {1}}, "raw values"});
  return choices;
}

// Lists the usual choices, and with labels how the float model does on each.
absl::Status AskForScale(const Source& source, DataOptions options,
                         const SurveyOptions& survey) {
  constexpr int64_t kSamplesToTry = 256;
  if (options.max_samples == 0) options.max_samples = kSamplesToTry;
  std::string list;
  std::multimap<double, std::string, std::greater<>> flags_by_accuracy;
  for (const auto& [normalization, result] : UsualScales(source)) {
    absl::StrAppend(&list, list.empty() ? "" : "; ", normalization.AsFlags(),
                    " for ", result);
    if (!survey.accuracy) continue;
    options.input_normalizations[source.to.input.name] = normalization;
    const absl::StatusOr<double> accuracy = survey.accuracy(options);
    if (EndsJob(accuracy.status())) return accuracy.status();
    if (!accuracy.ok()) continue;
    absl::StrAppendFormat(&list, " (top-1 %.1f%%)", 100 * *accuracy);
    flags_by_accuracy.emplace(*accuracy, normalization.AsFlags());
  }
  const auto best = flags_by_accuracy.begin();
  const bool has_best =
      !flags_by_accuracy.empty() && flags_by_accuracy.count(best->first) == 1;
  return Invalid(
      source.path, " holds values from 0 to ", source.is_deep ? 65535 : 255,
      ", and the model does not say how they were scaled for input '",
      source.to.input.name, "' in training. ",
      has_best ? absl::StrCat("The labels fit ", best->second, " best. ") : "",
      "Give one of these, or your own: ", list, ".");
}

// Pixels that are scaled already lie within 0 to 1 or, once they are
// standardized, within a few deviations on either side of zero.
bool LooksScaled(const Range& values) {
  constexpr float kDeviations = 4;
  return values.empty() ||
         values.magnitude() <= (values.min < 0 ? kDeviations : 1);
}

// Reads only until a sample shows that the scale is needed.
absl::Status CheckNotScaledTwice(const Dataset::Part& part) {
  Destination& to = part.source.to;
  const Normalization normalization = to.scaling.normalization;
  constexpr float kLeastStd = 50;
  if (!to.is_scaled() || normalization.std.empty() ||
      std::ranges::min(normalization.std) < kLeastStd) {
    return absl::OkStatus();
  }
  to.scaling.normalization = {};
  to.input.type = ElementType::FLOAT32;
  to.input.quantization.reset();
  Range seen;
  for (const int64_t index : part.indices) {
    const auto finish = part.source.Take(index);
    const absl::StatusOr<Tensor> values =
        finish.ok() ? (*finish)() : finish.status();
    // The job itself names such a fault.
    if (!values.ok()) return absl::OkStatus();
    seen = seen.Union(FindExtremes(values->values<float>()).range);
    if (!LooksScaled(seen)) return absl::OkStatus();
  }
  QCAST_REQUIRE(seen.empty() || seen.magnitude() == 0, part.source.path,
                " spans only ", seen.min, " to ", seen.max,
                ", so it seems to be scaled already, and ",
                normalization.AsFlags(), " would leave input '", to.input.name,
                "' next to nothing. Leave out those flags, or name the input "
                "that they are for, as in --std INPUT=255.");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<std::string>> SurveyData(
    const Model& model, DataOptions& options, const SurveyOptions& survey) {
  std::vector<std::string> notes;
  if (options.paths.empty()) {
    QCAST_RETURN_IF_ERROR(CheckFlagsApply(model, options, {}));
    return notes;
  }
  QCAST_ASSIGN_OR_RETURN(Dataset data, Dataset::Open(model, options));
  QCAST_RETURN_IF_ERROR(CheckFlagsApply(model, options, data.sources()));
  for (const Source* source : data.sources()) {
    for (const std::string& note : source->notes) {
      if (std::ranges::count(notes, note) == 0) notes.push_back(note);
    }
    if (survey.keeps_incomplete) continue;
    for (const int64_t index : source->incomplete) {
      options.skipped.insert(source->Place(index));
    }
  }
  if (options.skip_unreadable) {
    QCAST_RETURN_IF_ERROR(SkipUnreadable(data, survey.threads, options, notes));
  }
  if (!options.skipped.empty()) {
    QCAST_ASSIGN_OR_RETURN(data, Dataset::Open(model, options));
    // A shard may be left with nothing, and the others still have samples.
    QCAST_REQUIRE(options.shard.count > 1 || data.size() > 0,
                  "no sample can be read", notes.empty() ? "" : ": ",
                  notes.empty() ? "" : notes.back());
  }
  for (const Source* source : data.sources()) {
    if (source->lacks_scale) return AskForScale(*source, options, survey);
  }
  for (const Dataset::Part& part : data.Parts()) {
    QCAST_RETURN_IF_ERROR(CheckNotScaledTwice(part));
  }
  return notes;
}

}  // namespace qcast
