// ToJson, for the results of pipeline.h.

#ifndef QCAST_PIPELINE_JSON_H_
#define QCAST_PIPELINE_JSON_H_

#include "pipeline/option_names.h"
#include "pipeline/pipeline.h"
#include "report/json.h"

#endif  // QCAST_PIPELINE_JSON_H_
