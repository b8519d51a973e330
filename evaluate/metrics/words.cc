// The word error rate of a CTC model, decoded greedily.

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "data/transcripts.h"
#include "evaluate/metrics/task.h"

namespace qcast {
namespace {

using Sentence = std::vector<std::string>;

// A blank that the vocabulary does not list, or Hugging Face's <s> and </s>.
constexpr int kMostUnlisted = 2;

// The least number of words to replace, add or take out.
double EditDistance(const Sentence& a, const Sentence& b) {
  std::vector<int> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const std::string& word : a) {
    int diagonal = row[0]++;
    for (size_t i = 0; i < b.size(); ++i) {
      const int replaced = diagonal + (word == b[i] ? 0 : 1);
      diagonal = row[i + 1];
      row[i + 1] = std::min({replaced, row[i] + 1, row[i + 1] + 1});
    }
  }
  return row.back();
}

// The blank, like other marks such as <unk> or [PAD], writes nothing.
std::string TextOf(const std::string& token) {
  const bool is_mark =
      token.size() > 2 && ((token.front() == '<' && token.back() == '>') ||
                           (token.front() == '[' && token.back() == ']'));
  if (absl::AsciiStrToLower(token) == "<space>") return " ";
  if (is_mark || token == "_" || token == "-") return "";
  return absl::StrReplaceAll(token, {{"|", " "}, {"\u2581", " "}});
}

class WordScorer final : public MeanScorer {
 public:
  explicit WordScorer(std::vector<std::string> tokens)
      : texts_(std::move(tokens)) {
    std::ranges::transform(texts_, texts_.begin(), TextOf);
  }

  absl::StatusOr<Scored> Add(const Results& results,
                             const Annotation* label) override {
    QCAST_ASSIGN_OR_RETURN(const Both<Sentence> said, Read(results));
    const Sentence truth = label ? Words(label->transcript) : said[0];
    const Sums sums = {
        {EditDistance(truth, said[0]), EditDistance(truth, said[1])},
        static_cast<double>(truth.size())};
    return Scored{
        [this, sums] { sums_.push_back(sums); },
        EditDistance(said[0], said[1]) / std::max<double>(said[0].size(), 1)};
  }

  absl::Status Conclude(TaskScore& score) override {
    score.reading = absl::StrCat("CTC over ", texts_.size(), " tokens");
    return absl::OkStatus();
  }

  absl::Status Show(const Results& results, const Annotation* label,
                    TaskScore::Example& example) const override {
    QCAST_ASSIGN_OR_RETURN(const Both<Sentence> said, Read(results));
    example.picture.clear();  // A spectrogram only has the shape of one.
    example.of_float.text = absl::StrJoin(said[0], " ");
    example.of_quantized.text = absl::StrJoin(said[1], " ");
    if (label != nullptr)
      example.of_labels = {.text =
                               absl::StrJoin(Words(label->transcript), " ")};
    return absl::OkStatus();
  }

 private:
  // `axis` has the tokens, and the others have the frames.
  Sentence Decode(const Tensor& output, int axis) const {
    const std::span<const float> scores = output.values<float>();
    const int64_t tokens = output.shape[axis];
    const int64_t step = NumElements(output.shape, axis + 1);
    std::string text;
    int64_t previous = -1;
    for (int64_t frame = 0; frame < output.num_elements() / tokens; ++frame) {
      const float* own = &scores[frame / step * step * tokens + frame % step];
      int64_t best = 0;
      for (int64_t k = 1; k < tokens; ++k)
        best = own[k * step] > own[best * step] ? k : best;
      if (best != previous && best < std::ssize(texts_)) text += texts_[best];
      previous = best;
    }
    return Words(text);
  }

  absl::StatusOr<Both<Sentence>> Read(const Results& results) const {
    // Where no token is a blank, it is the one after the last.
    const int64_t least =
        std::ssize(texts_) + (std::ranges::count(texts_, "") > 0 ? 0 : 1);
    for (const int back : {1, 2}) {
      for (size_t i = 0; i < results.expected.size(); ++i) {
        const Tensor& output = results.expected[i];
        const int axis = output.rank() - back;
        if (output.rank() < 2 || output.shape[axis] < least ||
            output.shape[axis] > std::ssize(texts_) + kMostUnlisted)
          continue;
        Tensor actual = results.actual[i];
        actual.shape = output.shape;
        return Both<Sentence>{Decode(output, axis), Decode(actual, axis)};
      }
    }
    return Invalid("the vocabulary has ", least,
                   " tokens with the blank, and the outputs have the shapes ",
                   ShapesOf(results.expected),
                   ". Give the model's own --vocabulary.");
  }

  std::vector<std::string> texts_;  // By token.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Scorer>> MakeWordScorer(
    const MetricContext& context) {
  const std::string& path = context.metric->vocabulary;
  if (path.empty()) {
    return UsageError(
        "--metric wer needs the model's tokens. Give them with --vocabulary, "
        "as in vocab.json.");
  }
  QCAST_ASSIGN_OR_RETURN(std::vector<std::string> tokens, LoadVocabulary(path));
  return std::make_unique<WordScorer>(std::move(tokens));
}

}  // namespace qcast
