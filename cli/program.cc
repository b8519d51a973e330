#include "cli/program.h"

#include <algorithm>
#include <iostream>
#include <utility>

#include "base/os/process.h"
#include "cli/arguments.h"
#include "cli/progress_bar.h"
#include "pipeline/command.h"
#include "report/text/text.h"

namespace qcast::cli {
namespace {

absl::Status Print(const Outcome& outcome) {
  // A file that goes to standard output has that to itself.
  const auto is_printed = [](const OutputFile& file) {
    return IsStandardOutput(file.path);
  };
  const bool is_taken = std::ranges::any_of(outcome.products, is_printed) ||
                        std::ranges::any_of(outcome.other_files, is_printed);
  (is_taken ? std::cerr : std::cout) << outcome.text << std::flush;
  for (const std::string& warning : outcome.warnings) {
    std::cerr << "warning: " << Printable(warning) << "\n";
  }
  QCAST_REQUIRE(std::cout.good(), "cannot write to standard output");
  return absl::OkStatus();
}

absl::Status RunProgram(int count, const char* const* words) {
  Request request;
  QCAST_ASSIGN_OR_RETURN(const std::string help,
                         ParseArguments(count, words, request));
  if (!help.empty()) return Print({.text = help});
  request.options.run.parallel.progress = MakeProgressBar();
  QCAST_ASSIGN_OR_RETURN(const Outcome outcome, RunCommand(std::move(request)));
  return Print(outcome);
}

}  // namespace

int Main(int count, const char* const* words) {
  ConfigureProcess();
  const absl::Status status = RunProgram(count, words);
  if (status.ok()) return 0;
  std::cerr << ClearLine()
            << "error: " << Printable(std::string(status.message())) << "\n";
  return absl::IsFailedPrecondition(status) ? 2 : 1;
}

}  // namespace qcast::cli
