#include "data/text/texts.h"

#include <algorithm>
#include <map>
#include <memory>

#include "data/file_source.h"
#include "data/text/documents.h"
#include "data/text/generate.h"
#include "data/text/token_ports.h"

namespace qcast {
namespace {

// Decoding a token costs three times as much as prefilling it.
constexpr int kMostDecoded = 128;
constexpr int kDynamicLength = 128;
constexpr int64_t kMostIds = 1 << 24;
constexpr int kAnswerLength = 32;

// Documents that follow one another without padding, as in training.
struct Stream {
  // Up to `size` tokens.
  Tokens Take(size_t size) {
    Tokens window = prefix;
    const size_t count =
        std::min(size - std::min(size, window.size()), tokens.size() - next);
    std::copy_n(tokens.begin() + static_cast<int64_t>(next), count,
                std::back_inserter(window));
    next = count > 0 ? next + count : tokens.size();
    window.resize(std::min(window.size(), size));
    return window;
  }
  bool empty() const { return next == tokens.size(); }

  Tokens tokens;
  Tokens prefix;
  size_t next = 0;
};

absl::Status AddText(const std::string& path, const Tokenizer& tokenizer,
                     Stream& stream) {
  QCAST_ASSIGN_OR_RETURN(const std::vector<Tokens> documents,
                         ReadDocuments(ListTextFiles(path), tokenizer, false));
  stream.prefix = tokenizer.prefix;
  Tokens between = tokenizer.suffix;
  std::ranges::copy(tokenizer.prefix, std::back_inserter(between));
  if (between.empty()) between = tokenizer.Encode("\n");
  for (const Tokens& document : documents) {
    if (!stream.tokens.empty())
      std::ranges::copy(between, std::back_inserter(stream.tokens));
    std::ranges::copy(document, std::back_inserter(stream.tokens));
  }
  return absl::OkStatus();
}

absl::Status AddIds(const std::string& path, const DataOptions& options,
                    Stream& stream) {
  QCAST_ASSIGN_OR_RETURN(std::vector<NpyReader> arrays,
                         OpenArrays(path, options.arrays));
  const std::vector<int64_t>& shape = arrays[0].shape();
  int64_t count = 1;
  for (const int64_t size : shape)
    count = std::min(count * std::min(size, kMostIds), kMostIds);
  QCAST_ASSIGN_OR_RETURN(
      const Tensor ids, At(arrays[0].Read(0, {static_cast<int>(count)}), path));
  for (const int64_t id : Operand::Of(ids).Ints())
    stream.tokens.push_back(
        static_cast<int>(std::clamp<int64_t>(id, -1, INT32_MAX)));
  return absl::OkStatus();
}

absl::Status CheckIds(const Tokens& tokens, int vocabulary,
                      const std::string& path) {
  for (const int id : tokens) {
    QCAST_REQUIRE(id >= 0 && id < vocabulary, path, " has the token ", id,
                  ", and the model knows only ", vocabulary,
                  " tokens. Use the model's own tokenizer.");
  }
  return absl::OkStatus();
}

class TextSource final : public Source {
 public:
  TextSource(const std::string& path, const Tensor& input, TextInput kind,
             bool is_causal, std::shared_ptr<const std::vector<Tokens>> rows)
      : Source(Kind::kText, path, {input}),
        kind_(kind),
        is_causal_(is_causal),
        rows_(std::move(rows)) {}

  int64_t size() const override { return std::ssize(*rows_); }

  absl::StatusOr<Finish> Take(int64_t index) override {
    return [this, index] {
      const Tokens& tokens = (*rows_)[index];
      Tensor input = to.input;
      for (int axis = 1; axis < input.rank(); ++axis) {
        if (to.input.open_shape()[axis] < 0)
          input.shape[axis] = static_cast<int>(tokens.size());
      }
      return MakeTextInput(kind_, input,
                           {.tokens = tokens, .is_causal = is_causal_});
    };
  }

