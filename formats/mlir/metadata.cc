#include "formats/mlir/metadata.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "formats/mlir/elements.h"
#include "formats/mlir/text.h"
#include "formats/tflite/table.h"

namespace qcast::mlir {

std::vector<std::string> MetadataAttributes(const Model& model) {
  std::vector<std::string> items;
  if (const auto* root = model.extras.As<Table>()) {
    items.push_back("tfl.description = " +
                    Quoted(root->Get<std::string>("description")));
  }
  std::vector<std::string> metadata;
  std::set<std::string> names = {""};
  for (const Metadata& entry : model.metadata) {
    if (!names.insert(entry.name).second) continue;  // LiteRT reads only one.
    metadata.push_back(Quoted(entry.name) + " = " + Quoted(entry.data.view()));
  }
  if (!metadata.empty()) items.push_back(Braced("tfl.metadata = ", metadata));
  for (const auto& [name, list] :
       {std::pair("qcast.unnamed_metadata", &model.unnamed_metadata),
        {"qcast.leftovers", &model.leftovers}}) {
    std::vector<std::string> texts;
    std::ranges::transform(*list, std::back_inserter(texts), Hex);
    if (texts.empty()) continue;
    items.push_back(
        absl::StrCat(name, " = [", absl::StrJoin(texts, ", "), "]"));
  }
  if (model.archive.size() > 0)
    items.push_back("qcast.archive = " + Hex(model.archive));
  return items;
}

absl::Status ReadMetadata(const Attribute& attributes, Model& model) {
  for (const Attribute& entry : attributes["tfl.metadata"].items) {
    model.metadata.push_back({entry.name, Buffer::Own(entry.String())});
  }
  for (const auto& [name, list] :
       {std::pair("qcast.unnamed_metadata", &model.unnamed_metadata),
        {"qcast.leftovers", &model.leftovers}}) {
    for (const Attribute& bytes : attributes[name].items) {
      QCAST_ASSIGN_OR_RETURN(list->emplace_back(),
                             At(ReadHex(bytes.text), name));
    }
  }
  if (attributes.has("qcast.archive")) {
    QCAST_ASSIGN_OR_RETURN(
        model.archive,
        At(ReadHex(attributes["qcast.archive"].text), "qcast.archive"));
  }
  if (attributes.has("tfl.description")) {
    model.extras = Extras::Of(Table("Model").Set(
        "description", attributes["tfl.description"].String()));
  }
  return absl::OkStatus();
}

}  // namespace qcast::mlir
