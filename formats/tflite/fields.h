// Between the tables of a file and the typed fields of operators and tensors. A
// table is kept whole as a part's extras, and changes only where a field has.

#ifndef QCAST_FORMATS_TFLITE_FIELDS_H_
#define QCAST_FORMATS_TFLITE_FIELDS_H_

#include "formats/tflite/table.h"
#include "ir/graph.h"

namespace qcast {

// Sets an operator's attributes from its Operator table.
void ReadAttributes(const Table& stored, Operator& op);

// The table of an operator's options. It has no type if there is none.
Table OptionsOf(const Operator& op);

// The name of the table that holds the options of such operators, or nothing.
std::string OptionsType(OpCode code);

// The field of an Operator table that holds these options.
const char* OptionsField(const Table& options);

// Whether that option repeats the type of the operator's last output.
bool IsOutputType(const std::string& field);

// Gives a new operator these options, and those that follow from its operands.
void SetOptions(const Subgraph& graph, Table options, Operator& op);

// Sets the fields that a Tensor table holds in nested tables, or seldom.
void ReadRareFields(const Table& stored, Tensor& tensor);

// The Tensor table with those fields.
Table WriteRareFields(const Tensor& tensor);

// The table that a part was read from, or a new one.
Table StoredTable(const Extras& extras, const char* type);

}  // namespace qcast

#endif  // QCAST_FORMATS_TFLITE_FIELDS_H_
