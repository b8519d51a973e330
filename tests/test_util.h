// What the C++ tests share: a small graph builder and checks of statuses.

#ifndef QCAST_TESTS_TEST_UTIL_H_
#define QCAST_TESTS_TEST_UTIL_H_

#include <gtest/gtest.h>

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "base/status.h"
#include "ir/graph.h"

#define EXPECT_OK(expression) EXPECT_EQ(expression, absl::OkStatus())

namespace qcast {

// Whether a failure's message holds the words.
testing::AssertionResult FailsWith(const absl::Status& status,
                                   const std::string& words);

// Seeded, so that a failure can be repeated.
class Random {
 public:
  explicit Random(uint32_t seed) : engine_(seed) {}

  int Between(int low, int high);  // With both ends.
  int Pick(const std::vector<int>& choices);
  std::vector<float> Normal(int64_t count, float deviation = 1);
  Tensor Array(const Shape& shape, float deviation = 1);

 private:
  std::mt19937 engine_;
};

// Builds a float graph. Outputs get their shapes from the shape rules.
class Builder {
 public:
  TensorId Input(const Shape& shape);
  TensorId Constant(Tensor tensor);
  TensorId Floats(const Shape& shape, std::vector<float> values);
  TensorId Ints(const std::vector<int>& values, Shape shape = {});
  TensorId Add(OpCode code, const std::vector<TensorId>& inputs,
               const Attributes& attributes = {});
  Model Finish(const std::vector<TensorId>& outputs);

  Subgraph graph;
};

// The first output of the first subgraph.
std::vector<float> RunOnce(const Model& model,
                           const std::vector<Tensor>& inputs,
                           bool tuned = true);

// The MLIR of the operators, one to a line, without constants, types, names or
// default options.
std::string Listing(const Model& model);

// A path in a folder that is the running test's own.
std::string TestPath(const std::string& name);

}  // namespace qcast

#endif  // QCAST_TESTS_TEST_UTIL_H_
