// What most files include from improve/ on.

#ifndef QCAST_CMAKE_PRECOMPILED_CANDIDATE_H_
#define QCAST_CMAKE_PRECOMPILED_CANDIDATE_H_

#include "cmake/precompiled/graph.h"
#include "evaluate/acceptance.h"
#include "evaluate/evaluator.h"
#include "improve/candidate.h"

#endif  // QCAST_CMAKE_PRECOMPILED_CANDIDATE_H_
