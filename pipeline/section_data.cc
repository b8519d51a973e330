#include "pipeline/section_data.h"

#include <algorithm>
#include <map>
#include <set>

#include "data/dataset.h"
#include "data/text/token_ports.h"
#include "formats/tflite/reader.h"

namespace qcast {
namespace {

using Section = Container::Section;
using Paths = std::vector<std::string>;
using Kinds = std::set<Source::Kind>;

std::string ModelNames(const Container& container) {
  std::vector<std::string> names;
  for (const Section& section : container.sections) {
    if (section.is_model) names.push_back(section.name);
  }
  return QuotedNames(names);
}

// Null if no model has that name.
absl::StatusOr<const Section*> FindModel(const Container& container,
                                         const std::string& name) {
  const Section* found = nullptr;
  for (const Section& section : container.sections) {
    if (!section.is_model || std::ranges::count(section.Names(), name) == 0) {
      continue;
    }
    if (section.name == name) return &section;
    QCAST_REQUIRE(found == nullptr, "'", name, "' may be '", found->name,
                  "' or '", section.name, "'. Give the whole name.");
    found = &section;
  }
  return found;
}

// By model, without its name. Those that name none are under null.
absl::StatusOr<std::map<const Section*, Paths>> SortPaths(
    const Container& container, const Paths& paths) {
  std::map<const Section*, Paths> sorted;
  for (const std::string& path : paths) {
    // MODEL=PATH reads as well as MODEL:PATH does.
    const size_t end = path.find_first_of(":=");
    const Section* section = nullptr;
    if (end != std::string::npos && !InputFile(path).exists()) {
      QCAST_ASSIGN_OR_RETURN(section,
                             FindModel(container, path.substr(0, end)));
    }
    sorted[section].push_back(section != nullptr ? path.substr(end + 1) : path);
  }
  return sorted;
}

absl::StatusOr<Kinds> KindsOf(const Model& model, DataOptions data,
                              const Paths& paths, bool is_named) {
  data.paths = paths;
  QCAST_ASSIGN_OR_RETURN(const Dataset dataset, Dataset::Open(model, data));
  Kinds kinds;
  if (dataset.has_texts()) kinds.insert(Source::Kind::kText);
  for (const Source* source : dataset.sources()) {
    // A list of landmarks would pass for a grey picture.
    QCAST_REQUIRE(is_named || source->kind != Source::Kind::kPictures ||
                      source->to.input.rank() == 4,
                  "input '", source->to.input.name, "' does not take pictures");
    kinds.insert(source->kind);
  }
  return kinds;
}

// All that fit together, as for several inputs, or else those that fit alone.
Paths FittingPaths(const Model& model, const DataOptions& data, Paths paths) {
  if (KindsOf(model, data, paths, false).ok()) return paths;
  std::erase_if(paths, [&](const std::string& path) {
    return !KindsOf(model, data, {path}, false).ok();
  });
  return paths;
}

void DropFlagsFor(Source::Kind kind, FormatOptions& format) {
  switch (kind) {
    case Source::Kind::kPictures:
      format.resize = Resize::kStretch;
      format.bgr = false;
      break;
    case Source::Kind::kSounds:
      format.sample_rate = 0;
      break;
    case Source::Kind::kRaw:
      format.raw_type.reset();
      break;
    case Source::Kind::kTable:
      format.columns.clear();
      format.decimal.reset();
      break;
    case Source::Kind::kArrays:
    case Source::Kind::kText:
      break;
  }
}

void DropFlagsForData(QuantizeOptions& options) {
  options.run.data = {.bundled_tokenizer = options.run.data.bundled_tokenizer};
  options.labels.clear();
  options.metric_drop = nullptr;
  options.max_drop.reset();
  // A budget needs samples. Zero only turns the floor off.
  if (options.min_sqnr != 0) options.min_sqnr.reset();
  if (options.mode == Mode::kStatic) options.mode.reset();
  options.graph.activations = StorageType::Int8();
}

bool HasPort(const Model& model, const std::string& name) {
  return std::ranges::any_of(EntryPoints(model), [&](const EntryPoint& entry) {
    const Subgraph& graph = model.subgraphs[entry.subgraph];
    return FindPort(name, entry.inputs, graph, graph.inputs) >= 0 ||
           FindPort(name, entry.outputs, graph, graph.outputs) >= 0;
  });
}

// Takes away the values for ports that only other models have. A name that no
// model has stays, for the job to refuse.
void DropFlagsForOthers(const SectionOptions& own,
                        const std::vector<SectionOptions>& models) {
  const auto is_for_other = [&](const auto& entry) {
    const auto& [name, value] = entry;
    return !HasPort(*own.model, name) &&
           std::ranges::any_of(models,
                               [&name = name](const SectionOptions& other) {
                                 return HasPort(*other.model, name);
                               });
  };
  std::erase_if(own.options->graph.input_shapes, is_for_other);
  std::erase_if(own.options->input_ranges, is_for_other);
  std::erase_if(own.options->output_ranges, is_for_other);
  std::erase_if(own.options->run.data.input_normalizations, is_for_other);
}

// Why no model takes the path.
absl::Status Misfit(const Container& container,
                    const std::vector<SectionOptions>& models,
                    const std::string& path) {
  const SectionOptions& largest = models.back();
  const absl::Status cause =
      KindsOf(*largest.model, largest.options->run.data, {path}, false)
          .status();
  if (!cause.ok() && models.size() == 1) return cause;
  return Invalid(
      cause.ok() ? "the models that " + path + " fits have their own data."
                 : std::string(At(cause, Describe(*largest.section)).message()),
      " To say which model data is for, give --data MODEL:PATH with one of ",
      ModelNames(container), ".");
}

ModelFile FileOf(const ModelFile& input, const Section& section) {
  const std::string name = input.path + ": " + Describe(section);
  return {name, {{name, section.pieces[0]}}};
}

absl::StatusOr<Container> ReadContainer(const InputFile& input) {
  QCAST_ASSIGN_OR_RETURN(const Buffer file, input.Read());
  return IsContainer(file) ? At(ParseContainer(file), input.path) : Container();
}

absl::StatusOr<const Section*> Choose(const Container& container,
                                      DataOptions& data) {
  data.bundled_tokenizer = container.tokenizer;
  QCAST_ASSIGN_OR_RETURN(auto sorted, SortPaths(container, data.paths));
  const Section* chosen = nullptr;
  data.paths.clear();
  for (const auto& [section, paths] : sorted) {
    if (chosen != nullptr) {
      return UsageError("the data names '", chosen->name, "' and '",
                        section->name, "'. Give it for one model at a time.");
    }
    chosen = section;
    data.paths.insert(data.paths.end(), paths.begin(), paths.end());
  }
  if (chosen != nullptr) return chosen;
  const Section& largest = container.main_model();
  if (container.format != Container::Format::kTask) return &largest;
  // The models of a task do different work, so the data decides.
  absl::Status misfit;
  std::vector<std::string> names;
  for (const Section& section : container.sections) {
    if (!section.is_model) continue;
    QCAST_ASSIGN_OR_RETURN(const Model model, At(ParseModel(section.pieces[0]),
                                                 Describe(section)));
    const absl::Status status =
        KindsOf(model, data, data.paths, false).status();
    if (&section == &largest) misfit = At(status, Describe(section));
    if (!status.ok()) continue;
    chosen = &section;
    names.push_back(section.name);
  }
  if (names.size() == 1) return chosen;
  return Invalid(
      names.empty() ? misfit.message() : "the data fits several of its models.",
      " To say which model it is for, give --data MODEL:PATH with "
      "one of ",
      names.empty() ? ModelNames(container) : QuotedNames(names), ".");
}

void AddInputs(const Model& model, const std::string& prefix,
               std::vector<NamedInput>& inputs) {
  const std::vector<EntryPoint> entries = EntryPoints(model);
  for (const EntryPoint& entry : entries) {
    const Subgraph& graph = model.subgraphs[entry.subgraph];
    const std::string place = prefix.empty()        ? entry.key
                              : entries.size() == 1 ? prefix
                                                    : prefix + ":" + entry.key;
    for (size_t i = 0; i < entry.inputs.size(); ++i) {
      const Tensor& input = graph.tensors[graph.inputs[i]];
      inputs.push_back(
          {place, entry.inputs[i], input.name, input.open_shape()});
    }
  }
}

}  // namespace

absl::Status ShareOutData(const Container& container,
                          const std::vector<SectionOptions>& models) {
  for (const SectionOptions& own : models) {
    DropFlagsForOthers(own, models);
    DataOptions& data = own.options->run.data;
    data.bundled_tokenizer = container.tokenizer;
    if (models.size() > 1 && !TakesTokens(*own.model)) data.tokenizer.clear();
  }
  const Paths given = models[0].options->run.data.paths;
  if (given.empty()) return absl::OkStatus();
  QCAST_ASSIGN_OR_RETURN(auto sorted, SortPaths(container, given));
  Paths unused = sorted[nullptr];
  std::vector<Kinds> kinds(models.size());
  Kinds all_kinds;
  for (size_t i = 0; i < models.size(); ++i) {
    const auto& [section, model, options] = models[i];
    DataOptions& data = options->run.data;
    const bool is_named = sorted.contains(section);
    data.paths = is_named ? sorted[section]
                          : FittingPaths(*model, data, sorted[nullptr]);
    if (data.paths.empty()) continue;
    QCAST_ASSIGN_OR_RETURN(kinds[i], At(KindsOf(*model, data, data.paths, true),
                                        Describe(*section)));
    all_kinds.insert(kinds[i].begin(), kinds[i].end());
    for (const std::string& path : is_named ? Paths() : data.paths) {
      std::erase(unused, path);
    }
  }
  if (!unused.empty()) return Misfit(container, models, unused[0]);
  for (size_t i = 0; i < models.size(); ++i) {
    QuantizeOptions& options = *models[i].options;
    if (kinds[i].empty()) DropFlagsForData(options);
    for (const Source::Kind kind : all_kinds) {
      if (!kinds[i].contains(kind)) DropFlagsFor(kind, options.run.data.format);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<ModelFile> ChooseModel(const ModelFile& input,
                                      DataOptions& data) {
  QCAST_ASSIGN_OR_RETURN(const Container container, ReadContainer(input));
  if (container.sections.empty()) return input;
  QCAST_ASSIGN_OR_RETURN(const Section* section,
                         At(Choose(container, data), input.path));
  return FileOf(input, *section);
}

absl::StatusOr<std::pair<ModelFile, ModelFile>> ChooseModels(
    const ModelFile& first, const ModelFile& second, DataOptions& data) {
  QCAST_ASSIGN_OR_RETURN(const Container one, ReadContainer(first));
  if (one.sections.empty()) {
    QCAST_ASSIGN_OR_RETURN(const ModelFile chosen, ChooseModel(second, data));
    return std::pair(first, chosen);
  }
  QCAST_ASSIGN_OR_RETURN(const Section* section,
                         At(Choose(one, data), first.path));
  QCAST_ASSIGN_OR_RETURN(const Container other, ReadContainer(second));
  if (other.sections.empty()) return std::pair(FileOf(first, *section), second);
  QCAST_ASSIGN_OR_RETURN(const Section* twin, FindModel(other, section->name));
  QCAST_REQUIRE(twin != nullptr || section == &one.main_model(), second.path,
                " has no model '", section->name, "', only ", ModelNames(other),
                ".");
  return std::pair(
      FileOf(first, *section),
      FileOf(second, twin != nullptr ? *twin : other.main_model()));
}

absl::StatusOr<std::vector<NamedInput>> ListInputs(const ModelFile& input) {
  std::vector<NamedInput> inputs;
  QCAST_ASSIGN_OR_RETURN(const LoadedModel largest, ReadModel(input));
  AddInputs(largest.model, "", inputs);
  QCAST_ASSIGN_OR_RETURN(const Container container, ReadContainer(input));
  for (const Section& section : container.sections) {
    if (!section.is_model) continue;
    QCAST_ASSIGN_OR_RETURN(const LoadedModel own,
                           ReadModel(FileOf(input, section)));
    for (const std::string& name : section.Names()) {
      AddInputs(own.model, name, inputs);
    }
  }
  return inputs;
}

}  // namespace qcast
