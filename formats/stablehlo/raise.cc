// Finds the function that raises an operation, and handles quantized types
// around it.

#include "formats/stablehlo/raise.h"

#include <algorithm>

namespace qcast::mlir {
namespace {

struct Row {
  std::string_view name;
  size_t least_operands;
  Raise raise;
};

constexpr Row kRows[] = {{"batch_norm_inference", 5, RaiseBatchNorm},
                         {"broadcast", 1, RaiseBroadcast},
                         {"broadcast_in_dim", 1, RaiseBroadcast},
                         {"concatenate", 1, RaiseConcatenate},
                         {"constant", 0, RaiseConstant},
                         {"convolution", 2, RaiseConvolution},
                         {"dot", 2, RaiseDot},
                         {"dot_general", 2, RaiseDot},
                         {"dynamic_broadcast_in_dim", 2, RaiseBroadcast},
                         {"dynamic_gather", 3, RaiseGather},
                         {"dynamic_iota", 1, RaiseIota},
                         {"dynamic_pad", 5, RaisePad},
                         {"dynamic_reshape", 2, RaiseReshape},
                         {"dynamic_slice", 1, RaiseDynamicSlice},
                         {"dynamic_update_slice", 2, RaiseDynamicUpdateSlice},
                         {"gather", 2, RaiseGather},
                         {"get_dimension_size", 1, RaiseDimensionSize},
                         {"iota", 0, RaiseIota},
                         {"pad", 2, RaisePad},
                         {"real_dynamic_slice", 4, RaiseRealDynamicSlice},
                         {"reduce_window", 2, RaiseReduceWindow},
                         {"reshape", 1, RaiseReshape},
                         {"reverse", 1, RaiseReverse},
                         {"scatter", 3, RaiseScatter},
                         {"slice", 1, RaiseSlice},
                         {"transpose", 1, RaiseTranspose}};

// Without its dialect. A custom call goes by its target.
std::string NameOf(const Site& site) {
  std::string name(site.op.name);
  if (name == "stablehlo.custom_call") name = site["call_target_name"].String();
  if (name == "stablehlo.composite" && site["name"].String() == "chlo.top_k") {
    return "top_k";
  }
  for (const std::string_view dialect :
       {"stablehlo.", "chlo.", "mhlo.", "arith.", "sdy."}) {
    if (name.starts_with(dialect)) return name.substr(dialect.size());
  }
  return site.op.name == "stablehlo.custom_call" ? "@" + name : "";
}

absl::StatusOr<Values> RaiseReal(Site& site, const std::string& name) {
  if (name == "reduce") return RaiseReduce(site);
  if (name == "top_k" || name == "topk") {
    return RaiseTopK(site, site.op.attributes.has("k") ? site["k"]
                           : name == "topk"
                               ? site["mhlo.attributes"]["k"]
                               : site["composite_attributes"]["k"]);
  }
  if (name == "@shape_assertion") return Values();
  if (name == "optimization_barrier" || name == "@Sharding" ||
      name == "sharding_constraint" || name == "uniform_quantize" ||
      name == "uniform_dequantize") {
    return site.operands;
  }
  const Row* row = std::ranges::find(kRows, name, &Row::name);
  const bool is_listed = row != std::end(kRows);
  const Raise raise = is_listed ? row->raise : FindElementwise(name);
  if (raise == nullptr || site.op.results.size() != 1) return Unsupported("");
  QCAST_REQUIRE(site.operands.size() >= (is_listed ? row->least_operands : 1),
                "it has too few operands");
  QCAST_ASSIGN_OR_RETURN(Value result, raise(site));
  return Values{std::move(result)};
}

}  // namespace

absl::StatusOr<Values> ImportStablehlo(Site& site) {
  GraphBuilder& builder = site.builder;
  const std::string name = NameOf(site);
  if (name == "while") return ImportWhile(site);
  if (name == "case" || name == "if") return ImportBranches(site);
  if (name == "composite") {
    return site.importer.Call(site["decomposition"].String(), site);
  }
  for (Value& operand : site.operands) operand.id = builder.Real(operand.id);
  const bool is_integer =
      !site.op.results.empty() && site.result().quantization;
  builder.set_precision(is_integer ? Precision::kInteger : Precision::kAsGiven);
  QCAST_ASSIGN_OR_RETURN(Values results, RaiseReal(site, name));
  builder.set_precision(Precision::kAsGiven);
  QCAST_RETURN_IF_ERROR(builder.TakeStatus());
  for (size_t i = 0; i < std::min(results.size(), site.op.results.size());
       ++i) {
    Value& result = results[i];
    const Tensor declared = site.result(i);
    QCAST_REQUIRE(AreCompatible(result.shape, declared.open_shape()),
                  "its result has the shape ", ToString(result.shape), ", not ",
                  ToString(declared.open_shape()));
    // Sums of 32 bits lose nothing worth simulating.
    if (declared.quantization && BitWidth(declared.type) <= 16 &&
        !builder.tensor(result.id).quantization) {
      QCAST_ASSIGN_OR_RETURN(
          result, Requantize(builder, result, *declared.quantization));
    }
    QCAST_REQUIRE(
        declared.quantization || builder.type(result.id) == declared.type,
        "its result is ", ToString(builder.type(result.id)), ", not ",
        ToString(declared.type));
  }
  if (!results.empty()) builder.NameResult(results[0].id);
  return results;
}

absl::StatusOr<std::vector<int>> NumbersOf(const Attribute& attribute,
                                           int64_t count,
                                           std::optional<int> absent) {
  // Sums of a few stay within an int.
  constexpr int64_t kMost = 1 << 28;
  if (absent && attribute.name.empty()) return std::vector(count, *absent);
  const auto ints = attribute.Ints();
  QCAST_REQUIRE(ints && std::ssize(*ints) == count &&
                    std::ranges::all_of(*ints,
                                        [](int64_t number) {
                                          return number >= -kMost &&
                                                 number <= kMost;
                                        }),
                attribute.name.empty() ? "an attribute that it needs"
                                       : "its '" + attribute.name + "'",
                " does not have ", count, " numbers of up to ", kMost);
  return std::vector<int>(ints->begin(), ints->end());
}

absl::StatusOr<Axes> AxesOf(const Attribute& attribute, int rank) {
  if (attribute.name.empty()) return Axes();
  const auto ints = attribute.Ints();
  QCAST_REQUIRE(ints, "its '", attribute.name, "' is no list of axes");
  Axes axes;
  for (const int64_t axis : *ints) {
    QCAST_REQUIRE(
        axis >= 0 && axis < rank && std::ranges::count(axes, axis) == 0,
        "in its '", attribute.name, "' the axis ", axis,
        " does not exist or is named twice");
    axes.push_back(static_cast<int>(axis));
  }
  return axes;
}

Axes OtherAxes(int rank, const Axes& some, const Axes& more) {
  Axes others = PlainLayout(rank);
  for (const int axis : Joined(some, more)) std::erase(others, axis);
  return others;
}

Axes Joined(Axes first, const Axes& second, const Axes& third) {
  first.insert(first.end(), second.begin(), second.end());
  first.insert(first.end(), third.begin(), third.end());
  return first;
}

std::vector<int> Picked(const std::vector<int>& list, const Layout& axes,
                        int spare) {
  std::vector<int> picked;
  for (const int axis : axes)
    picked.push_back(axis == kSpare ? spare : list[axis]);
  return picked;
}

}  // namespace qcast::mlir
