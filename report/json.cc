#include "report/json.h"

#include <map>
#include <nlohmann/json.hpp>

namespace qcast {
namespace {

using Json = nlohmann::ordered_json;

// A model's names need not be valid UTF-8.
std::string Dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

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

Json Describe(const ModelInfo::Port& port) {
  const std::optional<UniformType>& type = port.quantization;
  return {{"name", port.name},
          {"tensor_name", port.tensor_name},
          {"shape", port.shape},
          {"shape_signature", port.shape_signature},
          {"type", ToString(port.type)},
          {"scale", type ? Json(type->scale()) : Json()},
          {"zero_point", type ? Json(type->zero_point()) : Json()}};
}

template <typename T>
Json DescribeAll(const std::vector<T>& items) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(Describe(item));
  return list;
}

Json Describe(const TaskScore& task) {
  Json worst = Json::array();
  for (const TaskScore::Example& example : task.worst) {
    worst.push_back({{"index", example.index},
                     {"sample", example.sample},
                     {"difference", example.difference}});
  }
  return {{"name", ToString(task.kind)},
          {"labelled", task.has_labels},
          {"read_as", task.reading},
          {"float", task.of_float},
          {"quantized", task.of_quantized},
          {"drop", task.drop.value},
          {"drop_interval", Interval(task.drop)},
          {"worst_samples", worst}};
}

Json Describe(const Comparison& comparison) {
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
  if (const auto& text = comparison.continuation)
    json["continuation"] = {{"prompt", text->prompt},
                            {"float", text->of_float},
                            {"quantized", text->of_quantized}};
  if (comparison.task) json["metric"] = Describe(*comparison.task);
  json["changed_samples"] = DescribeAll(comparison.changes);
  json["blame_samples"] = comparison.blame_samples;
  json["layers"] = DescribeAll(comparison.layers);
  return json;
}

Json Identify(const ModelInfo::Op& op) {
  return {{"type", op.type}, {"name", op.name}, {"subgraph", op.subgraph}};
}

Json OperatorMacs(const ModelInfo& info) {
  Json list = Json::array();
  for (const ModelInfo::Op& op : info.operators) {
    if (op.macs > 0) list.emplace_back(Identify(op))["macs"] = op.macs;
  }
  return list;
}

Json OnTarget(const ModelInfo& info) {
  if (!info.target) return {};
  Json list = Json::array();
  bool runs = true;
  for (const ModelInfo::Op& op : info.operators) {
    if (!op.obstacle) continue;
    Json& entry = list.emplace_back(Identify(op));
    entry["outcome"] = ToString(op.obstacle->outcome);
    entry["reason"] = op.obstacle->reason;
    runs = runs && op.obstacle->outcome == Obstacle::Outcome::kFallsBack;
  }
  Json json = {{"name", *info.target}, {"runs", runs}, {"unsupported", list}};
  if (info.partitions) {
    json["partitions"] = *info.partitions;
    json["accelerated_share"] = info.accelerated_share;
  }
  if (info.cpu_only) {
    json["cpu_only"] = info.cpu_only->empty() ? Json() : Json(*info.cpu_only);
  }
  if (info.arena) {
    json["arena_bytes"] = info.arena->needed;
    json["arena_used_bytes"] = info.arena->used;
  }
  return json;
}

Json Describe(const AccuracyLog& log) {
  Json steps = Json::array();
  for (const auto& [name, gain_db, is_kept] : log.steps) {
    steps.push_back({{"name", name}, {"gain_db", gain_db}, {"kept", is_kept}});
  }
  Json trials = Json::array();
  for (const AccuracyLog::Trial& trial : log.trials) {
    trials.push_back({{"cost", trial.cost},
                      {"sqnr_db", trial.sqnr_db},
                      {"raised_operators", trial.raised_operators},
                      {"chosen", trial.is_chosen}});
  }
  Json repair;
  if (log.repair) {
    const auto& [cause, took_steps, fallback, raised_operators, cost] =
        *log.repair;
    repair = {{"cause", cause},
              {"took_steps", took_steps},
              {"fallback", fallback ? Json(ToString(*fallback)) : Json()},
              {"raised_operators", raised_operators},
              {"cost", cost}};
  }
  return {{"held_out_samples", log.held_out_samples},
          {"steps", steps},
          {"budget_trials", trials},
          {"repair", repair}};
}

Json Describe(const ModelInfo& info) {
  Json float_operators = Json::array();
  std::map<std::string, int> counts;
  for (const ModelInfo::Op& op : info.operators) {
    ++counts[op.type];
    if (!op.is_float) continue;
    float_operators.push_back(Identify(op));
    if (!op.weights.empty()) float_operators.back()["weights"] = op.weights;
    if (!op.reason.empty()) float_operators.back()["reason"] = op.reason;
  }
  Json ports = Json::object();
  for (size_t i = 0; i < info.ports.size(); ++i) {
    ports[info.signatures[i]] = {
        {"inputs", DescribeAll(info.ports[i].inputs)},
        {"outputs", DescribeAll(info.ports[i].outputs)}};
  }
  return {{"size_bytes", info.size_bytes},
          {"inputs", DescribeAll(info.inputs)},
          {"outputs", DescribeAll(info.outputs)},
          {"float_operators", float_operators},
          {"operators", counts},
          {"signatures", info.signatures},
          {"signature_ports", ports},
          {"metadata", info.metadata},
          {"flash_bytes", info.size_bytes},
          {"peak_activation_bytes", info.peak_activation_bytes},
          {"macs", info.macs},
          {"operator_macs", OperatorMacs(info)},
          {"target", OnTarget(info)}};
}

}  // namespace

