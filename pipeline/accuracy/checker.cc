#include "pipeline/accuracy/checker.h"

#include <algorithm>

#include "improve/split.h"
#include "pipeline/check.h"
#include "pipeline/steps.h"

namespace qcast {
namespace {

using enum Checker::Samples;

constexpr size_t kLeastSamples = 8;  // Also for the fast effort.
// For a model whose matrices were rounded, which may be slow to run.
constexpr Allowance kForFew = {1e11, kLeastSamples};
constexpr Allowance kForReservoir = {4e11, kSamplesToCheck};
// Of a stream, which has to be run from its start.
constexpr int64_t kFewSteps = 1000;

}  // namespace

std::vector<int> Checker::Subgraphs() const {
  std::vector<Sample> samples = candidate_.calibration.reservoir.samples();
  std::ranges::sort(samples, {}, &Sample::index);
  std::vector<int> subgraphs;
  for (const Sample& sample : samples) {
    if (std::ranges::count(subgraphs, sample.subgraph) == 0) {
      subgraphs.push_back(sample.subgraph);
    }
  }
  return subgraphs;
}

bool Checker::LacksPast(int subgraph) const {
  const std::vector<std::string> names = EntryOf(source_, subgraph).inputs;
  const auto is_zero = [](std::string_view bytes) {
    return bytes.find_first_not_of('\0') == std::string_view::npos;
  };
  for (const Sample& sample :
       SamplesFor(candidate_.calibration.reservoir, subgraph)) {
    bool is_empty = false;
    bool has_begun = false;
    for (size_t i = 0; i < names.size(); ++i) {
      const Tensor& input = sample.inputs[i];
      if (IsCache(names[i]) && input.is_float()) {
        is_empty = is_empty || is_zero(input.data.view());
      } else if (IsPosition(names[i])) {
        has_begun =
            !is_zero(input.data.view().substr(0, ByteWidth(input.type)));
      }
    }
    if (is_empty && has_begun) return true;
  }
  return false;
}

std::vector<int> Checker::SubgraphsForFloor() const {
  std::vector<int> subgraphs = Subgraphs();
  // In static mode such samples have set the ranges, too.
  if (candidate_.options.mode == Mode::kStatic) return subgraphs;
  std::erase_if(subgraphs, [&](int subgraph) { return LacksPast(subgraph); });
  return subgraphs;
}

bool Checker::ReadsData(int subgraph) const {
  if (options_.run.data.paths.empty()) return false;
  absl::StatusOr<Dataset> data = Dataset::Open(source_, options_.run.data);
  return data.ok() && data->KeepFirstEntry().subgraph == subgraph;
}

absl::StatusOr<Comparison> Checker::Compare(const Model& model, int subgraph,
                                            Samples samples,
                                            bool with_layers) const {
  ComparisonOptions settings = {.with_layers = with_layers};
  if (samples == kFewUnseen || samples == kAllUnseen) {
    settings.uncounted = candidate_.learned;
  }
  const bool wants_all = samples == kAll || samples == kAllUnseen;
  // An error in state builds up, which single samples do not show.
  const bool has_state = options_.run.data.state.any();
  Comparison check;
  if ((!wants_all && !has_state) || !ReadsData(subgraph)) {
    QCAST_ASSIGN_OR_RETURN(check,
                           OnReservoir(model, subgraph, samples, settings));
  }
  // A reservoir of large samples may have none to spare.
  if (check.samples == 0 && ReadsData(subgraph)) {
    CompareOptions data = {options_.run, wants_all ? options_.labels : ""};
    if (!with_layers) data.run.parallel.progress = nullptr;
    const int64_t few = has_state ? kFewSteps : kLeastSamples;
    int64_t& most = data.run.data.max_samples;
    if (!wants_all && (most == 0 || most > few)) most = few;
    QCAST_ASSIGN_OR_RETURN(check,
                           CompareOnData({source_, model}, data, settings));
  }
  if (check.samples > 0) return check;
  return Unsupported("the accuracy steps have learned from every sample.");
}

absl::StatusOr<Comparison> Checker::OnReservoir(
    const Model& model, int subgraph, Samples samples,
    ComparisonOptions settings) const {
  std::vector<Sample> own =
      SamplesFor(candidate_.calibration.reservoir, subgraph);
  std::erase_if(own, [&](const Sample& sample) {
    return settings.uncounted.contains(sample.index);
  });
  if (own.empty()) return Comparison();
  if (samples == kFewUnseen) {
    own.resize(std::min(own.size(), options_.effort == Effort::kFast
                                        ? kLeastSamples
                                        : kSamplesToCheck));
    if (candidate_.is_settled) own = Affordable(model, std::move(own), kForFew);
  } else if (samples == kReservoir) {
    own = Affordable(model, std::move(own), kForReservoir);
  }
  SampleList list(std::move(own));
  return CompareOnSamples({source_, model}, subgraph, list, options_.run,
                          std::move(settings));
}

}  // namespace qcast
