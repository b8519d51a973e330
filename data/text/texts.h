// Text as samples.

#ifndef QCAST_DATA_TEXT_TEXTS_H_
#define QCAST_DATA_TEXT_TEXTS_H_

#include <string>
#include <vector>

#include "data/data_options.h"
#include "data/input_sources.h"
#include "data/samples.h"
#include "data/text/decoder.h"
#include "kernels/program.h"

namespace qcast {

// Whether the path holds text for a model that takes tokens. Without a
// tokenizer, a .txt file may be a table of ids.
bool IsText(const std::string& path, const Model& model,
            const DataOptions& options);

// Whether the path holds one array, and that of token ids.
bool HoldsTokenIds(const std::string& path, const DataOptions& options);

// Cuts text, or token ids, into samples that cover the length of the cache.
absl::StatusOr<std::vector<Sample>> CutTexts(
    const Decoder& decoder, const std::vector<std::string>& paths,
    const DataOptions& options);

// For a signature that takes a whole sequence in one call. A language model
// gets full windows, and any other a line or a record with padding.
absl::StatusOr<InputSources::Sources> TextSources(const Model& model,
                                                  const EntryPoint& point,
                                                  const std::string& path,
                                                  const DataOptions& options);

// The text that the model writes for a sample of its encoder.
absl::StatusOr<Sample> AnswerTo(Sample sample, const Program& program);

// What a text's first tokens are prefilled up to, if it has `size` in all.
int PrefillFor(const Decoder& decoder, int size);

}  // namespace qcast

#endif  // QCAST_DATA_TEXT_TEXTS_H_
