#include "calibrate/ranges_file.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/json.h"
#include "base/text.h"
#include "data/npy.h"

namespace qcast {
namespace {

// With float as its number type, values print short and read back exactly.
using Json = nlohmann::basic_json<nlohmann::ordered_map, std::vector,
                                  std::string, bool, int64_t, uint64_t, float>;

constexpr const char* kFormat = "qcast-ranges";
constexpr int kVersion = 1;

Json ToJson(const Peaks& peaks) {
  Json list = Json::array();
  for (const auto& [value, sample] : peaks.peaks()) {
    list.push_back({value, sample});
  }
  return list;
}

// Runs of neighbouring bins, each as its first bin and then its counts.
Json ToJson(const Histogram& histogram) {
  Json runs = Json::array();
  for (int bin = -Histogram::kLastBin; bin <= Histogram::kLastBin; ++bin) {
    if (histogram.count(bin) == 0) continue;
    if (bin == -Histogram::kLastBin || histogram.count(bin - 1) == 0) {
      runs.push_back({bin});
    }
    runs.back().push_back(histogram.count(bin));
  }
  return runs;
}

Json ToJson(const std::string& input, const Scaling& scaling) {
  return {{"input", input},
          {"mean", scaling.normalization.mean},
          {"std", scaling.normalization.std},
          {"bgr", scaling.bgr},
          {"sample_rate", scaling.sample_rate},
          {"columns", scaling.columns}};
}

// Names and headings need not be valid UTF-8.
std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string Lines(const std::vector<Json>& items) {
  std::string text = "[";
  for (const Json& item : items) {
    absl::StrAppend(&text, text.size() > 1 ? "," : "", "\n    ", Dump(item));
  }
  return text + "\n  ]";
}

std::string ArrayName(const Sample& sample, size_t input) {
  return absl::StrCat("sample_", sample.index, "_input_", input);
}

// What the file's "tensors" say, until someone edits them.
Range ListedRange(const TensorStatistics& seen) {
  return seen.pinned.value_or(seen.range().empty() ? Range{0, 0}
                                                   : seen.range());
}

// Sums of many such counts still fit 64 bits.
constexpr int64_t kMaxCount = int64_t{1} << 56;
constexpr int64_t kMaxInt = std::numeric_limits<int>::max();
constexpr int64_t kMaxReservoirSamples = 1 << 16;

// The library would cast any number. This fails as it does on other faults.
int64_t Whole(const Json& value, int64_t most, int64_t least = 0) {
  const long double number = value.is_number() ? value.get<long double>() : NAN;
  if (!(number >= least && number <= most && number == std::floor(number))) {
    throw std::out_of_range(absl::StrCat(value.dump().substr(0, 40),
                                         " is no whole number from ", least,
                                         " to ", most));
  }
  return static_cast<int64_t>(number);
}

int Index(const Json& value) { return static_cast<int>(Whole(value, kMaxInt)); }

// The library would iterate over anything.
const Json::array_t& List(const Json& value) {
  return value.get_ref<const Json::array_t&>();
}

// An absent one is empty.
const Json::array_t& OptionalList(const Json& object, const char* key) {
  static const auto* const empty = new Json::array_t;
  return object.contains(key) ? List(object[key]) : *empty;
}

TensorKey KeyOf(const Json& entry) {
  return {Index(entry.value("subgraph", Json(0))),
          entry.at("name").get<std::string>()};
}

absl::Status ReadStatistics(const Json& entry, TensorStatistics& statistics) {
  for (const auto& [key, peaks] : {std::pair("highest", &statistics.highest),
                                   {"negated_lowest", &statistics.lowest}}) {
    for (const Json& peak : List(entry.at(key))) {
      const float value = peak.at(0);
      QCAST_REQUIRE(std::abs(value) < Range::kSentinel,
                    "a peak is beyond any that is observed. Calibrate again.");
      peaks->Add({value, Whole(peak.at(1), kMaxCount)});
    }
  }
  statistics.has_sentinel = entry.at("has_sentinel");
  for (const char* key : {"channel_lows", "channel_highs"}) {
    const auto ends = entry.value(key, std::vector<float>());
    statistics.channels.Add(ends, ends.size());
  }
  for (const Json& run : List(entry.at("histogram"))) {
    const int64_t first = Whole(run.at(0), kMaxInt, -kMaxInt);
    QCAST_REQUIRE(
        first >= -Histogram::kLastBin &&
            first <= Histogram::kLastBin + 2 - static_cast<int64_t>(run.size()),
        "a histogram has a bin that does not exist. Calibrate again.");
    for (size_t i = 1; i < run.size(); ++i) {
      statistics.histogram.AddCount(static_cast<int>(first + i - 1),
                                    Whole(run[i], kMaxCount));
    }
  }
  return absl::OkStatus();
}

absl::Status ReadReservoir(const Json& listing, const InputFile& file,
                           Reservoir& reservoir) {
  if (listing.at("samples").empty() || !file.exists()) return absl::OkStatus();
  const std::string& path = file.path;
  QCAST_ASSIGN_OR_RETURN(std::vector<NpyReader> arrays, OpenArrays(file));
  reservoir = Reservoir(Whole(listing.at("capacity"), kMaxReservoirSamples));
  for (const Json& entry : List(listing.at("samples"))) {
    Sample sample = {.index = Whole(entry.at("index"), kMaxCount),
                     .subgraph = Index(entry.at("subgraph"))};
    sample.name = absl::StrCat("sample ", sample.index, " of ", BaseName(path));
    for (int input = 0; input < Index(entry.at("inputs")); ++input) {
      const auto array =
          std::ranges::find(arrays, ArrayName(sample, input), &NpyReader::name);
      QCAST_REQUIRE(
          array != arrays.end(), path,
          " belongs to another ranges file. Remove it, or calibrate again.");
      QCAST_ASSIGN_OR_RETURN(sample.inputs.emplace_back(),
                             At(array->ReadAll(), path));
    }
    reservoir.Add(std::move(sample));
  }
  return absl::OkStatus();
}

// Which data the ranges are of, and how it was read.
void ReadOrigin(const Json& root, Calibration& calibration) {
  const Json::array_t& shards = OptionalList(root, "shards");
  const Json::array_t& totals = OptionalList(root, "shard_totals");
  for (size_t i = 0; i < shards.size(); ++i) {
    const int count = Index(shards[i].at(1));
    calibration.shards[i < totals.size() ? Whole(totals[i], kMaxCount) : 0]
        .insert({static_cast<int>(Whole(shards[i].at(0), count - 1)), count});
  }
  for (const Json& entry : OptionalList(root, "scaling")) {
    calibration.scalings[entry.at("input")] = {
        {entry.at("mean").get<std::vector<float>>(),
         entry.at("std").get<std::vector<float>>()},
        entry.at("bgr"),
        Index(entry.at("sample_rate")),
        entry.at("columns").get<std::vector<std::string>>()};
  }
  for (const Json& entry : OptionalList(root, "feed")) {
    calibration.feedback.insert({entry.at("output"), entry.at("input")});
  }
}

absl::StatusOr<Calibration> ReadRanges(const Json& root,
                                       const InputFile& reservoir,
                                       const std::string& model_hash) {
  QCAST_REQUIRE(root.is_object() && root.value("format", "") == kFormat,
                "not a ranges file. Make one with `quantize calibrate`.");
  QCAST_REQUIRE(Index(root.at("version")) == kVersion, "its format version is ",
                root.at("version").dump(), ", and this qcast reads version ",
                kVersion, ". Use a newer qcast.");
  Calibration calibration = {
      .model_hash = root.at("model"),
      .samples = Whole(root.value("samples", Json(0)), kMaxCount)};
  QCAST_REQUIRE(calibration.model_hash == model_hash,
                "these ranges are of another model. Run `quantize calibrate` "
                "on this one.");
  ReadOrigin(root, calibration);
  std::map<TensorKey, TensorStatistics> observed;
  for (const Json& entry : OptionalList(root, "statistics")) {
    QCAST_RETURN_IF_ERROR(ReadStatistics(entry, observed[KeyOf(entry)]));
  }
  for (const Json& entry : List(root.at("tensors"))) {
    const TensorKey key = KeyOf(entry);
    QCAST_REQUIRE(entry.at("min").is_number() && entry.at("max").is_number(),
                  "tensor '", key.name,
                  "': write min and max as numbers, without quotes.");
    const Range range = {entry.at("min"), entry.at("max")};
    QCAST_RETURN_IF_ERROR(
        At(CalibratedType::Create(range).status(), "tensor '", key.name, "'"));
    const auto [place, is_new] = calibration.tensors.emplace(
        key, observed.contains(key) ? observed[key] : TensorStatistics());
    QCAST_REQUIRE(is_new, "tensor '", key.name,
                  "' is listed twice. Keep one line.");
    if (!observed.contains(key) || range != ListedRange(place->second)) {
      place->second.pinned = range;
    }
  }
  if (root.contains("reservoir")) {
    QCAST_RETURN_IF_ERROR(
        ReadReservoir(root["reservoir"], reservoir, calibration.reservoir));
  }
  return calibration;
}

absl::Status NotValid(const std::string& path, const std::string& cause) {
  return Invalid(path, ": not a valid ranges file (", cause,
                 "). Mend it, or calibrate again.");
}

}  // namespace

std::string ModelHash(const Buffer& model_file) {
  return absl::StrFormat("xxh3:%016x",
                         XXH3_64bits(model_file.data(), model_file.size()));
}

std::string ReservoirPath(const std::string& ranges_path) {
  return std::filesystem::path(ranges_path).replace_extension(".reservoir.npz");
}

absl::StatusOr<std::vector<OutputFile>> EncodeRanges(
    const Calibration& calibration, const std::string& path) {
  std::vector<Json> tensors;
  std::vector<Json> statistics;
  for (const auto& [key, seen] : calibration.tensors) {
    const Range range = ListedRange(seen);
    tensors.push_back({{"subgraph", key.subgraph},
                       {"name", key.name},
                       {"min", range.min},
                       {"max", range.max}});
    statistics.push_back({{"subgraph", key.subgraph},
                          {"name", key.name},
                          {"has_sentinel", seen.has_sentinel},
                          {"highest", ToJson(seen.highest)},
                          {"negated_lowest", ToJson(seen.lowest)},
                          {"histogram", ToJson(seen.histogram)}});
    // JSON has no infinity, and such a tensor is never equalized.
    if (seen.has_sentinel || seen.channels.size() == 0) continue;
    statistics.back()["channel_lows"] = seen.channels.lows;
    statistics.back()["channel_highs"] = seen.channels.highs;
  }
  Json shards = Json::array();
  Json totals = Json::array();
  for (const auto& [total, parts] : calibration.shards) {
    for (const Shard& shard : parts) {
      shards.push_back({shard.index, shard.count});
      totals.push_back(total);
    }
  }
  std::vector<Json> scalings;
  for (const auto& [input, scaling] : calibration.scalings) {
    scalings.push_back(ToJson(input, scaling));
  }
  Json feed = Json::array();
  for (const auto& [output, input] : calibration.feedback) {
    feed.push_back({{"output", output}, {"input", input}});
  }
  Json reservoir = {{"capacity", calibration.reservoir.capacity()},
                    {"samples", Json::array()}};
  std::vector<Tensor> arrays;
  for (const Sample& sample : calibration.reservoir.samples()) {
    reservoir["samples"].push_back({{"index", sample.index},
                                    {"subgraph", sample.subgraph},
                                    {"inputs", sample.inputs.size()}});
    for (size_t input = 0; input < sample.inputs.size(); ++input) {
      arrays.emplace_back(sample.inputs[input]).name = ArrayName(sample, input);
    }
  }
  const std::string text = absl::StrFormat(
      R"({
  "format": "%s",
  "version": %d,
  "model": "%s",
  "samples": %d,
  "shards": %s,
  "shard_totals": %s,
  "scaling": %s,
  "feed": %s,
  "tensors": %s,
  "statistics": %s,
  "reservoir": %s
}
)",
      kFormat, kVersion, calibration.model_hash, calibration.samples,
      shards.dump(), totals.dump(), Lines(scalings), Dump(feed), Lines(tensors),
      Lines(statistics), reservoir.dump());
  std::vector<OutputFile> files = {{path, {Buffer::Own(text)}}};
  if (!arrays.empty()) {
    QCAST_ASSIGN_OR_RETURN(const std::vector<Buffer> archive,
                           EncodeNpz(arrays));
    files.push_back({ReservoirPath(path), archive, /*is_private=*/true});
  }
  return files;
}

