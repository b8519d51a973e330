// MLIR text, through to each of the formats that it can be written as.

#include "formats/mlir/reader.h"
#include "fuzz/support.h"

void qcast::fuzz::Try(std::string_view input) {
  // ASan sees a read past the end of the heap's copy.
  const Contents contents = {
      {"model", Buffer::Own(std::vector<char>(input.begin(), input.end()))}};
  if (!ParseMlir(contents.at("model").view()).ok()) return;
  for (const Emit emit : {Emit::kTflite, Emit::kMlir, Emit::kStablehlo}) {
    std::ignore = OptimizeModel({"model", contents}, {}, emit);
  }
}
