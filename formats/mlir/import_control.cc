// Regions that become subgraphs. What they read from outside becomes an input,
// or is copied if it is a constant.

#include <algorithm>

#include "formats/mlir/importer.h"

namespace qcast::mlir {
namespace {

// The outer values that an operation's regions read.
class Captures {
 public:
  explicit Captures(const Site& site) : outer_(site.builder) {
    for (const Region& region : site.op.regions) {
      for (const Operation& op : region.operations) {
        for (const ValueId id : site.importer.module().FreeValues(op)) {
          const auto found = site.frame.values.find(id);
          if (id < site.op.first_inner && found != site.frame.values.end()) {
            Add(id, found->second);
          }
        }
      }
    }
  }

  void Add(ValueId id, const Value& value) {
    values_[id] = value;
    if (value.id != kNoTensor) tensors_[value.id];
    for (const auto& [axis, size] : value.sizes) tensors_[size];
  }

  // The operands that they add, in the order of the inputs that Bind adds.
  std::vector<TensorId> Operands() const {
    std::vector<TensorId> ids;
    for (const auto& [id, own] : tensors_) {
      if (!outer_.tensor(id).is_constant()) ids.push_back(id);
    }
    return ids;
  }

  void Bind(Frame& frame) {
    for (auto& [id, own] : tensors_) own = frame.builder.Capture(outer_, id);
    for (auto [id, value] : values_) {
      if (value.id != kNoTensor) value.id = tensors_[value.id];
      for (auto& [axis, size] : value.sizes) size = tensors_[size];
      frame.values[id] = std::move(value);
    }
  }

 private:
  const GraphBuilder& outer_;
  std::map<ValueId, Value> values_;
  std::map<TensorId, TensorId> tensors_;
};

const Operation* Definition(const Region& region, ValueId id) {
  for (const Operation& op : region.operations) {
    if (op.results.size() == 1 && op.results[0] == id) return &op;
  }
  return nullptr;
}

class Loop {
 public:
  explicit Loop(Site& site)
      : site_(site),
        outer_(site.builder),
        condition_(site.op.regions[0]),
        body_(site.op.regions[1]) {}

  absl::StatusOr<Values> Import() {
    if (const auto counter = FindCounter(); counter && ScansWeights(*counter)) {
      return Unroll(*counter);
    }
    Captures captures(site_);
    Operator op = {OpCode::WHILE};
    std::vector<Tensor> types;
    for (size_t i = 0; i < site_.operands.size(); ++i) {
      if (IsInvariant(i)) {
        captures.Add(condition_.arguments[i], site_.operands[i]);
        captures.Add(body_.arguments[i], site_.operands[i]);
      } else {
        op.inputs.push_back(outer_.Dense(site_.operands[i]));
        types.push_back(site_.result(i));
      }
    }
    for (const TensorId id : captures.Operands()) {
      op.inputs.push_back(id);
      types.push_back(outer_.tensor(id));
    }
    QCAST_RETURN_IF_ERROR(outer_.TakeStatus());
    QCAST_ASSIGN_OR_RETURN(op.attributes.cond_subgraph_index,
                           AddSubgraph(condition_, "while_cond", captures));
    QCAST_ASSIGN_OR_RETURN(op.attributes.body_subgraph_index,
                           AddSubgraph(body_, "while_body", captures));
    const std::vector<TensorId> outputs = outer_.Emit(std::move(op), types);
    Values results = site_.operands;
    for (size_t i = 0, next = 0; i < results.size(); ++i) {
      if (!IsInvariant(i)) results[i] = outer_.Whole(outputs[next++]);
    }
    return results;
  }

 private:
  // It goes from zero to `steps`, by one.
  struct Counter {
    size_t position;
    int steps;
  };

  bool IsInvariant(size_t i) const {
    return body_.results()[i] == body_.arguments[i];
  }

  std::optional<double> ScalarOf(const Region& region, ValueId id) const {
    if (const Operation* op = Definition(region, id)) {
      const auto ints = op->attributes["value"].Ints();
      if (!ints || ints->size() != 1) return std::nullopt;
      return ints->front();
    }
    const auto outer = site_.frame.values.find(id);
    if (outer == site_.frame.values.end() || id >= site_.op.first_inner ||
        outer->second.id == kNoTensor) {
      return std::nullopt;
    }
    return outer_.ScalarOf(outer->second);
  }

  std::optional<Counter> FindCounter() const {
    constexpr int kMostLayers = 256;
    const Operation* test = Definition(condition_, condition_.results()[0]);
    if (test == nullptr || test->operands.size() != 2 ||
        test->attributes["comparison_direction"].text != "LT") {
      return std::nullopt;
    }
    const size_t i = PositionOf(test->operands[0], condition_.arguments);
    const auto steps = ScalarOf(condition_, test->operands[1]);
    if (i == site_.operands.size() || !(steps >= 1 && steps <= kMostLayers) ||
        site_.result(i).is_float() || site_.operands[i].rank() != 0 ||
        outer_.ScalarOf(site_.operands[i]) != 0) {
      return std::nullopt;
    }
    const Operation* next = Definition(body_, body_.results()[i]);
    if (next == nullptr || next->name != "stablehlo.add" ||
        next->operands.size() != 2 || next->operands[0] != body_.arguments[i] ||
        ScalarOf(body_, next->operands[1]) != 1) {
      return std::nullopt;
    }
    return Counter{i, static_cast<int>(*steps)};
  }

