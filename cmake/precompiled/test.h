// What most tests include.

#ifndef QCAST_CMAKE_PRECOMPILED_TEST_H_
#define QCAST_CMAKE_PRECOMPILED_TEST_H_

#include "cmake/precompiled/graph.h"
#include "tests/test_util.h"

#endif  // QCAST_CMAKE_PRECOMPILED_TEST_H_
