// How flags and recipes spell the values of options. The default comes first.

#ifndef QCAST_PIPELINE_OPTION_NAMES_H_
#define QCAST_PIPELINE_OPTION_NAMES_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/options.h"

namespace qcast {

template <typename T>
using ValueNames = std::vector<std::pair<std::string, T>>;

inline ValueNames<std::optional<Mode>> ModeNames() {
  ValueNames<std::optional<Mode>> names;
  for (const Mode mode : kModes) names.emplace_back(ToString(mode), mode);
  return names;
}

inline ValueNames<int> WeightNames() {
  return {{"int8", 8}, {"int4", 4}, {"int2", 2}};
}

inline ValueNames<Granularity> GranularityNames() {
  return {{"axis", Granularity::kAxis}, {"tensor", Granularity::kTensor}};
}

inline ValueNames<StorageType> ActivationNames() {
  return {{"int8", StorageType::Int8()}, {"int16", StorageType::Int16()}};
}

inline ValueNames<std::optional<StorageType>> IoNames() {
  return {{"float", std::nullopt},
          {"int8", StorageType::Int8()},
          {"uint8", StorageType::UInt8()},
          {"int16", StorageType::Int16()}};
}

inline ValueNames<Effort> EffortNames() {
  return {{"default", Effort::kDefault},
          {"fast", Effort::kFast},
          {"max", Effort::kMax}};
}

inline ValueNames<Estimator> EstimatorNames() {
  return {{"auto", Estimator::kAuto},
          {"minmax", Estimator::kMinMax},
          {"mse", Estimator::kMse},
          {"percentile", Estimator::kPercentile},
          {"entropy", Estimator::kEntropy}};
}

}  // namespace qcast

#endif  // QCAST_PIPELINE_OPTION_NAMES_H_
