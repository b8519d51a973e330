// Results as text for people.

#ifndef QCAST_CLI_PRINT_H_
#define QCAST_CLI_PRINT_H_

#include <string>

#include "cli/text.h"
#include "pipeline/pipeline.h"
#include "pipeline/placement.h"

namespace qcast::cli {

std::string SizeLine(const Summary& summary, const std::string& output);
std::string ToText(const Summary& summary, const std::string& output);
std::string ToText(const ModelInfo& info);
std::string ToText(const Comparison& comparison);
std::string ToText(const PlacementInfo& info);

void AddUnmeasured(const Comparison& comparison, Rows& rows);
// Top-1 and top-5, if there were labels.
void AddAccuracy(const Comparison& comparison, Rows& rows);

}  // namespace qcast::cli

#endif  // QCAST_CLI_PRINT_H_