  // A scan over layers takes each step's weights from a stack. They are
  // constants, and have ranges of their own, only if it is unrolled.
  bool ScansWeights(const Counter& counter) const {
    for (size_t i = 0; i < site_.operands.size(); ++i) {
      const Value& stack = site_.operands[i];
      if (IsInvariant(i) && outer_.is_known(stack.id) && stack.rank() >= 3 &&
          stack.shape[0] == counter.steps && stack.shape[1] > 1 &&
          outer_.tensor(stack.id).rank() > 0) {
        return true;
      }
    }
    return false;
  }

  absl::StatusOr<Values> Unroll(const Counter& counter) {
    Values values = site_.operands;
    const ElementType type = outer_.type(values[counter.position].id);
    const std::string prefix = site_.frame.prefix;
    for (int step = 0; step < counter.steps; ++step) {
      site_.frame.prefix = absl::StrCat(prefix, "step_", step, "/");
      QCAST_ASSIGN_OR_RETURN(values,
                             site_.importer.Run(body_, values, site_.frame));
      values[counter.position] = outer_.Whole(outer_.Scalar(step + 1, type));
    }
    site_.frame.prefix = prefix;
    return values;
  }

  absl::StatusOr<int> AddSubgraph(const Region& region, const char* name,
                                  Captures& captures) {
    return site_.importer.AddSubgraph(
        name, [&](GraphBuilder& builder) -> absl::StatusOr<Values> {
          Frame frame = {builder, site_.frame.prefix};
          Values arguments(region.arguments.size());
          for (size_t i = 0; i < arguments.size(); ++i) {
            if (IsInvariant(i)) continue;
            builder.Begin("argument");
            arguments[i] = builder.Whole(builder.Input(site_.result(i)));
          }
          const size_t carried = builder.graph().inputs.size();
          captures.Bind(frame);
          for (size_t i = 0; i < arguments.size(); ++i) {
            if (IsInvariant(i))
              arguments[i] = frame.values[region.arguments[i]];
          }
          QCAST_ASSIGN_OR_RETURN(const Values all,
                                 site_.importer.Run(region, arguments, frame));
          if (&region == &condition_) return all;
          Values results;
          for (size_t i = 0; i < all.size(); ++i) {
            if (!IsInvariant(i)) results.push_back(all[i]);
          }
          const std::vector<TensorId> inputs = builder.graph().inputs;
          for (size_t i = carried; i < inputs.size(); ++i) {
            results.push_back(builder.Whole(inputs[i]));
          }
          return results;
        });
  }

  Site& site_;
  GraphBuilder& outer_;
  const Region& condition_;
  const Region& body_;
};

}  // namespace

absl::StatusOr<Values> ImportWhile(Site& site) {
  const std::vector<Region>& regions = site.op.regions;
  const size_t count = site.operands.size();
  QCAST_REQUIRE(
      regions.size() == 2 && regions[0].arguments.size() == count &&
          regions[0].results().size() == 1 &&
          regions[1].arguments.size() == count &&
          regions[1].results().size() == count &&
          site.op.results.size() == count &&
          std::ranges::count(site.operands, kNoTensor, &Value::id) == 0,
      "its regions do not fit its operands");
  return Loop(site).Import();
}

absl::StatusOr<Values> ImportBranches(Site& site) {
  GraphBuilder& outer = site.builder;
  const std::vector<Region>& regions = site.op.regions;
  const bool is_case = site.op.name == "stablehlo.case";
  QCAST_REQUIRE(site.operands.size() == 1 && site.operands[0].id != kNoTensor &&
                    (is_case ? !regions.empty() : regions.size() == 2),
                "it needs a condition and its branches");
  Captures captures(site);
  TensorId condition = outer.Dense(site.operands[0]);
  // More runtimes have IF. Any index but zero takes the last branch.
  if (is_case && regions.size() == 2) {
    const Operator* cast = outer.Producer(condition);
    condition = cast != nullptr && cast->code == OpCode::CAST &&
                        outer.type(cast->inputs[0]) == ElementType::BOOL
                    ? cast->inputs[0]
                    : outer.Cast(condition, ElementType::BOOL);
  }
  QCAST_RETURN_IF_ERROR(outer.TakeStatus());
  Operator op = {regions.size() == 2 ? OpCode::IF : OpCode::STABLEHLO_CASE,
                 captures.Operands()};
  op.inputs.insert(op.inputs.begin(), condition);
  Attributes::Ints branches;
  for (const Region& region : regions) {
    QCAST_ASSIGN_OR_RETURN(
        branches.emplace_back(),
        site.importer.AddSubgraph("branch", [&](GraphBuilder& builder) {
          Frame frame = {builder, site.frame.prefix};
          captures.Bind(frame);
          return site.importer.Run(region, {}, frame);
        }));
  }
  if (op.code == OpCode::IF) {
    op.attributes.then_subgraph_index = static_cast<int>(branches[is_case]);
    op.attributes.else_subgraph_index = static_cast<int>(branches[!is_case]);
  } else {
    op.attributes.branch_subgraph_indices = branches;
  }
  Values results;
  for (const TensorId id : outer.Emit(std::move(op), site.results())) {
    results.push_back(outer.Whole(id));
  }
  return results;
}

}  // namespace qcast::mlir
