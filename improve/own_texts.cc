#include "improve/own_texts.h"

#include <algorithm>
#include <random>

#include "data/text/documents.h"
#include "data/text/generate.h"
#include "data/text/texts.h"
#include "targets/cost.h"

namespace qcast {
namespace {

constexpr size_t kTextsToFit = 16;
constexpr size_t kTextsToHoldOut = 4;
constexpr int kLength = 256;
// About ten minutes of two cores.
constexpr double kMostWritingMacs = 4e13;
// Each step reads all weights once for a group of texts, whose caches are in
// memory.
constexpr int64_t kMostGroupBytes = 300 << 20;
// Beyond the index of any sample of the user's.
constexpr int64_t kFirstIndex = int64_t{1} << 32;

// Tokenizers number the common tokens first, after their special ones.
Tokens Opening(const Decoder& decoder, Tokens prefix, std::mt19937& random) {
  std::erase_if(prefix, [&](int id) { return id >= decoder.vocabulary; });
  if (prefix.empty())
    prefix = {static_cast<int>((decoder.vocabulary / 128) +
                               random() % (decoder.vocabulary / 32 + 1))};
  return prefix;
}

int64_t CacheBytes(const Subgraph& decode) {
  int64_t bytes = 1;
  for (const TensorId id : decode.inputs)
    bytes += decode.tensors[id].num_bytes();
  return bytes;
}

size_t GroupSize(const Subgraph& decode, size_t texts) {
  return std::clamp<size_t>(kMostGroupBytes / CacheBytes(decode), 1,
                            (texts + 1) / 2);
}

}  // namespace

bool CanWriteTexts(const Model& model) {
  // In multiply-accumulates: reading a weight, and copying and reading a byte
  // of the cache.
  constexpr double kWeightCost = 16;
  constexpr double kCacheCost = 7;
  constexpr size_t kTexts = kTextsToFit + 2 * kTextsToHoldOut;
  const absl::StatusOr<Decoder> decoder = Decoder::Find(model);
  if (!decoder.ok() || decoder->encoder) return false;
  const int subgraph = decoder->decode.point.subgraph;
  const Subgraph& graph = model.subgraphs[subgraph];
  const double each =
      WorkOf(graph) *
          (1 + kWeightCost / static_cast<double>(GroupSize(graph, kTexts))) +
      kCacheCost * static_cast<double>(CacheBytes(graph));
  return each * kTexts * std::min(kLength, decoder->context) <=
             kMostWritingMacs &&
         Program(model, Device::kCpu).schedule(subgraph).obstacle.ok();
}

absl::StatusOr<bool> AddOwnTexts(const Model& model, const RunOptions& run,
                                 std::vector<Split>& splits) {
  if ((!splits.empty() && !splits[0].has_texts()) || !CanWriteTexts(model))
    return false;
  const absl::StatusOr<Decoder> decoder = Decoder::Find(model);
  const int subgraph = decoder->decode.point.subgraph;
  Split split = splits.empty() ? Split{subgraph} : splits[0];
  const bool is_tested = !split.test.empty();
  const size_t count = kTextsToFit - std::min(split.fit.size(), kTextsToFit) +
                       kTextsToHoldOut -
                       std::min(split.choose.size(), kTextsToHoldOut) +
                       (is_tested ? 0 : kTextsToHoldOut);
  const int length = std::min(kLength, decoder->context);
  if (count == 0) return false;
  const Program program(model, Device::kCpu);
  const auto tokenizer = LoadTokenizer(run.data);
  std::mt19937 random(1);
  std::vector<Sample> texts;
  for (int64_t i = 0; std::cmp_less(i, count); ++i) {
    texts.push_back(
        {.index = kFirstIndex + i,
         .name = absl::StrCat("written text ", i),
         .subgraph = subgraph,
         .tokens =
             Opening(*decoder, tokenizer.ok() ? (*tokenizer)->prefix : Tokens(),
                     random)});
  }
  // The groups do not depend on the threads, since sums in float depend on the
  // groups.
  const size_t group = GroupSize(model.subgraphs[subgraph], count);
  const IndexWorker write = [&](int64_t index) {
    const std::span rest = std::span(texts).subspan(index * group);
    return Generate(program, rest.first(std::min(group, rest.size())), length,
                    Sampling::kRandom);
  };
  QCAST_RETURN_IF_ERROR(
      ForEachIndex(static_cast<int64_t>((count + group - 1) / group),
                   run.parallel.threads, [&] { return write; }));
  for (Sample& text : texts) {
    text.prefilled = PrefillFor(*decoder, length);
    (!is_tested && split.test.size() < kTextsToHoldOut ? split.test
     : split.choose.size() < kTextsToHoldOut           ? split.choose
                                                       : split.fit)
        .push_back(std::move(text));
  }
  splits = {std::move(split)};
  return !is_tested;
}

}  // namespace qcast