std::string ToJson(const ModelInfo& info) {
  Json json = Describe(info);
  for (const auto& [name, size, model] : info.files) {
    json["files"].push_back({{"name", name},
                             {"size_bytes", size},
                             {"model", model ? Describe(*model) : Json()}});
  }
  return Dump(json);
}

std::string ToJson(const Comparison& comparison) {
  return Dump(Describe(comparison));
}

std::string ToJson(const Summary& summary) {
  Json json = {{"mode", ToString(summary.mode)},
               {"source_size_bytes", summary.source_size_bytes},
               {"samples", summary.samples}};
  json.update(Describe(summary.model));
  json["check"] = summary.check ? Describe(*summary.check) : Json();
  json["synthetic_check"] =
      summary.synthetic_check ? Describe(*summary.synthetic_check) : Json();
  json["wrote_samples"] = summary.wrote_samples;
  json["predicted_speed"] = OrNull(summary.predicted_speed);
  json["plans"] = Json::array();
  for (const auto& [flags, sqnr_db, speed, size] : summary.plans) {
    json["plans"].push_back({{"flags", flags},
                             {"sqnr_db", sqnr_db},
                             {"predicted_speed", OrNull(speed)},
                             {"size_bytes", size}});
  }
  json.update(Describe(summary.accuracy));
  json["fallbacks"] = Json::array();
  for (const auto& [subgraph, type, name, reason] : summary.fallbacks) {
    json["fallbacks"].push_back({{"type", type},
                                 {"name", name},
                                 {"subgraph", subgraph},
                                 {"reason", reason}});
  }
  for (const Summary::Section& section : summary.sections) {
    json["sections"].push_back(
        {{"model_type", section.model_type},
         {"mode", section.mode ? Json(ToString(*section.mode)) : Json()},
         {"sqnr_db", OrNull(section.sqnr_db)},
         {"source_size_bytes", section.source_size_bytes},
         {"size_bytes", section.size_bytes}});
  }
  json["warnings"] = summary.warnings;
  return Dump(json);
}

std::string ToJson(const PlacementInfo& info) {
  Json operators = Json::array();
  Json transfers = Json::array();
  for (const PlacementInfo::Run& run : info.runs) {
    const char* device = run.on_gpu ? "gpu" : "cpu";
    for (const auto& [name, bytes, seconds] : run.arrivals) {
      transfers.push_back({{"name", name},
                           {"to", device},
                           {"before_operator", operators.size()},
                           {"bytes", bytes},
                           {"seconds", seconds}});
    }
    for (const PlacementInfo::Op& op : run.operators) {
      operators.push_back(
          {{"type", op.type},
           {"name", op.name},
           {"device", device},
           {"macs", op.macs},
           {"cpu_seconds", op.cpu_seconds},
           {"gpu_seconds", OrNull(op.gpu_seconds)},
           {"obstacle", op.gpu_seconds ? Json() : Json(op.obstacle)}});
    }
  }
  return Dump({{"macs", info.macs},
               {"gpu_macs", info.gpu_macs},
               {"seconds", info.seconds},
               {"cpu_only_seconds", info.cpu_only_seconds},
               {"batch", info.batch},
               {"transfers", transfers},
               {"operators", operators}});
}

}  // namespace qcast
