// The attributes that a file gives outside an operator's table of options.

#ifndef QCAST_FORMATS_TFLITE_IMPLIED_H_
#define QCAST_FORMATS_TFLITE_IMPLIED_H_

#include "ir/graph.h"

namespace qcast {

// Gives a CUSTOM operator its own code and its attributes, if qcast knows its
// name, its version, its operands and the form of its options.
void RecognizeCustom(Operator& op);

// Tells each scatter and windowed reduction what its region computes.
void ReadRegions(Model& model);

}  // namespace qcast

#endif  // QCAST_FORMATS_TFLITE_IMPLIED_H_
