#include "compare/json.h"

#include <nlohmann/json.hpp>

namespace qcast {
namespace {

using Json = nlohmann::ordered_json;

Json Errors(const std::string& name, const ErrorSums& error) {
  return {{"name", name},
          {"sqnr_db", error.sqnr_db()},
          {"cosine", error.cosine()},
          {"max_abs_error", error.max_abs_error}};
}

}  // namespace

Json ToJsonValue(const Comparison& comparison) {
  Json json = {{"samples", comparison.samples},
               {"outputs", Json::array()},
               {"top1_agreement", comparison.top1_agreement}};
  for (const Comparison::Output& output : comparison.outputs) {
    json["outputs"].push_back(Errors(output.name, output.error));
  }
  if (const auto& accuracy = comparison.accuracy) {
    json["accuracy"] = {{"float", accuracy->of_float},
                        {"quantized", accuracy->of_quantized}};
  }
  json["layers"] = Json::array();
  for (const Comparison::Layer& layer : comparison.layers) {
    json["layers"].emplace_back(Errors(layer.name, layer.error))["type"] =
        layer.op;
  }
  return json;
}

}  // namespace qcast
