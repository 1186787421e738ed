#include "src/model/builder/builder.h"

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

TEST(GraphBuilderTest, PaddingFoldsInProportionToTheConstant) {
  GraphBuilder builder;
  const auto folds = [&](int64_t size, int64_t padding) {
    const TensorId constant = builder.Constant(Array(TensorType{DType::kInt8, {size}}));
    return builder.IsKnown(builder.Add(op::Pad{{0}, {padding}}, {constant, builder.Scalar(DType::kInt8, 0)}));
  };
  EXPECT_TRUE(folds(100'000, 700'000));
  EXPECT_TRUE(folds(1, 1000));
  EXPECT_FALSE(folds(1, 700'000));
  EXPECT_FALSE(folds(0, 26'000'000));
  EXPECT_TRUE(builder.ok());
}

}  // namespace
}  // namespace hone
