#ifndef QCAST_CLI_PROGRESS_BAR_H_
#define QCAST_CLI_PROGRESS_BAR_H_

#include "data/samples.h"

namespace qcast::cli {

// Draws on standard error if that is a terminal, and clears its line when done.
Progress MakeProgressBar();

// What to print before an error, in case a bar was left half way.
const char* ClearLine();

}  // namespace qcast::cli

#endif  // QCAST_CLI_PROGRESS_BAR_H_