absl::StatusOr<Calibration> LoadRanges(const std::string& path,
                                       const std::string& model_hash,
                                       const Contents& contents) try {
  QCAST_ASSIGN_OR_RETURN(const Buffer file, ReadText({path, contents}));
  if (const absl::Status syntax = json::Check(file.view()); !syntax.ok()) {
    return NotValid(path, std::string(syntax.message()));
  }
  return At(ReadRanges(Json::parse(file.view()),
                       {ReservoirPath(path), contents}, model_hash),
            path);
} catch (const std::out_of_range& error) {
  return NotValid(path, error.what());
} catch (const Json::exception& error) {
  // The library's message starts with its own code for the error.
  const std::string cause = error.what();
  return NotValid(path, cause.substr(cause.find(' ') + 1));
}

absl::Status CheckRangesFit(const Calibration& calibration,
                            const Model& model) {
  const auto fits = [&](const Sample& sample) {
    if (!IsEntryPoint(model, sample.subgraph)) return false;
    const Subgraph& graph = model.subgraphs[sample.subgraph];
    return std::ranges::equal(
        sample.inputs, graph.inputs, [&](const Tensor& value, TensorId id) {
          const Tensor& input = graph.tensors[id];
          return value.type == input.type &&
                 FitShape(value.shape, input) == value.shape &&
                 AdaptToInput(value, input).ok();
        });
  };
  for (const Sample& sample : calibration.reservoir.samples()) {
    QCAST_REQUIRE(fits(sample), sample.name,
                  " does not fit the model's inputs. Calibrate again, with "
                  "the same --input-shape.");
  }
  return absl::OkStatus();
}

}  // namespace qcast
