// Adds operators to a subgraph, and keeps transposes and broadcasts pending, so
// that most never become operators.

#ifndef QCAST_FORMATS_MLIR_GRAPH_BUILDER_H_
#define QCAST_FORMATS_MLIR_GRAPH_BUILDER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/status.h"
#include "ir/graph.h"
#include "ir/open_shapes.h"

namespace qcast::mlir {

// For each axis of a tensor, the axis of a value that it holds.
using Layout = std::vector<int>;
// In a layout: an axis of size one that the value lacks.
constexpr int kSpare = -1;

Layout PlainLayout(int64_t rank);

// The index of an item, or the list's size.
int PositionOf(int item, const std::vector<int>& list);

// A value of the module, as a view of a tensor. It repeats along the axes that
// the tensor lacks or has at size one.
struct Value {
  int rank() const { return static_cast<int>(shape.size()); }

  TensorId id = kNoTensor;
  Layout layout;
  Shape shape;
  // By axis, where it repeats a number of times that is open: a list of that
  // one size.
  std::map<int, TensorId> sizes;
};

// An element of a list of sizes.
struct Size {
  std::optional<int64_t> fixed;
  TensorId list = kNoTensor;  // Else it is this list of one int32.
  bool is_of_input = false;   // And that is an open size of an input.
};

// After a failure its tensors still exist, so callers need only check once.
class GraphBuilder {
 public:
  Subgraph& graph() { return graph_; }
  const Subgraph& graph() const { return graph_; }
  // Adding a tensor invalidates the reference.
  const Tensor& tensor(TensorId id) const { return graph_.tensors[id]; }
  Shape shape(TensorId id) const { return tensor(id).open_shape(); }
  ElementType type(TensorId id) const { return tensor(id).type; }
  // Whether it follows from constants alone.
  bool is_known(TensorId id) const { return facts_[id].is_known; }
  // Null for an input or a constant.
  const Operator* Producer(TensorId id) const;

  // Starts on an operation. What is added next is named after it.
  void Begin(std::string name);
  // Marks the operators that are added next.
  void set_precision(Precision precision) { precision_ = precision; }
  // Gives that very name to a tensor which was added since.
  void NameResult(TensorId id);
  bool ok() const { return status_.ok(); }
  void Fail(const absl::Status& status) { status_.Update(status); }
  absl::Status TakeStatus() { return std::exchange(status_, {}); }

  TensorId Add(Tensor tensor);
  TensorId Input(const Tensor& like);
  // The same value as a tensor of another builder: a constant, or an input.
  TensorId Capture(const GraphBuilder& outer, TensorId id);
  TensorId Ints(const std::vector<int>& values);
  TensorId Scalar(double value, ElementType type);

  // With new outputs like these.
  std::vector<TensorId> Emit(Operator op, const std::vector<Tensor>& outputs);
  // The output has the shape that the operator's rule gives, and by default the
  // type of its first data.
  TensorId Emit(OpCode code, std::vector<TensorId> inputs,
                Attributes attributes = {},
                std::optional<ElementType> type = {});
  // For an operator whose parameters are known only at run time.
  TensorId EmitShaped(Operator op, const Shape& shape, ElementType type);

  TensorId Cast(TensorId id, ElementType to);
  TensorId Transpose(TensorId id, const std::vector<int>& order);
  TensorId Reshape(TensorId id, const Shape& to);
  // A new tensor with the same values.
  TensorId Copy(TensorId id);
  // The floats that a quantized tensor stands for. Any other is itself.
  TensorId Real(TensorId id);
  // The inverse of that, where it has been done.
  TensorId CodesOf(TensorId real) const;

  // The tensor as it is, or with a layout.
  Value Whole(TensorId id) const;
  Value View(TensorId id, Layout layout, size_t least_rank = 0) const;
  // A layout with all the value's axes, which needs no transpose if one can.
  Layout FullLayout(const Value& value) const;
  // The tensor in that layout, with size one where the value repeats.
  TensorId Arrange(const Value& value, const Layout& layout);
  // The tensor with every element of the value. A constant stays a constant if
  // `budget`, in bytes, has room for it.
  TensorId Dense(const Value& value, const Layout& layout,
                 int64_t* budget = nullptr);
  TensorId Dense(const Value& value);
  // The one number of a constant value.
  std::optional<double> ScalarOf(const Value& value) const;

  // The elements of a tensor of integers.
  std::vector<Size> Sizes(TensorId id);
  Size SizeOf(TensorId id, int axis);
  Size SizeOf(const Value& value, int axis);
  TensorId ListOf(const std::vector<Size>& sizes);
  // Whether all open sizes so far are that of the inputs' one open axis.
  bool has_one_open_size() const { return has_one_open_size_; }
  void NoteOtherOpenSize() { has_one_open_size_ = false; }

 private:
  struct Facts {
    int producer = -1;
    bool is_known = false;
  };

  std::string NewName();
  TensorId Reshaped(TensorId id, const Shape& to);
  void NoteSizes(const Operator& op);

  Subgraph graph_;
  std::vector<Facts> facts_;
  absl::Status status_;
  std::string name_;
  Precision precision_ = Precision::kAsGiven;
  TensorId first_new_ = 0;
  std::unordered_map<std::string, int> name_counts_;
  // What has been made of a tensor, by the operator and its parameter.
  std::map<std::tuple<TensorId, OpCode, std::vector<int>>, TensorId> made_;
  std::map<TensorId, std::vector<Size>> sizes_;
  bool has_one_open_size_ = true;
};

}  // namespace qcast::mlir

#endif  // QCAST_FORMATS_MLIR_GRAPH_BUILDER_H_
