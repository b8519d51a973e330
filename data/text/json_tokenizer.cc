#include "data/text/json_tokenizer.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <queue>
#include <unordered_map>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "data/text/words.h"

namespace qcast {
namespace {

using json::Json;

constexpr int kNoToken = -1;

class JsonTokenizer final : public Tokenizer {
 public:
  absl::Status Load(const Json& root) {
    QCAST_RETURN_IF_ERROR(
        ReadWordStages(root.value("normalizer", Json()), stages_));
    const Json splitter = root.value("pre_tokenizer", Json());
    QCAST_RETURN_IF_ERROR(ReadWordStages(splitter, stages_));
    if (splitter.dump().find("\"ByteLevel\"") != std::string::npos) {
      for (int byte = 0; byte < 256; ++byte)
        bytes_[ByteCharacter(byte)] = static_cast<char>(byte);
    }
    QCAST_RETURN_IF_ERROR(ReadModel(root.at("model")));
    for (const Json& token : root.value("added_tokens", Json::array())) {
      const std::string content = token.at("content");
      if (content.empty()) continue;
      added_[content[0]].emplace(content, token.at("id"));
      pieces_[token.at("id")] = content;
    }
    ReadFrame(root.value("post_processor", Json()));
    return absl::OkStatus();
  }

  // Added tokens, such as <|im_start|>, are found before anything else.
  Tokens Encode(std::string_view text) const override {
    Tokens tokens;
    size_t start = 0;
    for (size_t end = 0; end < text.size();) {
      const auto [size, id] = AddedAt(text.substr(end));
      if (size == 0) {
        ++end;
        continue;
      }
      EncodePlain(text.substr(start, end - start), start == 0, tokens);
      tokens.push_back(id);
      start = end += size;
    }
    EncodePlain(text.substr(start), start == 0, tokens);
    return tokens;
  }

  std::string Decode(std::span<const int> tokens) const override {
    std::string text;
    for (const int id : tokens) {
      if (!pieces_.contains(id)) continue;
      const std::string& piece = pieces_.at(id);
      if (!continuation_.empty()) {
        text += piece.starts_with(continuation_)
                    ? piece.substr(continuation_.size())
                    : " " + piece;
      } else if (piece.size() == 6 && piece.starts_with("<0x")) {
        text += absl::HexStringToBytes(piece.substr(3, 2));
      } else if (bytes_.empty()) {
        text += absl::StrReplaceAll(piece, {{std::string(kMetaspace), " "}});
      } else {
        for (const std::string_view character : Characters(piece)) {
          const auto byte = bytes_.find(character);
          text += byte != bytes_.end() ? std::string_view(&byte->second, 1)
                                       : character;
        }
      }
    }
    return text;
  }

  bool Has(const std::string& piece) const override {
    return Find(piece) != kNoToken || AddedAt(piece).first == piece.size();
  }

 private:
  struct Merge {
    int rank;
    int result;
  };

  absl::Status ReadModel(const Json& model) {
    for (const auto& [key, entry] : model.at("vocab").items()) {
      const bool has_score = entry.is_array();
      const std::string piece =
          has_score ? entry.at(0).get<std::string>() : key;
      const int id =
          has_score ? static_cast<int>(scores_.size()) : entry.get<int>();
      if (has_score) scores_.push_back(entry.at(1));
      pieces_[ids_[piece] = id] = piece;
      longest_ = std::max(longest_, piece.size());
    }
    if (const Json token = model.value("unk_token", Json()); token.is_string())
      unknown_ = Find(token);
    if (const Json id = model.value("unk_id", Json()); id.is_number())
      unknown_ = id;
    has_bytes_ = model.value("byte_fallback", false);
    takes_whole_words_ = model.value("ignore_merges", false);
    if (!scores_.empty()) return absl::OkStatus();
    if (!model.contains("merges")) {
      continuation_ = model.value("continuing_subword_prefix", "");
      QCAST_REQUIRE(!continuation_.empty(),
                    "its model is none of BPE, Unigram and WordPiece");
      return absl::OkStatus();
    }
    if (const Json end = model.value("end_of_word_suffix", Json());
        end.is_string())
      word_end_ = end;
    for (const Json& merge : model["merges"]) {
      // Older files join the pair with a space.
      const std::string pair =
          merge.is_string() ? merge.get<std::string>() : "";
      const size_t space = pair.find(' ');
      const std::string left = merge.is_string()
                                   ? pair.substr(0, space)
                                   : merge.at(0).get<std::string>();
      const std::string right = merge.is_string()
                                    ? pair.substr(space + 1)
                                    : merge.at(1).get<std::string>();
      const Merge result = {static_cast<int>(merges_.size()),
                            Find(left + right)};
      if (result.result != kNoToken)
        merges_.emplace(std::pair(Find(left), Find(right)), result);
    }
    return absl::OkStatus();
  }

