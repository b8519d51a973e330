#include "data/transcripts.h"

#include <utf8proc.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "base/json.h"
#include "base/text.h"
#include "data/csv.h"
#include "data/lines.h"

namespace qcast {
namespace {

// Texts with the names of their files, or without any and in order.
struct Entries {
  std::vector<std::string> names;
  std::vector<std::string> texts;
};

// Null unless it is UTF-8.
std::unique_ptr<uint8_t, void (*)(void*)> Folded(const std::string& text) {
  return {
      utf8proc_NFKC_Casefold(reinterpret_cast<const uint8_t*>(text.c_str())),
      std::free};
}

// By chance a text may start with the name of a sample, but hardly of most.
bool AreFor(const std::vector<std::string>& names,
            const std::vector<std::string>& samples) {
  const FileIndex index = IndexOfStems(names);
  return 2 * std::ranges::count_if(samples,
                                   [&](const std::string& sample) {
                                     return !index.Find(sample).empty();
                                   }) >=
         std::ssize(samples);
}

absl::StatusOr<Entries> FromFolder(const std::string& path) {
  Entries entries;
  QCAST_ASSIGN_OR_RETURN(entries.names, FilesOfLabels(path, {".txt"}));
  QCAST_REQUIRE(!entries.names.empty(), path,
                " holds no .txt files. Give one for each sample, or a table.");
  for (const std::string& file : entries.names) {
    QCAST_ASSIGN_OR_RETURN(const auto lines, ReadLines(file));
    entries.texts.push_back(absl::StrJoin(lines, " "));
  }
  return entries;
}

absl::StatusOr<Entries> FromLines(const std::string& path,
                                  const std::vector<std::string>& samples) {
  QCAST_ASSIGN_OR_RETURN(std::vector<std::string> lines, ReadLines(path));
  // A name may hold spaces if something else ends it.
  for (const char* separators : {"\t|", " \t|,;"}) {
    Entries named;
    for (const std::string& line : lines) {
      const size_t end = std::min(line.find_first_of(separators), line.size());
      named.names.push_back(line.substr(0, end));
      named.texts.push_back(line.substr(std::min(end + 1, line.size())));
    }
    if (AreFor(named.names, samples)) return named;
  }
  // An empty line may stand for silence.
  if (lines.size() != samples.size()) std::erase(lines, "");
  return Entries{{}, lines};
}

std::optional<size_t> TextColumn(const CsvRow& header) {
  for (const char* heading : {"text", "transcript", "transcription", "sentence",
                              "normalized_text", "label"}) {
    for (size_t i = 0; i < header.cells.size(); ++i) {
      if (absl::EqualsIgnoreCase(header[i], heading)) return i;
    }
  }
  return std::nullopt;
}

absl::StatusOr<Entries> EntriesOfTable(
    const std::string& path, const std::vector<std::string>& samples) {
  QCAST_ASSIGN_OR_RETURN(std::vector<CsvRow> rows, ReadCsv(path));
  const auto header = std::ranges::find_if(
      rows, [](const CsvRow& row) { return TextColumn(row).has_value(); });
  std::optional<size_t> texts;
  size_t width = 2;
  if (header != rows.end()) {
    texts = TextColumn(*header);
    width = header->cells.size();
    rows.erase(rows.begin(), header + 1);
  }
  for (const CsvRow& row : rows) {
    QCAST_REQUIRE(row.cells.size() <= width, path, ": row ", row.number,
                  " has ", row.cells.size(),
                  " cells. Put quotes around a text with commas, and head the "
                  "column of the texts 'text'.");
  }
  const auto column = [&](size_t index) {
    std::vector<std::string> cells;
    for (const CsvRow& row : rows) cells.push_back(row[index]);
    return cells;
  };
  for (size_t i = 0; i < width; ++i) {
    if (i != texts && AreFor(column(i), samples))
      return Entries{column(i), column(texts.value_or(1 - i))};
  }
  // Of two columns, one would be names that fit no sample.
  const bool is_wide = std::ranges::any_of(
      rows, [](const CsvRow& row) { return row.cells.size() > 1; });
  if (is_wide && (!texts || InputFile(samples[0]).exists()))
    return Entries{column(texts == 0 ? 1 : 0), column(texts.value_or(1))};
  return Entries{{}, column(texts.value_or(0))};
}

absl::StatusOr<std::vector<std::string>> VocabularyOf(const json::Field& root) {
  std::vector<std::string> tokens;
  if (root.value().is_array()) {
    QCAST_RETURN_IF_ERROR(
        root.ReadList(tokens, [](const json::Field& field, std::string& token) {
          return field.Read(token);
        }));
    return tokens;
  }
  tokens.resize(root.value().size());
  QCAST_RETURN_IF_ERROR(root.ForEachMember(
      [&](const std::string& token, const json::Field& field) {
        int64_t id = 0;
        QCAST_RETURN_IF_ERROR(field.Read(id));
        if (id < 0 || id >= std::ssize(tokens) || !tokens[id].empty())
          return field.Error("must have a number of its own, from 0 to ",
                             tokens.size() - 1);
        tokens[id] = token;
        return absl::OkStatus();
      }));
  return tokens;
}

}  // namespace

absl::StatusOr<Annotations> LoadTranscripts(
    const std::string& path, const std::vector<std::string>& samples) {
  std::error_code ignored;
  QCAST_ASSIGN_OR_RETURN(const Entries entries,
                         std::filesystem::is_directory(path, ignored)
                             ? FromFolder(path)
                         : absl::EndsWithIgnoreCase(path, ".csv") ||
                                 absl::EndsWithIgnoreCase(path, ".tsv")
                             ? EntriesOfTable(path, samples)
                             : FromLines(path, samples));
  std::vector<int64_t> places;
  if (entries.names.empty()) {
    QCAST_REQUIRE(entries.texts.size() == samples.size(), path, " has ",
                  entries.texts.size(),
                  " transcripts that name no sample, and the data has ",
                  samples.size(),
                  " samples. Start each with its file's name, or give one for "
                  "each sample.");
  } else {
    QCAST_ASSIGN_OR_RETURN(places,
                           At(MatchByName(entries.names, samples), path));
  }
  Annotations labels;
  for (int64_t i = 0; i < std::ssize(samples); ++i) {
    const int64_t place = places.empty() ? i : places[i];
    QCAST_REQUIRE(place >= 0, path, " has no transcript for ", samples[i],
                  ". Give each sample one.");
    QCAST_REQUIRE(Folded(entries.texts[place]), path, ": the transcript of ",
                  samples[i], " is not UTF-8. Save the file in UTF-8.");
    labels.samples.push_back(
        {.sample = samples[i], .transcript = entries.texts[place]});
  }
  return labels;
}

absl::StatusOr<std::vector<std::string>> LoadVocabulary(
    const std::string& path) {
  if (absl::EndsWithIgnoreCase(path, ".json")) {
    QCAST_ASSIGN_OR_RETURN(const Buffer file, ReadText(path));
    QCAST_ASSIGN_OR_RETURN(const json::Json root,
                           At(json::Parse(file.view()), path));
    return At(VocabularyOf({root, ""}), path);
  }
  QCAST_ASSIGN_OR_RETURN(std::vector<std::string> tokens, ReadLines(path));
  while (!tokens.empty() && tokens.back().empty()) tokens.pop_back();
  // Kaldi's lists have each token's number after it.
  for (size_t id = 0; id < tokens.size(); ++id) {
    const std::string number = absl::StrCat(" ", id);
    if (tokens[id].ends_with(number))
      tokens[id].resize(tokens[id].size() - number.size());
  }
  return tokens;
}

std::vector<std::string> Words(const std::string& text) {
  std::vector<std::string> words(1);
  const auto folded = Folded(absl::StrReplaceAll(text, {{"\u2019", "'"}}));
  for (const uint8_t* at = folded.get(); at != nullptr && *at != 0;) {
    int32_t code = 0;
    const auto size = utf8proc_iterate(at, -1, &code);
    // The categories of letters, marks and numbers come first.
    if (utf8proc_category(code) <= UTF8PROC_CATEGORY_NO ||
        (code == '\'' && !words.back().empty())) {
      words.back().append(at, at + size);
    } else {
      words.emplace_back();
    }
    at += size;
  }
  for (std::string& word : words) word.erase(word.find_last_not_of('\'') + 1);
  std::erase(words, "");
  return words;
}

}  // namespace qcast
