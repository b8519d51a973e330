// What is said in each sample, and the tokens in which a model writes it.

#ifndef QCAST_DATA_TRANSCRIPTS_H_
#define QCAST_DATA_TRANSCRIPTS_H_

#include <string>
#include <vector>

#include "data/annotations.h"

namespace qcast {

// `path` is a table of file names and texts; a text file whose lines start with
// the names, or else go in order; or a folder with a text file for each sample.
absl::StatusOr<Annotations> LoadTranscripts(
    const std::string& path, const std::vector<std::string>& samples);

// The tokens by number, from JSON or a line for each.
absl::StatusOr<std::vector<std::string>> LoadVocabulary(
    const std::string& path);

// In lower case, and without punctuation but for apostrophes within them.
std::vector<std::string> Words(const std::string& text);

}  // namespace qcast

#endif  // QCAST_DATA_TRANSCRIPTS_H_
