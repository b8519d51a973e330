// ToHtml, for the results of pipeline.h.

#ifndef QCAST_PIPELINE_REPORT_H_
#define QCAST_PIPELINE_REPORT_H_

#include "pipeline/pipeline.h"
#include "report/html/page.h"

#endif  // QCAST_PIPELINE_REPORT_H_
