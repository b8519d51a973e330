// The main job's entry: checks the options, and finds the models in the file.

#include <algorithm>
#include <cmath>

#include "base/os/file.h"
#include "base/pattern.h"
#include "base/status.h"
#include "formats/bundle/litertlm.h"
#include "pipeline/job.h"
#include "rewrite/finalize.h"

namespace qcast {
namespace {

absl::Status CheckWeights(const QuantizeOptions& options) {
  const WeightFormat& weights = options.weights;
  if (weights.bits != 8 && weights.bits != 4 && weights.bits != 2) {
    return UsageError("--weights takes int8, int4 or int2");
  }
  if (weights.block < 0 || weights.block % WeightFormat::kLeastBlock != 0) {
    return UsageError("--block takes a multiple of ", WeightFormat::kLeastBlock,
                      ", as XNNPACK does");
  }
  if (weights.block > 0 && weights.bits == 8) {
    return UsageError("--block goes only with --weights int4 or int2");
  }
  if (weights.block > 0 && weights.granularity == Granularity::kTensor) {
    return UsageError("--block does not go with --granularity tensor");
  }
  if (weights.bits < 8 && options.mode == Mode::kFloat16) {
    return UsageError("--weights does not go with --mode fp16");
  }
  if (options.max_size && !(*options.max_size > 0)) {
    return UsageError("--max-size must be above zero");
  }
  return absl::OkStatus();
}

absl::Status CheckOptions(const QuantizeOptions& options) {
  for (const std::string& pattern : options.keep_float) {
    if (const absl::Status status = Pattern::Compile(pattern).status();
        !status.ok()) {
      return UsageError("--keep-float: ", status.message());
    }
  }
  if (options.stage != Stage::kFused && options.emit != Emit::kMlir) {
    return UsageError("--stage goes only with --emit mlir");
  }
  if (options.report && options.emit == Emit::kMlir) {
    return UsageError("--report does not go with --emit mlir");
  }
  if (options.metric_drop && !options.max_drop) {
    return UsageError("a metric needs --max-drop, the most that it may fall");
  }
  if (!options.labels.empty() && options.run.data.paths.empty()) {
    return UsageError(
        "--labels needs the samples that they are of. Give them with --data.");
  }
  return CheckWeights(options);
}

// A .litertlm file, whose models are quantized one by one.
class ContainerJob {
 public:
  ContainerJob(Container container, std::map<std::string, JobSettings> settings,
               int64_t size)
      : container_(std::move(container)),
        settings_(std::move(settings)),
        size_(size) {}

  absl::StatusOr<Quantized> Run() && {
    QCAST_RETURN_IF_ERROR(Load());
    QCAST_RETURN_IF_ERROR(ShareOutData());
    // The largest comes last, and gets the bytes that the others have left.
    std::ranges::stable_sort(
        parts_, {}, [](const Part& part) { return part.source.file.size(); });
    Quantized whole;
    std::vector<Summary::Section> sections;
    std::map<std::string, JobSettings> done;
    for (Part& part : parts_) {
      const std::string& type = part.section->model_type;
      const std::optional<double> max_size = part.settings.options.max_size;
      part.settings.options.max_size =
          &part == &parts_.back() ? BytesLeft(part) : std::nullopt;
      MeasureWholeFile(part);
      QCAST_ASSIGN_OR_RETURN(
          Quantized made,
          At(RunJob(part.source, part.settings), Name(*part.section)));
      part.settings.options.max_size = max_size;
      part.section->pieces = made.pieces;
      sections.push_back({type, made.summary.mode,
                          made.summary.source_size_bytes,
                          made.summary.model.size_bytes});
      for (const std::string& warning : made.summary.warnings) {
        warnings_.push_back(absl::StrCat(Name(*part.section), ": ", warning));
      }
      done[type.empty() ? kDefaultSection : type] = part.settings;
      whole = std::move(made);
    }
    whole.pieces = SerializeContainer(container_);
    whole.recipe = EncodeJobSettings(done);
    whole.summary.source_size_bytes = size_;
    whole.summary.model.size_bytes =
        static_cast<int64_t>(TotalSize(whole.pieces));
    whole.summary.sections = std::move(sections);
    whole.summary.warnings = std::move(warnings_);
    return whole;
  }

 private:
  struct Part {
    Container::Section* section;
    LoadedModel source;
    JobSettings settings;
  };

  static std::string Name(const Container::Section& section) {
    return absl::StrCat("section '", section.model_type, "'");
  }