  // The prefix and the suffix.
  void ReadFrame(const Json& spec) {
    if (spec.is_null()) return;
    for (const Json& part : spec.value("processors", Json::array()))
      ReadFrame(part);
    if (spec.contains("cls")) {
      prefix = {spec["cls"].at(1).get<int>()};
      suffix = {spec.at("sep").at(1).get<int>()};
    }
    Tokens* side = &prefix;
    for (const Json& item : spec.value("single", Json::array())) {
      if (item.contains("Sequence")) {
        side = &suffix;
        continue;
      }
      const std::string name = item.at("SpecialToken").at("id");
      for (const Json& id : spec.at("special_tokens").at(name).at("ids"))
        side->push_back(id);
    }
  }

  int Find(const std::string& piece) const {
    const auto found = ids_.find(piece);
    return found != ids_.end() ? found->second : kNoToken;
  }

  // The size and id of the longest that starts the text.
  std::pair<size_t, int> AddedAt(std::string_view text) const {
    std::pair<size_t, int> longest = {0, kNoToken};
    const auto alike = added_.find(text[0]);
    if (alike == added_.end()) return longest;
    for (const auto& [content, id] : alike->second) {
      if (text.starts_with(content)) longest = {content.size(), id};
    }
    return longest;
  }

  void EncodePlain(std::string_view text, bool is_first, Tokens& tokens) const {
    if (text.empty()) return;
    std::vector<std::string> words = {std::string(text)};
    for (const WordStage& stage : stages_) stage(words, is_first);
    for (const std::string& word : words) {
      const Tokens own = !scores_.empty()         ? Unigram(word)
                         : !continuation_.empty() ? WordPiece(word)
                                                  : BytePairs(word);
      std::ranges::remove_copy(own, std::back_inserter(tokens), kNoToken);
    }
  }

  // For a character that the vocabulary lacks.
  void AddUnknown(std::string_view character, Tokens& tokens) const {
    if (has_bytes_) {
      for (const unsigned char byte : character)
        tokens.push_back(Find(absl::StrFormat("<0x%02X>", byte)));
    } else if (tokens.empty() || tokens.back() != unknown_) {
      tokens.push_back(unknown_);
    }
  }

