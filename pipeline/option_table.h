// The commands and their options. The program's flags and Python's keywords are
// both made from this table.

#ifndef QCAST_PIPELINE_OPTION_TABLE_H_
#define QCAST_PIPELINE_OPTION_TABLE_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/option_value.h"
#include "pipeline/request.h"

namespace qcast {

struct CommandName {
  Command command;
  const char* name;  // Empty for the main job.
  const char* description;
};

// The main job, if no other command has that name.
const CommandName& FindCommand(std::string_view name);

struct Option {
  using Setter = std::function<absl::Status(const OptionValue&)>;

  std::string name;    // As in min-sqnr.
  std::string syntax;  // Of its value. Empty for a switch.
  std::string help;
  Setter
      set;  // For each value that is given. It fails with kFailedPrecondition.
  bool is_required = false;
  std::string group;
};

// Those of the request's command. Each sets a part of the request.
std::vector<Option> OptionsFor(Request& request);

}  // namespace qcast

#endif  // QCAST_PIPELINE_OPTION_TABLE_H_
