#include "report/comparison_json.h"

#include <nlohmann/json.hpp>

namespace qcast {
namespace {

using Json = nlohmann::ordered_json;

template <typename T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json Ends(const Range& range) {
  return range.empty() ? Json() : Json::array({range.min, range.max});
}

Json Interval(const Share& share) {
  return Json::array({share.low, share.high});
}

Json Errors(const std::string& name, const ErrorSums& error) {
  return {{"name", name},
          {"sqnr_db", error.sqnr_db()},
          {"cosine", error.cosine()},
          {"max_abs_error", error.max_abs_error}};
}

Json Describe(const Comparison::Output& output) {
  Json json = Errors(output.name, output.error);
  json["sqnr_error_db"] = output.sqnr_error_db;
  json["worst_slice"] = Json();
  if (const auto& slice = output.worst_slice) {
    json["worst_slice"] = {{"axis", slice->axis},
                           {"index", slice->index},
                           {"sqnr_db", slice->sqnr_db}};
  }
  return json;
}

Json Describe(const Comparison::Layer& layer) {
  const bool is_rounded = !layer.range.empty();
  Json json = Errors(layer.name, layer.error);
  json["type"] = layer.op;
  json["precision"] = layer.precision;
  json["own_sqnr_db"] =
      layer.own_error ? Json(layer.own_error->sqnr_db()) : Json();
  json["blame"] = OrNull(layer.blame);
  json["observed"] = Ends(layer.observed);
  json["range"] = Ends(layer.range);
  json["clipped_share"] = is_rounded ? Json(layer.clipped_share) : Json();
  json["unused_share"] = is_rounded ? Json(layer.unused_share()) : Json();
  return json;
}

Json Describe(const Comparison::Score& score) {
  return {{"float", score.of_float.value},
          {"quantized", score.of_quantized.value},
          {"float_interval", Interval(score.of_float)},
          {"quantized_interval", Interval(score.of_quantized)}};
}

Json Describe(const Comparison::Change& change) {
  return {{"index", change.index},
          {"sample", change.sample},
          {"float", change.float_class},
          {"quantized", change.quantized_class},
          {"label", OrNull(change.label)}};
}

template <typename T>
Json DescribeAll(const std::vector<T>& items) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(Describe(item));
  return list;
}

}  // namespace

Json ToJsonValue(const Comparison& comparison) {
  Json json = {
      {"samples", comparison.samples},
      {"outputs", DescribeAll(comparison.outputs)},
      {"unmeasured_outputs", comparison.unmeasured},
      {"top1_agreement",
       comparison.has_first_output ? Json(comparison.top1_agreement) : Json()}};
  if (const auto& accuracy = comparison.accuracy) {
    json["accuracy"] = Describe(accuracy->top1);
    json["accuracy"]["drop_interval"] = Interval(accuracy->top1_drop);
    if (accuracy->top5) json["top5_accuracy"] = Describe(*accuracy->top5);
  }
  if (const auto& language = comparison.language) {
    json["tokens"] = language->tokens;
    json["perplexity"] = {
        {"float", OrNull(language->float_perplexity)},
        {"quantized", OrNull(language->quantized_perplexity)}};
    json["kl_divergence"] = language->kl_divergence;
    json["top_token_agreement"] = language->top_token_agreement;
  }
  json["changed_samples"] = DescribeAll(comparison.changes);
  json["blame_samples"] = comparison.blame_samples;
  json["layers"] = DescribeAll(comparison.layers);
  return json;
}

}  // namespace qcast
