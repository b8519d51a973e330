// Results as text for people.

#ifndef QCAST_CLI_PRINT_H_
#define QCAST_CLI_PRINT_H_

#include <string>

#include "pipeline/pipeline.h"

namespace qcast::cli {

// Keeps a name from a model or a file from steering the terminal.
std::string Printable(std::string text);

std::string SizeLine(const Summary& summary, const std::string& output);
std::string ToText(const Summary& summary, const std::string& output);
std::string ToText(const ModelInfo& info);
std::string ToText(const Comparison& comparison);

}  // namespace qcast::cli

#endif  // QCAST_CLI_PRINT_H_
