// What a model holds beside its graph, as the attributes of a module.

#ifndef QCAST_FORMATS_MLIR_METADATA_H_
#define QCAST_FORMATS_MLIR_METADATA_H_

#include <string>
#include <vector>

#include "formats/mlir/syntax.h"
#include "ir/graph.h"

namespace qcast::mlir {

std::vector<std::string> MetadataAttributes(const Model& model);
absl::Status ReadMetadata(const Attribute& attributes, Model& model);

}  // namespace qcast::mlir

#endif  // QCAST_FORMATS_MLIR_METADATA_H_
