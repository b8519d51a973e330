#include "report/json.h"

#include <map>
#include <nlohmann/json.hpp>

#include "report/comparison_json.h"
#include "report/placement_info.h"

namespace qcast {
namespace {

using Json = nlohmann::ordered_json;

// A model's names need not be valid UTF-8.
std::string Dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json Ports(const std::vector<ModelInfo::Port>& ports) {
  Json list = Json::array();
  for (const ModelInfo::Port& port : ports) {
    const std::optional<UniformType>& type = port.quantization;
    list.push_back({{"name", port.name},
                    {"tensor_name", port.tensor_name},
                    {"shape", port.shape},
                    {"shape_signature", port.shape_signature},
                    {"type", ToString(port.type)},
                    {"scale", type ? Json(type->scale()) : Json()},
                    {"zero_point", type ? Json(type->zero_point()) : Json()}});
  }
  return list;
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
  return {{"name", *info.target}, {"runs", runs}, {"unsupported", list}};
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
  return {{"size_bytes", info.size_bytes},
          {"inputs", Ports(info.inputs)},
          {"outputs", Ports(info.outputs)},
          {"float_operators", float_operators},
          {"operators", counts},
          {"signatures", info.signatures},
          {"metadata", info.metadata},
          {"flash_bytes", info.size_bytes},
          {"peak_activation_bytes", info.peak_activation_bytes},
          {"macs", info.macs},
          {"operator_macs", OperatorMacs(info)},
          {"target", OnTarget(info)}};
}

}  // namespace

std::string ToJson(const ModelInfo& info) { return Dump(Describe(info)); }

std::string ToJson(const Comparison& comparison) {
  return Dump(ToJsonValue(comparison));
}

std::string ToJson(const Summary& summary) {
  Json json = {{"mode", ToString(summary.mode)},
               {"source_size_bytes", summary.source_size_bytes},
               {"samples", summary.samples}};
  json.update(Describe(summary.model));
  json["check"] = summary.check ? ToJsonValue(*summary.check) : Json();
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
         {"mode", ToString(section.mode)},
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
           {"gpu_seconds", op.gpu_seconds ? Json(*op.gpu_seconds) : Json()},
           {"obstacle", op.gpu_seconds ? Json() : Json(op.obstacle)}});
    }
  }
  const Json all = {
      {"macs", info.macs},       {"gpu_macs", info.gpu_macs},
      {"seconds", info.seconds}, {"cpu_only_seconds", info.cpu_only_seconds},
      {"batch", info.batch},     {"transfers", transfers},
      {"operators", operators}};
  return Dump(all);
}

}  // namespace qcast
