#include "src/passes/builder.h"

#include <gtest/gtest.h>

namespace hone {
namespace {

TEST(GraphBuilderTest, ANodeThatDoesNothingMakesNoCopyOfAConstant) {
  GraphBuilder builder;
  const TensorId weights = builder.Constant(Array::FromInts(DType::kInt8, {2, 2}, {1, 2, 3, 4}));
  EXPECT_EQ(builder.Convert(weights, DType::kInt8), weights);
  EXPECT_EQ(builder.Transpose(weights, {0, 1}), weights);
  EXPECT_EQ(builder.Value(builder.Transpose(weights, {1, 0})).value_or(Array()).IntAt(1), 3);
}

}  // namespace
}  // namespace hone
