// The samples on which the models differ most, with their answers drawn.

#ifndef QCAST_REPORT_HTML_SAMPLES_H_
#define QCAST_REPORT_HTML_SAMPLES_H_

#include <string>

#include "evaluate/task_score.h"

namespace qcast::report {

// Empty if there are none.
std::string WorstSamples(const TaskScore& task);

}  // namespace qcast::report

#endif  // QCAST_REPORT_HTML_SAMPLES_H_
