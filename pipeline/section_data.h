// Which model of a container the user's data and flags are for. Data is
// [MODEL:][SIGNATURE:][INPUT=]PATH there.

#ifndef QCAST_PIPELINE_SECTION_DATA_H_
#define QCAST_PIPELINE_SECTION_DATA_H_

#include <string>
#include <utility>
#include <vector>

#include "formats/bundle/container.h"
#include "pipeline/steps.h"

namespace qcast {

// A model that is to be quantized, with options that were given for them all.
struct SectionOptions {
  const Container::Section* section;
  const Model* model;
  QuantizeOptions* options;
};

// Leaves each model its own data, or else the data without a MODEL that fits
// it, and only the flags that apply to those. Fails for data that no model
// takes.
absl::Status ShareOutData(const Container& container,
                          const std::vector<SectionOptions>& models);

// For a command that takes one model: the one that the data names, else that of
// a .task which it fits, or the
// largest of a .litertlm. Takes the name out of the data. A .tflite file is
// itself.
absl::StatusOr<ModelFile> ChooseModel(const ModelFile& input,
                                      DataOptions& data);

// The same for a float file and a quantized one, which gives that model's twin.
absl::StatusOr<std::pair<ModelFile, ModelFile>> ChooseModels(
    const ModelFile& first, const ModelFile& second, DataOptions& data);

struct NamedInput {
  std::string place;  // What may stand before :INPUT= in the data.
  std::string name;
  std::string tensor_name;
  Shape shape;  // With -1 for each open size.
};

// Each input under each of its places. The largest model's signatures are
// first.
absl::StatusOr<std::vector<NamedInput>> ListInputs(const ModelFile& input);

}  // namespace qcast

#endif  // QCAST_PIPELINE_SECTION_DATA_H_
