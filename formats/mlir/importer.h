// Walks a module's functions, and hands each operation to its dialect.

#ifndef QCAST_FORMATS_MLIR_IMPORTER_H_
#define QCAST_FORMATS_MLIR_IMPORTER_H_

#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/mlir/elements.h"
#include "formats/mlir/graph_builder.h"
#include "formats/mlir/syntax.h"

namespace qcast::mlir {

using Values = std::vector<Value>;

// One run through a function, or through a region that becomes a subgraph.
struct Frame {
  GraphBuilder& builder;
  std::string prefix;  // Of the names of its tensors.
  std::unordered_map<ValueId, Value> values;
};

class Importer;

// An operation, with what its operands have become.
struct Site {
  const Attribute& operator[](std::string_view name) const {
    return op.attributes[name];
  }
  // The declared type of a result, as the graph has it.
  Tensor result(size_t index = 0) const;
  std::vector<Tensor> results() const;
  Shape shape() const { return result().open_shape(); }

  Importer& importer;
  Frame& frame;
  GraphBuilder& builder;
  const Operation& op;
  Values operands;
};

class Importer {
 public:
  explicit Importer(const Module& module);

  const Module& module() const { return module_; }
  Model& model() { return model_; }
  // Whether the module has operators of `tfl`. Its types then stay as they are.
  bool is_tfl() const { return is_tfl_; }
  // Whether it has had a float of under 32 bits widened.
  bool has_halves() const { return has_halves_; }
  // The bytes to which splats may still grow.
  int64_t& budget() { return budget_; }

  // As the graph has it: StableHLO's other floats become float32.
  absl::StatusOr<Tensor> TypeOf(ValueId id);
  absl::StatusOr<Tensor> Widened(Tensor tensor);
  // Decoded once, however often its function is called.
  absl::StatusOr<Tensor> Constant(const Attribute& elements);

  // Returns what the region returns.
  absl::StatusOr<Values> Run(const Region& region, const Values& arguments,
                             Frame& frame);
  absl::StatusOr<Values> Call(const std::string& function, const Site& site);

  // Adds a subgraph, whose inputs and operators `build` adds, and returns its
  // index.
  using Build = std::function<absl::StatusOr<Values>(GraphBuilder&)>;
  absl::StatusOr<int> AddSubgraph(const std::string& name, const Build& build);
  // The subgraph that a function becomes.
  absl::StatusOr<int> SubgraphOf(const std::string& function);

 private:
  absl::StatusOr<Values> Import(Site& site);
  absl::Status Step(const Operation& op, Frame& frame);

  const Module& module_;
  Model model_;
  bool is_tfl_ = false;
  bool has_halves_ = false;
  int64_t budget_ = kMaxExpandedBytes;
  int64_t steps_left_;
  int depth_ = 0;
  std::unordered_map<const Attribute*, Tensor> constants_;
  std::map<std::string, int> subgraphs_;
};

// The dialects. Unimplemented means that the graph has no such operator.

// `tfl`, and the casts and ranges of `quant`, `quantfork` and `tf`.
absl::StatusOr<Values> ImportTfl(Site& site);
absl::StatusOr<Values> ImportStablehlo(Site& site);
// As an operator that StableHLO output has as it is.
absl::StatusOr<Values> Keep(Site& site);

// A WHILE of two regions, or an IF or a case of a condition and its branches.
absl::StatusOr<Values> ImportWhile(Site& site);
absl::StatusOr<Values> ImportBranches(Site& site);

}  // namespace qcast::mlir

#endif  // QCAST_FORMATS_MLIR_IMPORTER_H_
