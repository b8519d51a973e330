#include "data/metadata.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "metadata_generated.h"

namespace qcast {
namespace {

// Null if the list is absent or too short.
template <typename List>
auto ItemOf(const List* list, int index) {
  return list != nullptr && std::cmp_less(index, list->size())
             ? list->Get(index)
             : nullptr;
}

std::vector<float> ValuesOr(const flatbuffers::Vector<float>* list,
                            float absent) {
  if (list == nullptr || list->size() == 0) return {absent};
  return {list->begin(), list->end()};
}

bool IsUsable(const Normalization& normalization) {
  const auto& [mean, deviation] = normalization;
  return std::ranges::all_of(mean, [](float x) { return std::isfinite(x); }) &&
         std::ranges::all_of(deviation,
                             [](float x) { return std::isnormal(x); }) &&
         (mean.size() == 1 || deviation.size() == 1 ||
          mean.size() == deviation.size());
}

}  // namespace

absl::StatusOr<InputMetadata> ReadInputMetadata(const Model& model,
                                                int subgraph, int position) {
  InputMetadata found;
  const auto entry =
      std::ranges::find(model.metadata, kMediaPipeMetadata, &Metadata::name);
  if (entry == model.metadata.end()) return found;
  const absl::Status damaged =
      Invalid("the model's ", kMediaPipeMetadata, " is damaged");
  // A copy, because nothing aligns the bytes in the model.
  const std::span<const uint8_t> stored = entry->data.As<uint8_t>();
  if (stored.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) return damaged;
  const std::vector<uint8_t> bytes(stored.begin(), stored.end());
  flatbuffers::Verifier verifier(bytes.data(), bytes.size());
  if (!metadata::VerifyModelBuffer(verifier)) return damaged;
  const metadata::Subgraph* graph =
      ItemOf(metadata::GetModel(bytes.data())->subgraphs(), subgraph);
  const metadata::Port* port =
      graph != nullptr ? ItemOf(graph->inputs(), position) : nullptr;
  if (port == nullptr) return found;
  if (const metadata::Content* content = port->content();
      content != nullptr && content->properties_as_Audio() != nullptr) {
    found.sample_rate =
        static_cast<int>(content->properties_as_Audio()->sample_rate());
    if (found.sample_rate < 0) return damaged;
  }
  for (int i = 0; const auto* unit = ItemOf(port->process_units(), i); ++i) {
    const metadata::Normalization* step = unit->step_as_Normalization();
    if (step == nullptr) continue;
    found.normalization = {ValuesOr(step->mean(), 0), ValuesOr(step->std(), 1)};
    if (!IsUsable(found.normalization)) return damaged;
    break;
  }
  return found;
}

}  // namespace qcast
