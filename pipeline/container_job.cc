#include "pipeline/container_job.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_format.h"
#include "formats/bundle/container.h"
#include "pipeline/job.h"
#include "pipeline/remedy.h"
#include "pipeline/section_data.h"
#include "rewrite/finalize.h"

namespace qcast {
namespace {

// The worst on synthetic samples. A lone score, such as whether there is a
// face, is chance on so few of them, so it counts only if there is nothing
// else.
double TellingSqnrDb(Comparison check) {
  const auto is_lone = [&](const Comparison::Output& output) {
    return output.values <= check.samples;
  };
  if (!std::ranges::all_of(check.outputs, is_lone)) {
    std::erase_if(check.outputs, is_lone);
  }
  return check.worst_sqnr_db();
}

// Why a job's result should not take the place of its source, or empty. With
// data the job has held the floor itself.
std::string Harm(const absl::StatusOr<Quantized>& made,
                 const QuantizeOptions& options) {
  if (!made.ok()) {
    const std::string message(made.status().message());
    return message.starts_with(kWouldBeRuined) ? message : "";
  }
  const std::optional<Comparison>& check = made->summary.synthetic_check;
  if (!check || !options.has_floor()) return "";
  const double sqnr_db = TellingSqnrDb(*check);
  if (sqnr_db >= kPoorSqnrDb) return "";
  return absl::StrFormat(
      "in %s mode an output has an SQNR of only %.1f dB on synthetic samples. "
      "Give real ones with --data MODEL:PATH.",
      ToString(made->summary.mode), sqnr_db);
}

class ContainerJob {
 public:
  ContainerJob(Container container, std::map<std::string, JobSettings> settings,
               int64_t size)
      : container_(std::move(container)),
        settings_(std::move(settings)),
        size_(size) {}

  absl::StatusOr<Quantized> Run() && {
    QCAST_RETURN_IF_ERROR(Load());
    // The largest comes last, and gets the bytes that the others have left.
    std::ranges::stable_sort(
        parts_, {}, [](const Part& part) { return part.source.file.size(); });
    QCAST_RETURN_IF_ERROR(ShareOutOptions());
    for (Part& part : parts_) {
      QCAST_RETURN_IF_ERROR(At(Quantize(part), Describe(*part.section)));
    }
    if (done_.empty()) return refusal_;
    QCAST_ASSIGN_OR_RETURN(whole_.pieces, container_.Serialize());
    whole_.recipe = EncodeJobSettings(done_);
    Summary& summary = whole_.summary;
    summary.source_size_bytes = size_;
    summary.model.size_bytes = static_cast<int64_t>(TotalSize(whole_.pieces));
    const int64_t limit =
        parts_.back().settings.options.MaxBytes(size_).value_or(INT64_MAX);
    // The model that was to make room may have stayed as it is.
    if (summary.model.size_bytes > limit) QCAST_RETURN_IF_ERROR(refusal_);
    summary.sections = std::move(sections_);
    summary.warnings = std::move(warnings_);
    return std::move(whole_);
  }

 private:
  struct Part {
    Container::Section* section;
    LoadedModel source;
    JobSettings settings;
  };

  bool is_task() const { return container_.format == Container::Format::kTask; }

  // Null if the recipe has none for it.
  const JobSettings* SettingsOf(const Container::Section& section) const {
    std::vector<std::string> keys = section.Names();
    keys.emplace_back(kDefaultSection);
    for (const std::string& key : keys) {
      const auto found = settings_.find(key);
      if (found == settings_.end()) continue;
      // As in ai-edge-quantizer, rules leave a section without a type alone.
      return section.name.empty() && found->second.rules ? nullptr
                                                         : &found->second;
    }
    return nullptr;
  }

  void Leave(const Container::Section& section, const std::string& why) {
    warnings_.push_back(
        absl::StrCat(Describe(section), " stays as it is: ", why));
    if (!is_task()) return;
    const auto size = static_cast<int64_t>(TotalSize(section.pieces));
    sections_.insert(sections_.begin(),
                     {section.name, std::nullopt, size, size});
  }

  absl::Status Load() {
    for (Container::Section& section : container_.sections) {
      if (!section.is_model) continue;
      const JobSettings* settings = SettingsOf(section);
      if (settings == nullptr) {
        Leave(section, "it has no recipe.");
        continue;
      }
      QCAST_ASSIGN_OR_RETURN(
          LoadedModel source,
          ParseRunnableModel(section.pieces[0], Describe(section)));
      if (const absl::Status status = CheckRewritable(source.model);
          !status.ok()) {
        refusal_.Update(At(status, Describe(section)));
        Leave(section, std::string(status.message()));
        continue;
      }
      parts_.push_back({&section, std::move(source), *settings});
    }
    if (parts_.empty()) QCAST_RETURN_IF_ERROR(refusal_);
    QCAST_REQUIRE(!parts_.empty(),
                  "the recipe is for none of its sections. Add the key '",
                  kDefaultSection, "'.");
    refusal_ = absl::OkStatus();
    const QuantizeOptions& options = parts_[0].settings.options;
    if (options.emit != Emit::kTflite || !options.ranges.empty()) {
      return UsageError("--emit and --ranges do not go with a ",
                        container_.extension(), " file");
    }
    return absl::OkStatus();
  }

