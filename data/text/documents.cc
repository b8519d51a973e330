#include "data/text/documents.h"

#include <utf8proc.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/json.h"
#include "data/file_source.h"
#include "data/lines.h"
#include "data/text/json_tokenizer.h"

namespace qcast {
namespace {

using json::Json;

// About half a million tokens, which is more than any job reads.
constexpr size_t kMostBytes = 2 << 20;
// A long document is tokenized, and left out, in parts of about this size.
constexpr size_t kPartBytes = 32 << 10;

// How a model was trained to see a turn of a chat, by a token that shows it.
struct ChatFormat {
  const char* token;
  const char* turn;
  const char* assistant = "assistant";
};
constexpr ChatFormat kChatFormats[] = {
    {"<|im_start|>", "<|im_start|>$0\n$1<|im_end|>\n"},
    {"<start_of_turn>", "<start_of_turn>$0\n$1<end_of_turn>\n", "model"},
    {"<|start_header_id|>",
     "<|start_header_id|>$0<|end_header_id|>\n\n$1<|eot_id|>"},
    {"<|end|>", "<|$0|>\n$1<|end|>\n"}};

std::string DocumentExtension(const std::string& path) {
  return absl::AsciiStrToLower(
      std::filesystem::path(path).extension().string());
}

bool IsBlank(const std::string& text) {
  return absl::StripAsciiWhitespace(text).empty();
}

bool IsUtf8(const std::string& text) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  return text.find('\0') == std::string::npos &&
         utf8proc_decompose(bytes, std::ssize(text), nullptr, 0,
                            UTF8PROC_STABLE) >= 0;
}

const Json* FirstMember(const Json& record,
                        std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (record.contains(key) && !record[key].is_null()) return &record[key];
  }
  return nullptr;
}

// A string, or a list of parts of which some are text.
std::string Content(const Json* content) {
  if (content == nullptr) return "";
  if (content->is_string()) return *content;
  if (!content->is_array()) return Content(FirstMember(*content, {"text"}));
  std::string text;
  for (const Json& part : *content) text += Content(&part);
  return text;
}

std::string Turn(std::string role, const std::string& content,
                 const Tokenizer& tokenizer) {
  const auto* found = std::ranges::find_if(
      kChatFormats,
      [&](const ChatFormat& one) { return tokenizer.Has(one.token); });
  const ChatFormat format =
      found != std::end(kChatFormats) ? *found : ChatFormat{"", "$0: $1\n"};
  if (role == "human") role = "user";
  if (role == "gpt" || role == "assistant") role = format.assistant;
  return absl::StrReplaceAll(format.turn, {{"$0", role}, {"$1", content}});
}

absl::StatusOr<std::string> TextOf(const Json& record,
                                   const Tokenizer& tokenizer) {
  if (record.is_string()) return record.get<std::string>();
  if (const Json* role = FirstMember(record, {"role", "from"}))
    return Turn(Content(role),
                Content(FirstMember(record, {"content", "value"})), tokenizer);
  std::string text;
  const Json* chat = record.is_array()
                         ? &record
                         : FirstMember(record, {"messages", "conversations"});
  if (chat != nullptr && chat->is_array()) {
    for (const Json& message : *chat) {
      QCAST_ASSIGN_OR_RETURN(const std::string turn,
                             TextOf(message, tokenizer));
      text += turn;
    }
    return text;
  }
  if (const Json* plain = FirstMember(record, {"text", "content", "sentence"}))
    return Content(plain);
  const Json* prompt =
      FirstMember(record, {"prompt", "instruction", "question"});
  QCAST_REQUIRE(prompt != nullptr,
                "it has no 'text', 'messages' or 'prompt'. Rename its keys");
  const std::string input = Content(FirstMember(record, {"input"}));
  text = Turn("user", Content(prompt) + (input.empty() ? "" : "\n\n" + input),
              tokenizer);
  if (const Json* answer =
          FirstMember(record, {"completion", "response", "output", "answer"}))
    text += Turn("assistant", Content(answer), tokenizer);
  return text;
}

// A document, or a part of a long one.
struct Part {
  std::string text;
  bool continues = false;
};

