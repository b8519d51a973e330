#ifndef QCAST_PIPELINE_REPORT_H_
#define QCAST_PIPELINE_REPORT_H_

#include <string>

#include "pipeline/pipeline.h"

namespace qcast {

// One HTML page that needs no other file. `title` names the model.
std::string ToHtml(const Summary& summary, const std::string& title);

}  // namespace qcast

#endif  // QCAST_PIPELINE_REPORT_H_
