#include "data/text/words.h"

#include <utf8proc.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "base/pattern.h"

namespace qcast {
namespace {

using json::Json;
using Words = std::vector<std::string>;

constexpr const char* kPunctuation = R"([\p{P}!-/:-@\[-`{-~])";
constexpr const char* kGpt2Words =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

std::string Utf8(int32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  return {bytes.begin(),
          bytes.begin() + utf8proc_encode_char(code, bytes.data())};
}

std::string Normalized(const std::string& text, int options, bool lowers) {
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t size = utf8proc_map_custom(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
      &result, static_cast<utf8proc_option_t>(options),
      lowers
          ? +[](utf8proc_int32_t code, void*) { return utf8proc_tolower(code); }
          : nullptr,
      nullptr);
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(result,
                                                                 std::free);
  return size < 0 ? text : std::string(result, result + size);
}

class StageReader {
 public:
  explicit StageReader(std::vector<WordStage>& stages) : stages_(stages) {}

  absl::Status Read(const Json& spec) {
    if (spec.is_null()) return absl::OkStatus();
    const std::string type = spec.at("type");
    if (type == "Sequence") {
      for (const Json& part : spec.at(
               spec.contains("normalizers") ? "normalizers" : "pretokenizers"))
        QCAST_RETURN_IF_ERROR(Read(part));
    } else if (!ReadNormalizer(type, spec) && !ReadSplitter(type, spec)) {
      return Invalid("qcast does not know its stage '", type, "'");
    }
    return status_;
  }

 private:
  bool ReadNormalizer(const std::string& type, const Json& spec) {
    // SentencePiece's precompiled table is NFKC, with all white space alike.
    if (type.starts_with("NF") || type == "Precompiled") {
      Normalize((type.ends_with('D') ? UTF8PROC_DECOMPOSE : UTF8PROC_COMPOSE) |
                (type.size() > 3 ? UTF8PROC_COMPAT : 0));
      if (type == "Precompiled") Replace(R"(\s)", " ");
    } else if (type == "Lowercase") {
      Normalize(0, /*lowers=*/true);
    } else if (type == "StripAccents") {
      Replace(R"(\p{Mn})", "");
    } else if (type == "Strip") {
      if (spec.value("strip_left", true)) Replace(R"(\A\s+)", "");
      if (spec.value("strip_right", true)) Replace(R"(\s+\z)", "");
    } else if (type == "Replace") {
      Replace(PatternOf(spec), spec.at("content"));
    } else if (type == "Prepend") {
      Change([start = spec.at("prepend").get<std::string>()](
                 const std::string& word, bool) { return start + word; });
    } else if (type == "BertNormalizer") {
      Replace(R"([^\P{C}\t\n\r]|\x{FFFD})", "");
      if (spec.value("handle_chinese_chars", true))
        Split(R"((?=\p{Lo})\p{sc=Han})", "Isolated");
      if (!spec.value("lowercase", true)) return true;
      Normalize(UTF8PROC_DECOMPOSE, /*lowers=*/true);
      Replace(R"(\p{Mn})", "");
    } else {
      return false;
    }
    return true;
  }

