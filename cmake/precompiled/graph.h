// What nearly every file includes. A header that few use costs more here than
// it saves, since each file instantiates the templates that it calls.

#ifndef QCAST_CMAKE_PRECOMPILED_GRAPH_H_
#define QCAST_CMAKE_PRECOMPILED_GRAPH_H_

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "ir/edit.h"
#include "ir/graph.h"
#include "ir/op_description.h"

#endif  // QCAST_CMAKE_PRECOMPILED_GRAPH_H_
