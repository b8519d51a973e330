#include "evaluate/continuation.h"

#include <algorithm>

#include "data/text/decoder.h"
#include "data/text/documents.h"
#include "data/text/generate.h"

namespace qcast {
namespace {

// Not the user's text, since people share summaries.
constexpr const char* kPrompt = "Once upon a time";
constexpr int kNewTokens = 16;

}  // namespace

absl::Status AddContinuation(const Model& reference, const Model& quantized,
                             const RunOptions& run, Comparison& comparison) {
  if (!comparison.language || !comparison.language->is_of_texts)
    return absl::OkStatus();
  QCAST_ASSIGN_OR_RETURN(const Decoder decoder, Decoder::Find(reference));
  const auto tokenizer = LoadTokenizer(run.data);
  if (!tokenizer.ok() || decoder.encoder) return absl::OkStatus();
  Tokens prompt = (*tokenizer)->prefix;
  const size_t start = prompt.size();
  std::ranges::copy((*tokenizer)->Encode(kPrompt), std::back_inserter(prompt));
  if (prompt.size() == start || std::ssize(prompt) >= decoder.context ||
      std::ranges::max(prompt) >= decoder.vocabulary)
    return absl::OkStatus();
  const auto decode = [&](const Tokens& tokens) {
    return (*tokenizer)->Decode(std::span(tokens).subspan(start));
  };
  std::string texts[2];
  const IndexWorker write = [&](int64_t which) {
    const Program program(which == 0 ? reference : quantized, Device::kCpu);
    Sample text = {.tokens = prompt};
    const int length =
        std::min(static_cast<int>(prompt.size()) + kNewTokens, decoder.context);
    QCAST_RETURN_IF_ERROR(
        Generate(program, {&text, 1}, length, Sampling::kTopToken));
    texts[which] = decode(text.tokens).erase(0, decode(prompt).size());
    return absl::OkStatus();
  };
  QCAST_RETURN_IF_ERROR(
      ForEachIndex(2, run.parallel.threads, [&] { return write; }));
  comparison.continuation = {kPrompt, texts[0], texts[1]};
  return absl::OkStatus();
}

}  // namespace qcast
