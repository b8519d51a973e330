#include "pipeline/remedy.h"

#include <vector>

#include "base/interrupt.h"

namespace qcast {
namespace {

struct Change {
  bool applies;
  const char* words;
  std::function<void(JobSettings&)> make;
  // It only lifts a demand, so it goes with every other such change.
  bool lifts = true;
};

// Those that keep most of what was asked for come first.
std::vector<Change> Changes(const JobSettings& settings) {
  const QuantizeOptions& given = settings.options;
  const Target& target = given.graph.target;
  const std::optional<StorageType> io =
      given.io || given.float_io ? given.io : target.io;
  const bool has_rules = settings.rules != nullptr;
  return {{!has_rules && given.weights.bits < 8 && given.weights.block == 0,
           "with --weights int8",
           [](JobSettings& o) { o.options.weights.bits = 8; }},
          {!has_rules && given.weights.block > 0,
           "with --weights int8 and no --block",
           [](JobSettings& o) { o.options.weights = {}; }},
          {!has_rules && given.weights.granularity == Granularity::kTensor,
           "with --granularity axis",
           [](JobSettings& o) {
             o.options.weights.granularity = Granularity::kAxis;
           }},
          {io && io->bits() == 8, "with --io int16",
           [](JobSettings& o) { o.options.io = StorageType::Int16(); }, false},
          {io.has_value(), "with --io float",
           [](JobSettings& o) {
             o.options.io.reset();
             o.options.float_io = true;
           }},
          {!has_rules && given.graph.activations.bits() == 8,
           "with --activations int16",
           [](JobSettings& o) {
             o.options.graph.activations = StorageType::Int16();
           },
           false},
          {given.strict, "without --strict",
           [](JobSettings& o) { o.options.strict = false; }},
          {!given.input_ranges.empty(), "without --input-range",
           [](JobSettings& o) { o.options.input_ranges.clear(); }},
          {!given.output_ranges.empty(), "without --output-range",
           [](JobSettings& o) { o.options.output_ranges.clear(); }},
          {given.max_size.has_value(), "without --max-size",
           [](JobSettings& o) { o.options.max_size.reset(); }},
          {given.max_ram.has_value(), "without --max-ram",
           [](JobSettings& o) { o.options.max_ram.reset(); }},
          {has_rules, "without --recipe",
           [](JobSettings& o) {
             o.rules = nullptr;
             o.options.mode.reset();
             o.options.weights = {};
           }},
          {!has_rules && given.mode < Mode::kWeightOnly && given.mode,
           "with --mode weight-only",
           [](JobSettings& o) { o.options.mode = Mode::kWeightOnly; }, false},
          {target.name != DefaultTarget().name, "with --target litert",
           [](JobSettings& o) {
             o.options.graph.target = DefaultTarget();
             o.options.max_ram.reset();
             o.options.run.runtime = Runtime::kLiteRt;
           }}};
}

}  // namespace

absl::Status RefuseRuined(const FloorGap& gap, const JobSettings& settings,
                          const Trial& trial) {
  std::vector<std::pair<std::string, JobSettings>> candidates;
  std::vector<std::pair<std::string, JobSettings>> together;
  for (const auto& [applies, words, make, lifts] : Changes(settings)) {
    if (!applies) continue;
    make(candidates.emplace_back(words, settings).second);
    if (!lifts) continue;
    together.push_back(together.empty() ? candidates.back() : together.back());
    if (together.size() == 1) continue;
    absl::StrAppend(&together.back().first, " and ", words);
    make(together.back().second);
  }
  if (!together.empty()) {
    candidates.insert(candidates.end(), together.begin() + 1, together.end());
  }
  std::string remedy;
  for (auto& [words, changed] : candidates) {
    changed.overrides.reset();
    const absl::StatusOr<FloorGap> other = trial(changed);
    if (EndsJob(other.status())) return other.status();
    if (!other.ok() || other->is_ruined) continue;
    if (!other->is_below()) {
      remedy = absl::StrCat("A trial ", words, " came out right.");
      break;
    }
    if (remedy.empty()) {
      remedy = absl::StrCat("A trial ", words, " did better, though ",
                            other->fact, ".");
    }
  }
  return Invalid(kWouldBeRuined, gap.fact,
                 ", and the flags or the target allow no more precision. ",
                 remedy.empty() ? "No other flag that was tried helps; check "
                                  "that the samples are real ones."
                                : remedy,
                 " To write it as it is, give --min-sqnr 0.");
}

}  // namespace qcast
