#include "data/input_sources.h"

#include <algorithm>
#include <filesystem>
#include <span>

#include "absl/strings/str_join.h"
#include "data/file_source.h"
#include "data/metadata.h"
#include "data/table_source.h"
#include "data/text/texts.h"

namespace qcast {
namespace {

using Opener = absl::StatusOr<std::unique_ptr<Source>> (*)(const std::string&,
                                                           const Destination&);

// Null for a NumPy file, the one kind that may serve several inputs.
Opener OpenerOf(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return FileSource;
  switch (KindOf(path)) {
    case FileKind::kTable:
      return TableSource;
    case FileKind::kRaw:
      return RawSource;
    case FileKind::kNpy:
    case FileKind::kOther:
      return nullptr;
    default:
      return FileSource;
  }
}

// What comes before the colon of an unknown SIGNATURE:[INPUT=]PATH, or empty.
std::string UnknownPrefix(const std::string& path, const NamedArrays& arrays) {
  const auto exists = [&](const std::string& rest) {
    return InputFile(rest).exists() || arrays.contains(rest);
  };
  const size_t colon = path.find(':');
  const size_t equals = path.find('=');
  if (colon == std::string::npos || equals < colon || exists(path)) return "";
  // In x:0=PATH the colon is part of a tensor's name.
  const bool has_input =
      equals != std::string::npos &&
      path.find_first_not_of("0123456789", colon + 1) < equals;
  return exists(path.substr(colon + 1)) ||
                 (has_input && exists(path.substr(equals + 1)))
             ? path.substr(0, colon)
             : "";
}

}  // namespace

int FindPort(const std::string& name, const std::vector<std::string>& names,
             const Subgraph& graph, const std::vector<TensorId>& ids) {
  if (const auto place = std::ranges::find(names, name); place != names.end()) {
    return static_cast<int>(place - names.begin());
  }
  const auto place = std::ranges::find_if(ids, [&](TensorId id) {
    return !name.empty() && graph.tensors[id].name == name;
  });
  return place == ids.end() ? -1 : static_cast<int>(place - ids.begin());
}

std::string QuotedNames(const std::vector<std::string>& names) {
  // A model that takes its weights has hundreds.
  const size_t shown = std::min<size_t>(names.size(), 12);
  return absl::StrCat("'", absl::StrJoin(std::span(names).first(shown), "', '"),
                      "'",
                      shown < names.size()
                          ? absl::StrCat(" and ", names.size() - shown, " more")
                          : "");
}

absl::StatusOr<InputSources::Sources> InputSources::Open(std::string path) {
  QCAST_RETURN_IF_ERROR(CheckSignature(path));
  if (IsText(path, model_, options_)) {
    const absl::StatusOr<Decoder> decoder = Decoder::Find(model_);
    QCAST_REQUIRE(
        !decoder.ok() || decoder->encoder, path,
        " is text, for which qcast calls every signature itself. Give it "
        "without SIGNATURE:, --feed, --keep-state or other data.");
    return TextSources(model_, point_, path, options_);
  }
  int named = needed_.size() == 1 ? needed_[0] : -1;
  bool is_explicit = false;
  if (const size_t equals = path.find('=');
      equals != std::string::npos && !InputFile(path).exists()) {
    named = Find(path.substr(0, equals));
    QCAST_REQUIRE(named >= 0, path, " is no file, and the model has no input '",
                  path.substr(0, equals), "'. Its inputs are ",
                  QuotedNames(point_.inputs), ".");
    path.erase(0, equals + 1);
    is_explicit = true;
  }
  const absl::Status ambiguous =
      Invalid("which input is ", path, " for? Give --data INPUT=", path,
              ", or an .npz with an array for each of ",
              QuotedNames(point_.inputs), ".");
  Sources sources;
  if (const Opener open = OpenerOf(path)) {
    if (named < 0) return ambiguous;
    QCAST_ASSIGN_OR_RETURN(sources[named], open(path, To(named)));
    headings_[named] = sources[named]->to.scaling.columns;
    return sources;
  }
  QCAST_ASSIGN_OR_RETURN(std::vector<NpyReader> arrays,
                         OpenArrays(path, options_.arrays));
  std::vector<std::string> keys;
  for (NpyReader& array : arrays) {
    keys.push_back(array.name());
    const int input =
        arrays.size() == 1 && named >= 0 ? named : Find(array.name());
    if (input < 0 || (is_explicit && input != named)) continue;
    QCAST_ASSIGN_OR_RETURN(sources[input],
                           ArraySource(path, std::move(array), To(input)));
  }
  if (sources.empty() && arrays.size() == 1) return ambiguous;
  QCAST_REQUIRE(!sources.empty(), path, " has the arrays ", QuotedNames(keys),
                ", and the model's inputs are ", QuotedNames(point_.inputs),
                ". Name the arrays after the inputs.");
  return sources;
}

absl::Status InputSources::CheckSignature(const std::string& path) const {
  const std::string prefix = UnknownPrefix(path, options_.arrays);
  if (prefix.empty() || Find(path.substr(0, path.find('='))) >= 0) {
    return absl::OkStatus();
  }
  std::vector<std::string> keys;
  for (const Signature& signature : model_.signatures) {
    keys.push_back(signature.key);
  }
  return Invalid(path, " is no file, and the model has no signature '", prefix,
                 keys.empty() ? "', nor any other"
                              : "'. Its signatures are " + QuotedNames(keys),
                 ".");
}

int InputSources::Find(const std::string& name) const {
  return FindPort(name, point_.inputs, graph_, graph_.inputs);
}

Destination InputSources::To(int position) const {
  Tensor input = graph_.tensors[graph_.inputs[position]];
  input.name = point_.inputs[position];
  Scaling scaling = {.normalization = options_.normalization,
                     .columns = headings_[position]};
  for (const auto& [name, own] : options_.input_normalizations) {
    if (Find(name) != position) continue;
    if (!own.mean.empty()) scaling.normalization.mean = own.mean;
    if (!own.std.empty()) scaling.normalization.std = own.std;
  }
  return {input, scaling, options_.format,
          ReadInputMetadata(model_, point_.subgraph, position),
          options_.state.any()};
}

}  // namespace qcast