  bool ReadSplitter(const std::string& type, const Json& spec) {
    if (type == "Split") {
      Split(PatternOf(spec), spec.at("behavior"), spec.value("invert", false));
    } else if (type == "Digits") {
      Split(spec.value("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)",
            "Isolated");
    } else if (type == "Punctuation") {
      Split(kPunctuation, spec.value("behavior", "Isolated"));
    } else if (type == "Whitespace") {
      Split(R"(\w+|[^\w\s]+)", "Removed", /*inverts=*/true);
    } else if (type == "WhitespaceSplit" || type == "BertPreTokenizer") {
      Split(R"(\s+)", "Removed");
      if (type == "BertPreTokenizer") Split(kPunctuation, "Isolated");
    } else if (type == "Metaspace") {
      AddMetaspace(spec);
    } else if (type == "ByteLevel") {
      AddByteLevel(spec);
    } else {
      return false;
    }
    return true;
  }

  void AddMetaspace(const Json& spec) {
    const std::string mark(kMetaspace);
    const std::string scheme =
        spec.value("prepend_scheme",
                   spec.value("add_prefix_space", true) ? "always" : "never");
    Replace(" ", mark);
    Change([=](const std::string& word, bool is_first) {
      const bool prepends =
          scheme == "always" || (scheme == "first" && is_first);
      return prepends && !word.starts_with(mark) ? mark + word : word;
    });
    if (spec.value("split", true)) Split(mark, "MergedWithNext");
  }

  void AddByteLevel(const Json& spec) {
    if (spec.value("add_prefix_space", false)) {
      Change([](const std::string& word, bool) {
        return word.starts_with(' ') ? word : " " + word;
      });
    }
    if (spec.value("use_regex", true)) Split(kGpt2Words, "Isolated");
    Change([](const std::string& word, bool) {
      std::string characters;
      for (const char byte : word) characters += ByteCharacter(byte);
      return characters;
    });
  }

  static std::string PatternOf(const Json& spec) {
    const Json& pattern = spec.at("pattern");
    if (pattern.contains("Regex")) return pattern["Regex"];
    return absl::StrCat("\\Q", pattern.at("String").get<std::string>(), "\\E");
  }

  void Change(std::function<std::string(const std::string&, bool)> change) {
    stages_.emplace_back(
        [change = std::move(change)](Words& words, bool is_first) {
          for (std::string& word : words)
            word = change(word, is_first && &word == words.data());
          std::erase(words, "");
        });
  }

  void Normalize(int options, bool lowers = false) {
    Change([=](const std::string& word, bool) {
      return Normalized(word, options, lowers);
    });
  }

  // Calls `take` with each match, and with the text before it and after the
  // last.
  using Take = std::function<void(std::string_view, bool is_match, Words&)>;
  void Scan(const std::string& text, const Take& take) {
    const absl::StatusOr<Pattern> pattern = Pattern::CompileForSearch(text);
    status_.Update(pattern.status());
    if (!pattern.ok()) return;
    stages_.emplace_back([=](Words& words, bool) {
      for (const std::string& word : std::exchange(words, {})) {
        Words own = {""};
        std::string_view rest = word;
        for (const std::string_view match : pattern->FindAll(word)) {
          const size_t start = match.data() - rest.data();
          take(rest.substr(0, start), false, own);
          take(match, true, own);
          rest.remove_prefix(start + match.size());
        }
        take(rest, false, own);
        std::ranges::move(own, std::back_inserter(words));
      }
      std::erase(words, "");
    });
  }

  void Replace(const std::string& pattern, const std::string& content) {
    Scan(pattern,
         [content](std::string_view part, bool is_match, Words& words) {
           words.back() += is_match ? content : part;
         });
  }

  void Split(const std::string& pattern, const std::string& behavior,
             bool inverts = false) {
    Scan(behavior == "Contiguous" ? "(?:" + pattern + ")+" : pattern,
         [=](std::string_view part, bool is_match, Words& words) {
           if (is_match == inverts) {
             words.back() += part;
             return;
           }
           if (behavior != "MergedWithPrevious") words.emplace_back();
           if (behavior != "Removed") words.back() += part;
           if (behavior != "MergedWithNext") words.emplace_back();
         });
  }

  std::vector<WordStage>& stages_;
  absl::Status status_;
};

}  // namespace

absl::Status ReadWordStages(const Json& spec, std::vector<WordStage>& stages) {
  return StageReader(stages).Read(spec);
}

// A byte that prints is itself, and the others follow from U+0100.
const std::string& ByteCharacter(unsigned char byte) {
  static const auto* const characters = [] {
    auto* const all = new std::array<std::string, 256>;
    for (int i = 0, next = 256; i < 256; ++i) {
      const bool prints = (i > ' ' && i <= '~') || (i > 0xA0 && i != 0xAD);
      (*all)[i] = Utf8(prints ? i : next++);
    }
    return all;
  }();
  return (*characters)[byte];
}

std::vector<std::string_view> Characters(std::string_view text) {
  std::vector<std::string_view> characters;
  while (!text.empty()) {
    size_t size = 1;
    while (size < text.size() && (text[size] & 0xC0) == 0x80) ++size;
    characters.push_back(text.substr(0, size));
    text.remove_prefix(size);
  }
  return characters;
}

}  // namespace qcast