 private:
  TextInput kind_;
  bool is_causal_;
  std::shared_ptr<const std::vector<Tokens>> rows_;
};

absl::StatusOr<std::vector<Tokens>> ReadRows(const std::string& path,
                                             const Tokenizer& tokenizer,
                                             size_t length, bool is_causal) {
  std::vector<Tokens> rows;
  if (is_causal) {
    Stream stream;
    QCAST_RETURN_IF_ERROR(AddText(path, tokenizer, stream));
    while (!stream.empty()) rows.push_back(stream.Take(length));
    if (!rows.empty() && rows.back().size() < length) rows.pop_back();
    QCAST_REQUIRE(!rows.empty(), path, " has ", stream.tokens.size(),
                  " tokens, and one sample takes ", length,
                  ". Give more text.");
    return rows;
  }
  QCAST_ASSIGN_OR_RETURN(rows,
                         ReadDocuments(ListTextFiles(path), tokenizer, true));
  for (Tokens& row : rows) {
    row = Stream{row, tokenizer.prefix}.Take(
        length - std::min(length, tokenizer.suffix.size()));
    std::ranges::copy(tokenizer.suffix, std::back_inserter(row));
  }
  return rows;
}

// No file says with which token a decoder starts. Whisper's is known by the
// size of its vocabulary, and T5's is the padding.
int FirstToken(int vocabulary) {
  constexpr int kEnglishWhisper = 51864;
  constexpr int kStartOfTranscript = 50257;
  if (vocabulary < kEnglishWhisper || vocabulary > kEnglishWhisper + 2)
    return 0;
  return kStartOfTranscript + (vocabulary > kEnglishWhisper ? 1 : 0);
}

}  // namespace

bool IsText(const std::string& path, const Model& model,
            const DataOptions& options) {
  if (!TakesTokens(model) || !InputFile(path).exists()) return false;
  const std::vector<std::string> files = ListTextFiles(path);
  if (files.empty()) return false;
  if (files[0] != path) return ListFiles(path).value_or(files).empty();
  return options.has_tokenizer() || KindOf(path) != FileKind::kTable ||
         Decoder::Find(model).ok();
}

bool HoldsTokenIds(const std::string& path, const DataOptions& options) {
  const absl::StatusOr<std::vector<NpyReader>> arrays =
      OpenArrays(path, options.arrays);
  if (!arrays.ok() || arrays->size() != 1) return false;
  const ElementType type = arrays->front().type();
  return arrays->front().type_status().ok() &&
         (type == ElementType::INT32 || type == ElementType::INT64 ||
          type == ElementType::UINT16 || type == ElementType::UINT32);
}

int PrefillFor(const Decoder& decoder, int size) {
  const int most = size - std::clamp(size / 4, 1, kMostDecoded);
  int prefilled = 0;
  for (const Decoder::Entry& entry : decoder.prefills)
    prefilled += std::max(most - prefilled, 0) / entry.length * entry.length;
  return prefilled;
}

absl::StatusOr<std::vector<Sample>> CutTexts(
    const Decoder& decoder, const std::vector<std::string>& paths,
    const DataOptions& options) {
  Stream stream;
  std::unique_ptr<Tokenizer> tokenizer;
  for (const std::string& path : paths) {
    if (HoldsTokenIds(path, options)) {
      QCAST_RETURN_IF_ERROR(AddIds(path, options, stream));
    } else {
      if (tokenizer == nullptr) {
        QCAST_ASSIGN_OR_RETURN(tokenizer, LoadTokenizer(options));
      }
      QCAST_RETURN_IF_ERROR(AddText(path, *tokenizer, stream));
    }
    QCAST_RETURN_IF_ERROR(CheckIds(stream.tokens, decoder.vocabulary, path));
  }
  QCAST_RETURN_IF_ERROR(CheckIds(stream.prefix, decoder.vocabulary, paths[0]));
  QCAST_REQUIRE(stream.tokens.size() > 1, paths[0],
                " holds no text. Give some pages of it.");
  // Every fourth text fills the cache. The others are shorter, as most are in
  // use.
  const int decoded = std::clamp(decoder.context / 4, 1, kMostDecoded);
  const int chunk =
      decoder.prefills.empty() ? decoded : decoder.prefills.back().length;
  const int chunks = std::max((decoder.context - decoded) / chunk, 1);
  const int sizes[] = {decoder.context, chunk + decoded,
                       (chunks + 1) / 2 * chunk + decoded,
                       (chunks + 7) / 8 * chunk + decoded};
  std::vector<Sample> texts;
  while (!stream.empty()) {
    Sample text = {
        .name = absl::StrCat("text ", texts.size()),
        .subgraph = decoder.decode.point.subgraph,
        .tokens = stream.Take(
            std::min(sizes[texts.size() % std::size(sizes)], decoder.context))};
    const int size = static_cast<int>(text.tokens.size());
    text.prefilled = PrefillFor(decoder, size);
    if (texts.empty() || size >= decoded) texts.push_back(std::move(text));
  }
  return texts;
}

absl::StatusOr<InputSources::Sources> TextSources(const Model& model,
                                                  const EntryPoint& point,
                                                  const std::string& path,
                                                  const DataOptions& options) {
  const Subgraph& graph = model.subgraphs[point.subgraph];
  const std::vector<int> tables = TableRowsOfInputs(graph);
  const auto vocabulary = std::ranges::max_element(tables);
  const int position = static_cast<int>(vocabulary - tables.begin());
  const Tensor& tokens = graph.tensors[graph.inputs[position]];
  QCAST_REQUIRE(*vocabulary > 0 && tokens.rank() > 0, path,
                " is text, and signature '", point.key,
                "' takes no token ids.");
  const int length =
      tokens.open_shape().back() < 0 ? kDynamicLength : tokens.shape.back();
  const bool is_causal = FindTokenPorts(model, point).has_value();
  QCAST_ASSIGN_OR_RETURN(const auto tokenizer, LoadTokenizer(options));
  QCAST_ASSIGN_OR_RETURN(std::vector<Tokens> all,
                         ReadRows(path, *tokenizer, length, is_causal));
  for (const Tokens& row : all)
    QCAST_RETURN_IF_ERROR(CheckIds(row, *vocabulary, path));
  const auto rows = std::make_shared<const std::vector<Tokens>>(std::move(all));
  InputSources::Sources sources;
  for (int i = 0; i < std::ssize(graph.inputs); ++i) {
    const Tensor& input = graph.tensors[graph.inputs[i]];
    const auto kind = i == position
                          ? TextInput::kTokens
                          : GuessTextInput(point.inputs[i], input, length);
    if (kind)
      sources[i] =
          std::make_unique<TextSource>(path, input, *kind, is_causal, rows);
  }
  return sources;
}

absl::StatusOr<Sample> AnswerTo(Sample sample, const Program& program) {
  QCAST_ASSIGN_OR_RETURN(const Decoder decoder, Decoder::Find(program.model()));
  sample.subgraph = decoder.decode.point.subgraph;
  sample.tokens = {FirstToken(decoder.vocabulary)};
  QCAST_RETURN_IF_ERROR(Generate(program, {&sample, 1},
                                 std::min(decoder.context, kAnswerLength),
                                 Sampling::kTopToken));
  // Without a cache, the rest of a call would be padding.
  for (size_t i = 1;
       !decoder.has_cache && std::ssize(sample.tokens) < decoder.context; ++i)
    sample.tokens.push_back(sample.tokens[i]);
  return sample;
}

}  // namespace qcast
