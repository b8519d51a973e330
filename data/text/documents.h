// The user's text files, as tokens.

#ifndef QCAST_DATA_TEXT_DOCUMENTS_H_
#define QCAST_DATA_TEXT_DOCUMENTS_H_

#include <memory>
#include <string>
#include <vector>

#include "data/data_options.h"
#include "data/text/tokenizer.h"

namespace qcast {

// That of --tokenizer, or else the bundle's.
absl::StatusOr<std::unique_ptr<Tokenizer>> LoadTokenizer(
    const DataOptions& options);

// The files of text below a folder, or else `path` itself if it is one.
std::vector<std::string> ListTextFiles(const std::string& path);

// A .txt or .md file is one document, or with `by_line` one for each line. A
// .jsonl or .json file has one for each record. Of a large corpus, only an
// evenly spread part is read.
absl::StatusOr<std::vector<Tokens>> ReadDocuments(
    const std::vector<std::string>& paths, const Tokenizer& tokenizer,
    bool by_line);

}  // namespace qcast

#endif  // QCAST_DATA_TEXT_DOCUMENTS_H_