  // Merges neighbours, the pair of the lowest rank first.
  Tokens BytePairs(const std::string& word) const {
    if (takes_whole_words_ && Find(word) != kNoToken) return {Find(word)};
    Tokens tokens;
    for (const std::string_view character : Characters(word)) {
      const bool is_last =
          character.data() + character.size() == word.data() + word.size();
      const int id = Find(std::string(character) + (is_last ? word_end_ : ""));
      id != kNoToken ? tokens.push_back(id) : AddUnknown(character, tokens);
    }
    const int size = static_cast<int>(tokens.size());
    std::vector<int> next(size);
    std::vector<int> previous(size);
    using Offer =
        std::pair<int, int>;  // A rank, and the place of the left token.
    std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers;
    const auto merge_at = [&](int left) {
      return left < 0 || next[left] == size || tokens[left] == kNoToken
                 ? merges_.end()
                 : merges_.find({tokens[left], tokens[next[left]]});
    };
    const auto offer = [&](int left) {
      if (const auto merge = merge_at(left); merge != merges_.end())
        offers.emplace(merge->second.rank, left);
    };
    for (int i = 0; i < size; ++i) {
      previous[i] = i - 1;
      next[i] = i + 1;
      offer(i);
    }
    while (!offers.empty()) {
      const auto [rank, left] = offers.top();
      offers.pop();
      const auto merge = merge_at(left);
      if (merge == merges_.end() || merge->second.rank != rank) continue;
      tokens[left] = merge->second.result;
      tokens[next[left]] = kNoToken;
      next[left] = next[next[left]];
      if (next[left] < size) previous[next[left]] = left;
      offer(previous[left]);
      offer(left);
    }
    return tokens;
  }

  // The pieces of the highest total score.
  Tokens Unigram(const std::string& word) const {
    constexpr double kUnknownScore = -1000;
    struct Path {
      double score = -INFINITY;
      size_t start = 0;  // Of its last piece.
      int id = kNoToken;
    };
    std::vector<Path> best(word.size() + 1);
    best[0].score = 0;
    for (const std::string_view character : Characters(word)) {
      const size_t start = character.data() - word.data();
      for (size_t end = start + character.size();
           end <=
           std::min(word.size(), start + std::max(longest_, character.size()));
           ++end) {
        const int id = Find(word.substr(start, end - start));
        if (id == kNoToken && end > start + character.size()) continue;
        const double score =
            best[start].score + (id != kNoToken ? scores_[id] : kUnknownScore);
        if (score > best[end].score) best[end] = {score, start, id};
      }
    }
    std::vector<size_t> ends;
    for (size_t end = word.size(); end > 0; end = best[end].start)
      ends.push_back(end);
    Tokens tokens;
    for (auto end = ends.rbegin(); end != ends.rend(); ++end) {
      const auto& [score, start, id] = best[*end];
      id != kNoToken ? tokens.push_back(id)
                     : AddUnknown(word.substr(start, *end - start), tokens);
    }
    return tokens;
  }

  // The longest piece first.
  Tokens WordPiece(const std::string& word) const {
    Tokens tokens;
    for (size_t start = 0; start < word.size();) {
      size_t size = std::min(word.size() - start, longest_);
      const auto find = [&] {
        return Find((start > 0 ? continuation_ : "") +
                    word.substr(start, size));
      };
      while (size > 0 && find() == kNoToken) --size;
      if (size == 0) return {unknown_};
      tokens.push_back(find());
      start += size;
    }
    return tokens;
  }

  std::vector<WordStage> stages_;
  std::unordered_map<std::string, int> ids_;
  std::unordered_map<int, std::string> pieces_;
  std::map<char, std::map<std::string, int>> added_;  // By their first byte.
  std::map<std::string, char, std::less<>> bytes_;    // If it is byte-level.
  size_t longest_ = 0;
  int unknown_ = kNoToken;
  bool has_bytes_ = false;
  bool takes_whole_words_ = false;
  std::string word_end_;
  std::map<std::pair<int, int>, Merge> merges_;  // For BPE,
  std::vector<double> scores_;                   // Unigram,
  std::string continuation_;                     // and WordPiece.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Tokenizer>> ParseJsonTokenizer(
    std::string_view text) try {
  QCAST_ASSIGN_OR_RETURN(const Json root, json::Parse(text));
  auto tokenizer = std::make_unique<JsonTokenizer>();
  QCAST_RETURN_IF_ERROR(tokenizer->Load(root));
  return tokenizer;
} catch (const Json::exception& error) {
  return Invalid("it is no tokenizer.json: ", error.what());
}

}  // namespace qcast