  absl::Status Load() {
    absl::Status refusal;
    for (Container::Section& section : container_.sections) {
      if (!section.is_model) continue;
      auto settings = settings_.find(section.model_type);
      if (settings == settings_.end())
        settings = settings_.find(kDefaultSection);
      // As in ai-edge-quantizer, rules leave a section without a type alone.
      if (settings == settings_.end() ||
          (section.model_type.empty() && settings->second.rules)) {
        warnings_.push_back(Name(section) +
                            " has no recipe, and stays as it is.");
        continue;
      }
      QCAST_ASSIGN_OR_RETURN(
          LoadedModel source,
          ParseRunnableModel(section.pieces[0], Name(section)));
      if (const absl::Status status = CheckRewritable(source.model);
          !status.ok()) {
        refusal.Update(At(status, Name(section)));
        warnings_.push_back(
            absl::StrCat(Name(section), " stays as it is: ", status.message()));
        continue;
      }
      parts_.push_back({&section, std::move(source), settings->second});
    }
    if (parts_.empty()) QCAST_RETURN_IF_ERROR(refusal);
    QCAST_REQUIRE(!parts_.empty(),
                  "the recipe is for none of its sections. Add the key '",
                  kDefaultSection, "'.");
    const QuantizeOptions& options = parts_[0].settings.options;
    if (options.emit != Emit::kTflite || !options.ranges.empty()) {
      return UsageError("--emit and --ranges do not go with a .litertlm file");
    }
    return absl::OkStatus();
  }

  // The data is for the sections whose inputs it fits.
  absl::Status ShareOutData() {
    absl::Status misfit;
    bool fits = false;
    for (Part& part : parts_) {
      QuantizeOptions& options = part.settings.options;
      if (options.run.data.paths.empty()) return absl::OkStatus();
      const absl::Status status =
          Dataset::Open(part.source.model, options.run.data).status();
      fits = fits || status.ok();
      if (status.ok()) continue;
      misfit.Update(At(status, Name(*part.section)));
      warnings_.push_back(Name(*part.section) +
                          " does not take the data, and is quantized without.");
      options.run.data = {};
      options.labels.clear();
      options.metric_drop = nullptr;
      options.min_sqnr = options.max_drop = std::nullopt;
    }
    return fits ? absl::OkStatus() : misfit;
  }

  // The caller's metric takes files like the one that the caller gave.
  void MeasureWholeFile(Part& part) const {
    auto& drop = part.settings.options.metric_drop;
    if (!drop) return;
    drop = [this, drop, index = part.section - container_.sections.data()](
               const std::vector<Buffer>& pieces) {
      Container whole = container_;
      whole.sections[index].pieces = pieces;
      return drop(SerializeContainer(whole));
    };
  }

  std::optional<double> BytesLeft(const Part& part) const {
    // The next section may have to start this much later.
    constexpr int64_t kPadding = 16 << 10;
    const std::optional<int64_t> limit = part.settings.options.MaxBytes(size_);
    if (!limit) return std::nullopt;
    const auto others = static_cast<int64_t>(
        TotalSize(SerializeContainer(container_)) - part.source.file.size());
    const int64_t padding =
        part.section == &container_.sections.back() ? 0 : kPadding;
    // Up to one, it would be a share.
    return std::max<int64_t>(*limit - others - padding, 2);
  }

  Container container_;
  std::map<std::string, JobSettings> settings_;
  int64_t size_;
  std::vector<Part> parts_;
  std::vector<std::string> warnings_;
};

}  // namespace

absl::StatusOr<Quantized> QuantizeModel(const InputFile& input,
                                        const QuantizeOptions& options) {
  QCAST_ASSIGN_OR_RETURN(auto settings, LoadJobSettings(options));
  for (auto& [section, own] : settings) {
    own.options.run.runtime = own.options.graph.target.runtime;
    QCAST_RETURN_IF_ERROR(CheckOptions(own.options));
  }
  QCAST_ASSIGN_OR_RETURN(const Buffer file, input.Read());
  if (IsContainer(file)) {
    QCAST_ASSIGN_OR_RETURN(Container container,
                           At(ParseContainer(file), input.path));
    return At(ContainerJob(std::move(container), std::move(settings),
                           static_cast<int64_t>(file.size()))
                  .Run(),
              input.path);
  }
  QCAST_REQUIRE(settings.contains(kDefaultSection), options.recipe,
                ": it is for the sections of a .litertlm file. A .tflite file "
                "takes a list of rules, or the key '",
                kDefaultSection, "'.");
  JobSettings& own = settings[kDefaultSection];
  QCAST_ASSIGN_OR_RETURN(const LoadedModel source,
                         ParseRunnableModel(file, input.path));
  QCAST_RETURN_IF_ERROR(At(CheckRewritable(source.model), input.path));
  QCAST_ASSIGN_OR_RETURN(Quantized made, RunJob(source, own));
  made.recipe = EncodeJobSettings({{kDefaultSection, own}});
  return made;
}

}  // namespace qcast