absl::Status AddRecords(const std::string& text, bool may_be_list,
                        const Tokenizer& tokenizer, std::vector<Part>& parts) {
  QCAST_ASSIGN_OR_RETURN(const Json value, json::Parse(text));
  for (const Json& record :
       may_be_list&& value.is_array() ? value : Json::array({value})) {
    QCAST_ASSIGN_OR_RETURN(parts.emplace_back().text,
                           TextOf(record, tokenizer));
  }
  return absl::OkStatus();
}

absl::Status AddFile(const std::string& path, const Tokenizer& tokenizer,
                     bool by_line, std::vector<Part>& parts) {
  QCAST_ASSIGN_OR_RETURN(const std::vector<std::string> lines, ReadLines(path));
  for (size_t i = 0; i < lines.size(); ++i) {
    QCAST_REQUIRE(IsUtf8(lines[i]), path, ", line ", i + 1,
                  ": it is not UTF-8 text. Save it in UTF-8.");
  }
  const std::string extension = DocumentExtension(path);
  // Many a .json file has a record on each line.
  if (extension == ".json" && (lines.size() < 2 || !json::Check(lines[0]).ok()))
    return At(AddRecords(absl::StrJoin(lines, "\n"), true, tokenizer, parts),
              path);
  for (size_t i = 0; i < lines.size(); ++i) {
    if (extension.starts_with(".json")) {
      if (IsBlank(lines[i])) continue;
      QCAST_RETURN_IF_ERROR(At(AddRecords(lines[i], false, tokenizer, parts),
                               path, ", line ", i + 1));
    } else if (by_line) {
      parts.push_back({lines[i]});
    } else {
      if (i == 0 || parts.back().text.size() >= kPartBytes)
        parts.push_back({.continues = i > 0});
      absl::StrAppend(&parts.back().text, lines[i], "\n");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Tokenizer>> ParseTokenizer(const Buffer& file) {
  const std::string_view text = file.view();
  const size_t start = text.find_first_not_of("\xEF\xBB\xBF \t\r\n");
  if (start != std::string_view::npos && text[start] == '{')
    return ParseJsonTokenizer(text);
  std::unique_ptr<Tokenizer> tokenizer = ParseSentencePiece(text);
  QCAST_REQUIRE(tokenizer != nullptr,
                "it is neither a SentencePiece model nor a tokenizer.json");
  return tokenizer;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Tokenizer>> LoadTokenizer(
    const DataOptions& options) {
  if (options.tokenizer.empty()) {
    QCAST_REQUIRE(
        options.bundled_tokenizer.has_value(),
        "the data is text, and the model brings no tokenizer. Give its "
        "tokenizer.json or SentencePiece model with --tokenizer.");
    return At(ParseTokenizer(options.bundled_tokenizer),
              "the bundle's tokenizer");
  }
  QCAST_ASSIGN_OR_RETURN(const Buffer file,
                         InputFile(options.tokenizer).Read());
  return At(ParseTokenizer(file), options.tokenizer);
}

std::vector<std::string> ListTextFiles(const std::string& path) {
  return ListFiles(path,
                   [](const std::string& file) {
                     const std::string extension = DocumentExtension(file);
                     return extension == ".txt" || extension == ".md" ||
                            extension == ".jsonl" || extension == ".json";
                   })
      .value_or(std::vector<std::string>());
}

absl::StatusOr<std::vector<Tokens>> ReadDocuments(
    const std::vector<std::string>& paths, const Tokenizer& tokenizer,
    bool by_line) {
  std::vector<Part> parts;
  for (const std::string& path : paths)
    QCAST_RETURN_IF_ERROR(AddFile(path, tokenizer, by_line, parts));
  std::erase_if(parts, [](const Part& part) { return IsBlank(part.text); });
  QCAST_REQUIRE(!parts.empty(), paths[0],
                " holds no text. Give some pages of it.");
  size_t bytes = 0;
  for (const Part& part : parts) bytes += part.text.size();
  std::vector<Tokens> documents;
  for (size_t i = 0; i < parts.size(); i += bytes / kMostBytes + 1) {
    if (documents.empty() || !parts[i].continues) documents.emplace_back();
    std::ranges::copy(tokenizer.Encode(parts[i].text),
                      std::back_inserter(documents.back()));
  }
  return documents;
}

}  // namespace qcast
