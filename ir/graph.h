// A model as plain data. Copies are cheap, because they share their buffers.

#ifndef QCAST_IR_GRAPH_H_
#define QCAST_IR_GRAPH_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/attributes.h"
#include "ir/op_code.h"
#include "ir/tensor.h"

namespace qcast {

// An index into Subgraph::tensors. Passes never renumber tensors, and a value
// keeps its id, so calibrated ranges and plans stay valid while they run.
using TensorId = int;
constexpr TensorId kNoTensor = -1;

// How an operator computes and stores its weights.
enum class Precision {
  kAsGiven,  // qcast has not changed it.
  kInteger,
  kHybrid,  // Integer weights; the input is quantized on every call.
  kWeightOnly,
  kFloat16Weights,
};

struct Operator {
  // The builtin's name, or the custom operator's.
  std::string name() const;

  // kNoTensor for an optional input that is absent.
  TensorId input(int index) const {
    return index >= 0 && index < std::ssize(inputs) ? inputs[index] : kNoTensor;
  }
  bool has_activation() const {
    return attributes.activation != Activation::NONE;
  }

  OpCode code = OpCode::CUSTOM;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  Attributes attributes;
  int version = 1;
  std::string custom_code;
  Buffer custom_options;
  std::vector<TensorId> intermediates;
  Extras extras;

  // The rest is not stored.
  Precision precision = Precision::kAsGiven;
  std::string float_reason;      // Why the planner left it short of its mode.
  bool was_hybrid = false;       // Until normalizing made its weights float.
  bool reads_leftovers = false;  // Its options point at the model's.
  // A cast that qcast added, and that vanishes if nothing absorbs it.
  bool is_volatile = false;
  // The types and output names of the operators that this one has replaced, by
  // which users still know it.
  std::vector<std::string> former_types;
  std::vector<std::string> former_names;
};

inline bool IsCast(const Operator& op) {
  return op.code == OpCode::QUANTIZE || op.code == OpCode::DEQUANTIZE;
}

struct Subgraph {
  std::string name;
  std::vector<Tensor> tensors;
  std::vector<Operator> operators;  // Producers come before their consumers.
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  Extras extras;
  // It is never run: LiteRT reads from its operator's code what a scatter or a
  // windowed reduction is to compute. This is not stored.
  bool is_region = false;
};

struct Signature {
  // Ports go by position in the subgraph's inputs or outputs, so they stay
  // right when a pass replaces a tensor.
  struct Port {
    std::string name;
    int position = 0;
  };

  std::string key;
  int subgraph = 0;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  Extras extras;
};

struct Metadata {
  std::string name;
  Buffer data;
};

struct Model {
  std::vector<Subgraph> subgraphs;
  std::vector<Signature> signatures;
  std::vector<Metadata> metadata;
  std::vector<Buffer> unnamed_metadata;  // The format's older kind.
  // Bytes after the flatbuffer that it does not account for.
  std::vector<Buffer> leftovers;
  Buffer archive;  // The appended zip, as a file of its own.
  // Whether weights follow the flatbuffer, as they must above 2 GB.
  bool uses_offset_buffers = false;
  Extras extras;
};

// A way to call a model. Names are the signature's, else the tensors'.
struct EntryPoint {
  std::string key;
  int subgraph = 0;
  std::vector<std::string> inputs;  // In the subgraph's order.
  std::vector<std::string> outputs;
};

// One for each signature; the first subgraph if there is none.
std::vector<EntryPoint> EntryPoints(const Model& model);
bool IsEntryPoint(const Model& model, int subgraph);
// The first for that subgraph, which has one.
EntryPoint EntryOf(const Model& model, int subgraph);

// Only their names show what a language model's inputs and outputs are for.
bool IsCache(const std::string& name);
bool IsPosition(const std::string& name);

// For messages: CONV_2D 'name of its output'.
std::string Describe(const Subgraph& graph, const Operator& op);

// Whether the sizes of the axes from `first` up to, and without, `last` are
// fixed.
bool IsStatic(const Tensor& tensor, int first = 0, int last = kMaxRank);

}  // namespace qcast

#endif  // QCAST_IR_GRAPH_H_
