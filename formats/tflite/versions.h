#ifndef QCAST_FORMATS_TFLITE_VERSIONS_H_
#define QCAST_FORMATS_TFLITE_VERSIONS_H_

#include "ir/graph.h"

namespace qcast {

// The lowest version of the operator that takes its operands' types and, for
// the operators that qcast makes or changes, its options.
int RequiredVersion(const Subgraph& graph, const Operator& op);

// That of a QUANTIZE to, or a DEQUANTIZE from, such a type.
int RequiredCastVersion(OpCode code, ElementType type, bool per_axis);

}  // namespace qcast

#endif  // QCAST_FORMATS_TFLITE_VERSIONS_H_
