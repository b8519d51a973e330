#include "data/dataset.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <utility>

#include "data/text/documents.h"
#include "data/text/texts.h"

namespace qcast {
namespace {

// The product of two counts still fits 64 bits.
constexpr int64_t kMaxSamples = int64_t{1} << 31;
// Each takes many calls to write, on every pass over the data.
constexpr int64_t kMostAnswers = 32;

absl::Status CheckNormalization(const Normalization& normalization) {
  const auto& [mean, deviation] = normalization;
  const auto is_finite = [](float value) { return std::isfinite(value); };
  QCAST_REQUIRE(std::ranges::all_of(mean, is_finite) &&
                    std::ranges::all_of(deviation, is_finite) &&
                    std::ranges::count(deviation, 0.0F) == 0,
                "--mean and --std must be finite, and --std not zero");
  QCAST_REQUIRE(mean.size() <= 1 || deviation.size() <= 1 ||
                    mean.size() == deviation.size(),
                "--mean and --std differ in their number of channels");
  return absl::OkStatus();
}

absl::Status CheckOptions(const DataOptions& options) {
  QCAST_RETURN_IF_ERROR(CheckNormalization(options.normalization));
  for (const auto& [input, own] : options.input_normalizations) {
    QCAST_RETURN_IF_ERROR(CheckNormalization(own));
  }
  QCAST_REQUIRE(
      options.shard.index >= 0 && options.shard.index < options.shard.count,
      "shard I/N needs I from 0 to N-1");
  QCAST_REQUIRE(!options.paths.empty(),
                "there are no samples. Give them with --data.");
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Zeros(const Tensor& input) {
  return AdaptToInput(MakeConstant("", ElementType::FLOAT32, input.shape,
                                   std::vector<float>(input.num_elements())),
                      input);
}

Source::Finish OfferToSkip(Source::Finish finish) {
  return [finish = std::move(finish)]() -> absl::StatusOr<Tensor> {
    absl::StatusOr<Tensor> values = finish();
    QCAST_REQUIRE(values.ok(), values.status().message(),
                  " --skip-unreadable leaves such files out.");
    return values;
  };
}

}  // namespace

// One from each of `chosen` equal stretches. The same place in each could fall
// into step with classes that take turns.
int64_t Dataset::Entry::Index(int64_t choice) const {
  // The first texts follow one another, to be held out as one passage.
  const int64_t head = texts.empty() ? 0 : chosen / 8;
  if (choice < head) return choice;
  const auto start_of = [&](int64_t stretch) {
    return head + (stretch - head) * (spread - head) / (chosen - head);
  };
  const int64_t start = start_of(choice);
  const uint64_t length = start_of(choice + 1) - start;
  constexpr int kSeed = 1;  // Not the reservoir's.
  return start +
         static_cast<int64_t>(XXH64(&choice, sizeof(choice), kSeed) % length);
}

void Dataset::Entry::Choose(const DataOptions& options) {
  const bool is_text = !texts.empty() || writer != nullptr;
  chosen = std::min(whole_size, options.max_samples > 0 ? options.max_samples
                                : is_text               ? options.max_texts
                                                        : whole_size);
  if (writer != nullptr)
    chosen = std::min({chosen, options.max_texts, kMostAnswers});
  // A stream has no gaps, so there the first samples are the chosen ones.
  spread = options.state.any() ? chosen : whole_size;
  const auto [shard, shards] = options.shard;
  gaps.clear();
  first = chosen * shard / shards;
  last = chosen * (shard + 1) / shards;
  for (int64_t i = first; i < last && !options.skipped.empty(); ++i) {
    const auto is_skipped = [&](const Input& input) {
      if (input.sources.empty()) return false;
      const auto [source, index] = input.Find(Index(i));
      return options.skipped.contains(source->Place(index));
    };
    if (std::ranges::any_of(inputs, is_skipped)) gaps.push_back(i);
  }
}

absl::StatusOr<Dataset::Entry> Dataset::Bind(
    const Model& model, const EntryPoint& point,
    const std::vector<std::string>& paths, const DataOptions& options) {
  const Subgraph& graph = model.subgraphs[point.subgraph];
  Entry entry = {.point = point,
                 .inputs = std::vector<Input>(point.inputs.size())};
  for (const Feedback& feedback : options.state.feedback) {
    const int position =
        FindPort(feedback.input, point.inputs, graph, graph.inputs);
    QCAST_REQUIRE(position >= 0, "--feed: the model has no input '",
                  feedback.input, "'. Its inputs are ",
                  QuotedNames(point.inputs), ".");
    QCAST_ASSIGN_OR_RETURN(entry.inputs[position].zeros,
                           Zeros(graph.tensors[graph.inputs[position]]));
  }
  std::vector<int> needed;
  for (int i = 0; i < std::ssize(entry.inputs); ++i) {
    entry.inputs[i].name = point.inputs[i];
    if (!entry.inputs[i].zeros.is_constant()) needed.push_back(i);
  }
  QCAST_REQUIRE(!needed.empty(),
                "the model has no input that takes data. Leave out --data.");
  InputSources finder(model, point, needed, options);
  std::vector<int64_t> sizes(entry.inputs.size());
  for (const std::string& path : paths) {
    QCAST_ASSIGN_OR_RETURN(InputSources::Sources sources, finder.Open(path));
    for (auto& [input, source] : sources) {
      if (entry.inputs[input].zeros.is_constant()) continue;
      sizes[input] += source->size();
      entry.inputs[input].sources.push_back(std::move(source));
    }
  }
  // A language model's cache is empty at the start of a text.
  for (const int input : std::vector(needed)) {
    if (sizes[input] > 0 || needed.size() == 1 ||
        !IsCache(point.inputs[input])) {
      continue;
    }
    QCAST_ASSIGN_OR_RETURN(entry.inputs[input].zeros,
                           Zeros(graph.tensors[graph.inputs[input]]));
    std::erase(needed, input);
  }
  entry.whole_size = sizes[needed[0]];
  for (const int input : needed) {
    const std::string& name = point.inputs[input];
    QCAST_REQUIRE(sizes[input] > 0, "there is no data for input '", name,
                  "'. Add an array of that name, or --data ", name, "=PATH.");
    QCAST_REQUIRE(sizes[input] == entry.whole_size, "input '", name, "' has ",
                  sizes[input], " samples, and '", point.inputs[needed[0]],
                  "' has ", entry.whole_size,
                  ". Give each input the same number.");
  }
  QCAST_REQUIRE(entry.whole_size <= kMaxSamples, "there are ", entry.whole_size,
                " samples, and the limit is ", kMaxSamples,
                ". Check the data's shape.");
  entry.Choose(options);
  return entry;
}

absl::StatusOr<bool> Dataset::AddTexts(const Model& model,
                                       const std::vector<std::string>& paths,
                                       const DataOptions& options) {
  const auto is_text = [&](const std::string& path) {
    return IsText(path, model, options);
  };
  const absl::StatusOr<Decoder> decoder = Decoder::Find(model);
  if (!decoder.ok()) {
    const bool has_cache =
        std::ranges::any_of(EntryPoints(model), [](const EntryPoint& point) {
          return std::ranges::any_of(point.inputs, IsCache);
        });
    for (const std::string& path : paths) {
      QCAST_REQUIRE(
          !has_cache || !options.has_tokenizer() || ListTextFiles(path).empty(),
          path, " is text, which this model cannot be given: ",
          decoder.status().message(),
          ". Give arrays with --data SIGNATURE:PATH, or no data.");
    }
    return false;
  }
  if (decoder->encoder || paths.empty() || options.state.any() ||
      !std::ranges::all_of(paths, [&](const std::string& path) {
        return is_text(path) || HoldsTokenIds(path, options);
      }))
    return false;
  Entry& entry = entries_.emplace_back(Entry{decoder->decode.point});
  QCAST_ASSIGN_OR_RETURN(entry.texts, CutTexts(*decoder, paths, options));
  entry.whole_size = std::ssize(entry.texts);
  entry.Choose(options);
  return true;
}

absl::StatusOr<Dataset> Dataset::Open(const Model& model,
                                      const DataOptions& options) {
  QCAST_RETURN_IF_ERROR(CheckOptions(options));
  const std::vector<EntryPoint> points = EntryPoints(model);
  std::vector<std::vector<std::string>> own_paths(points.size());
  std::vector<std::string> common_paths;
  for (const std::string& path : options.paths) {
    const auto point =
        std::ranges::find_if(points, [&](const EntryPoint& point) {
          return path.starts_with(point.key + ":") && !InputFile(path).exists();
        });
    if (point == points.end()) {
      common_paths.push_back(path);
    } else {
      own_paths[point - points.begin()].push_back(
          path.substr(point->key.size() + 1));
    }
  }
  Dataset dataset;
  if (common_paths.size() == options.paths.size()) {
    QCAST_ASSIGN_OR_RETURN(const bool has_texts,
                           dataset.AddTexts(model, common_paths, options));
    if (has_texts) return dataset;
  }
  const absl::StatusOr<Decoder> decoder = Decoder::Find(model);
  const bool has_encoder = decoder.ok() && decoder->encoder;
  absl::Status misfit;
  bool uses_common_paths = false;
  for (size_t i = 0; i < points.size(); ++i) {
    const bool has_own = !own_paths[i].empty();
    if (!has_own && common_paths.empty()) continue;
    absl::StatusOr<Entry> entry =
        Bind(model, points[i], has_own ? own_paths[i] : common_paths, options);
    if (entry.ok()) {
      dataset.entries_.push_back(*std::move(entry));
      uses_common_paths = uses_common_paths || !has_own;
    } else if (has_own) {
      return At(entry.status(), "signature '", points[i].key, "'");
    } else {
      misfit.Update(entry.status());
    }
  }
  // A decoder without data of its own gets what it writes.
  if (has_encoder && options.generates && dataset.entries_.size() == 1 &&
      dataset.entries_[0].point.key == decoder->encoder->point.key) {
    const EntryPoint& point = decoder->encoder->point;
    const auto& own =
        own_paths[std::ranges::find(points, point.key, &EntryPoint::key) -
                  points.begin()];
    QCAST_ASSIGN_OR_RETURN(
        Entry answers,
        Bind(model, point, own.empty() ? common_paths : own, options));
    answers.point = decoder->decode.point;
    answers.writer = std::make_shared<const Program>(model, Device::kCpu);
    answers.Choose(options);
    dataset.entries_.insert(dataset.entries_.begin(), std::move(answers));
  }
  if (common_paths.empty() || uses_common_paths) return dataset;
  QCAST_RETURN_IF_ERROR(misfit);
  return Invalid("which signature is ", common_paths[0],
                 " for? Give --data SIGNATURE:PATH.");
}

std::vector<Source*> Dataset::sources() const {
  std::vector<Source*> all;
  for (const Entry& entry : entries_) {
    for (const Input& input : entry.inputs) {
      for (const auto& source : input.sources) all.push_back(source.get());
    }
  }
  return all;
}

std::vector<Dataset::Part> Dataset::Parts() const {
  std::vector<Part> parts;
  for (const Entry& entry : entries_) {
    for (const Input& input : entry.inputs) {
      for (int64_t i = entry.first; i < entry.last && !input.sources.empty();
           ++i) {
        if (std::ranges::binary_search(entry.gaps, i)) continue;
        const auto [source, index] = input.Find(entry.Index(i));
        if (parts.empty() || &parts.back().source != source) {
          parts.push_back({*source});
        }
        parts.back().indices.push_back(index);
      }
    }
  }
  return parts;
}

std::map<std::string, Scaling> Dataset::Scalings() const {
  std::map<std::string, Scaling> scalings;
  for (const Source* source : sources()) {
    if (source->to.is_scaled()) {
      scalings.emplace(source->to.input.name, source->to.scaling);
    }
  }
  return scalings;
}

std::pair<Source*, int64_t> Dataset::Input::Find(int64_t index) const {
  auto source = sources.begin();
  for (; index >= (*source)->size(); ++source) index -= (*source)->size();
  return {source->get(), index};
}

int64_t Dataset::size() const {
  int64_t size = 0;
  for (const Entry& entry : entries_) size += entry.size();
  return size;
}

int64_t Dataset::whole_size() const {
  int64_t size = 0;
  for (const Entry& entry : entries_) size += entry.whole_size;
  return size;
}

int64_t Dataset::chosen_size() const {
  int64_t size = 0;
  for (const Entry& entry : entries_) size += entry.chosen;
  return size;
}

std::vector<std::string> Dataset::SampleNames() const {
  std::vector<std::string> names;
  for (const Input& input : entries_[0].inputs) {
    for (const std::unique_ptr<Source>& source : input.sources) {
      for (int64_t i = 0; i < source->size(); ++i) {
        names.push_back(source->Place(i));
      }
    }
    if (!names.empty()) break;
  }
  return names;
}

const EntryPoint& Dataset::KeepFirstEntry(
    const std::function<bool(int64_t)>& keeps) {
  entries_.resize(1);
  Entry& entry = entries_[0];
  const std::vector<int64_t> skipped = std::exchange(entry.gaps, {});
  for (int64_t i = entry.first; i < entry.last && (keeps || !skipped.empty());
       ++i) {
    if (std::ranges::binary_search(skipped, i) ||
        (keeps && !keeps(entry.Index(i))))
      entry.gaps.push_back(i);
  }
  return entry.point;
}

absl::StatusOr<SampleStream::Finish> Dataset::Take(int64_t position) {
  Sample sample;
  auto entry = entries_.begin();
  for (; position >= entry->size(); ++entry) {
    position -= entry->size();
    sample.index += entry->whole_size;
  }
  int64_t choice = entry->first + position;
  // Gap g comes before it if no more than `choice` samples come before the gap.
  const std::vector<int64_t>& gaps = entry->gaps;
  choice += *std::ranges::partition_point(
      std::views::iota(int64_t{0}, std::ssize(gaps) + 1),
      [&](int64_t g) { return g < std::ssize(gaps) && gaps[g] - g <= choice; });
  const int64_t index = entry->Index(choice);
  sample.index += index;
  sample.subgraph = entry->point.subgraph;
  if (!entry->texts.empty()) {
    Sample text = entry->texts[index];
    text.index = sample.index;
    return [text = std::move(text)] { return text; };
  }
  std::vector<std::pair<std::string, Source::Finish>> parts;
  for (const Input& input : entry->inputs) {
    if (input.sources.empty()) {
      parts.emplace_back("", [&input] { return input.zeros; });
      continue;
    }
    const auto [source, local] = input.Find(index);
    if (sample.name.empty()) sample.name = source->Name(local);
    sample.stream = std::max(sample.stream,
                             sample.index - local + source->StreamStart(local));
    const std::string place =
        absl::StrCat(source->Place(local), ", input '", input.name, "'");
    QCAST_ASSIGN_OR_RETURN(Source::Finish finish,
                           At(source->Take(local), place));
    parts.emplace_back(place, source->has_files() && source->size() > 1
                                  ? OfferToSkip(std::move(finish))
                                  : std::move(finish));
  }
  return [sample = std::move(sample), parts = std::move(parts),
          writer = entry->writer]() -> absl::StatusOr<Sample> {
    Sample loaded = sample;
    for (const auto& [place, finish] : parts) {
      QCAST_ASSIGN_OR_RETURN(loaded.inputs.emplace_back(), At(finish(), place));
    }
    return writer != nullptr ? AnswerTo(std::move(loaded), *writer) : loaded;
  };
}

}  // namespace qcast