  absl::Status ShareOutOptions() {
    const bool has_data = !parts_[0].settings.options.run.data.paths.empty();
    std::vector<SectionOptions> models;
    models.reserve(parts_.size());
    for (Part& part : parts_) {
      models.push_back(
          {part.section, &part.source.model, &part.settings.options});
    }
    QCAST_RETURN_IF_ERROR(ShareOutData(container_, models));
    for (const auto& [section, model, options] : models) {
      if (!has_data || !options->run.data.paths.empty()) continue;
      warnings_.push_back(Describe(*section) +
                          " does not take the data, and is quantized without.");
    }
    return absl::OkStatus();
  }

  absl::Status Quantize(Part& part) {
    JobSettings settings = part.settings;
    QCAST_ASSIGN_OR_RETURN(settings.options.max_size, BytesLeft(part));
    MeasureWholeFile(*part.section, settings.options);
    const JobSettings given = settings;
    absl::StatusOr<Quantized> made = RunJob(part.source, settings);
    // One poor model spoils a task, whose others are still worth quantizing.
    std::string harm = is_task() ? Harm(made, given.options) : "";
    if (!harm.empty() && made.ok() && !given.options.mode && !given.rules) {
      settings = given;
      settings.options.mode = Mode::kWeightOnly;
      absl::StatusOr<Quantized> other = RunJob(part.source, settings);
      if (other.ok() && Harm(other, given.options).empty()) {
        warnings_.push_back(
            absl::StrCat(Describe(*part.section),
                         " keeps float arithmetic: ", std::exchange(harm, "")));
        made = std::move(other);
      }
    }
    if (!harm.empty()) {
      refusal_ = Invalid(Describe(*part.section), ": ", harm);
      Leave(*part.section, harm);
      return absl::OkStatus();
    }
    QCAST_ASSIGN_OR_RETURN(whole_, std::move(made));
    settings.options.max_size = part.settings.options.max_size;
    const std::string& name = part.section->name;
    done_[name.empty() ? kDefaultSection : name] = std::move(settings);
    Note(*part.section, whole_.summary);
    part.section->pieces = whole_.pieces;
    return absl::OkStatus();
  }

  void Note(const Container::Section& section, const Summary& summary) {
    sections_.push_back({section.name, summary.mode, summary.source_size_bytes,
                         summary.model.size_bytes});
    if (summary.check && !summary.check->outputs.empty()) {
      sections_.back().sqnr_db = summary.check->worst_sqnr_db();
    }
    for (const std::string& warning : summary.warnings) {
      warnings_.push_back(absl::StrCat(Describe(section), ": ", warning));
    }
  }

  // The caller's metric takes files like the one that the caller gave.
  void MeasureWholeFile(const Container::Section& section,
                        QuantizeOptions& options) const {
    auto& drop = options.metric_drop;
    if (!drop) return;
    drop = [this, drop, index = &section - container_.sections.data()](
               const std::vector<Buffer>& pieces) {
      std::vector<Container::Section> sections = container_.sections;
      sections[index].pieces = pieces;
      const auto file = container_.pack(sections);
      return file.ok() ? drop(*file) : std::numeric_limits<double>::infinity();
    };
  }

  absl::StatusOr<std::optional<double>> BytesLeft(const Part& part) const {
    const std::optional<int64_t> limit = part.settings.options.MaxBytes(size_);
    if (!limit || &part != &parts_.back()) return std::nullopt;
    std::vector<Container::Section> sections = container_.sections;
    sections[part.section - container_.sections.data()].pieces = {};
    QCAST_ASSIGN_OR_RETURN(const auto others, container_.pack(sections));
    const int64_t padding = part.section == &container_.sections.back()
                                ? 0
                                : container_.most_padding;
    // Up to one, it would be a share.
    return std::max<int64_t>(
        *limit - static_cast<int64_t>(TotalSize(others)) - padding, 2);
  }

  Container container_;
  std::map<std::string, JobSettings> settings_;
  int64_t size_;
  std::vector<Part> parts_;
  // The results so far. All but the lists are of the last model.
  Quantized whole_;
  std::map<std::string, JobSettings> done_;
  std::vector<Summary::Section> sections_;
  std::vector<std::string> warnings_;
  absl::Status refusal_;  // Why the last model that stayed as it is did.
};

}  // namespace

absl::StatusOr<Quantized> RunContainerJob(
    const Buffer& file, std::map<std::string, JobSettings> settings) {
  QCAST_ASSIGN_OR_RETURN(Container container, ParseContainer(file));
  return ContainerJob(std::move(container), std::move(settings),
                      static_cast<int64_t>(file.size()))
      .Run();
}

}  // namespace qcast
