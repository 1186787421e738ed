// The code of the three transforms, each for one vector of channels.
#pragma once

#include "src/kernels/codegen/vector_builder.h"
#include "src/kernels/families/winograd/plan.h"

namespace hone::winograd {

// Vectors in memory, by row and column of a patch, a kernel or the points.
struct VectorMatrix {
  Pointer start;
  Index row_bytes;
  int64_t column_bytes;

  // Numbered by rows, `bytes` apart.
  static VectorMatrix Dense(Pointer start, int64_t columns, int64_t bytes) { return {start, columns * bytes, bytes}; }
  Pointer At(int64_t row, int64_t column) const { return start + (row * row_bytes + column * column_bytes); }
};

// From the task's bytes to int16, `transform_lanes` of them.
void TransformInputs(VectorBuilder& v, const Task& task, const WinogradPlan& plan, const VectorMatrix& pixels,
                     const VectorMatrix& points);

// From int8 to int16, one step's worth. `minus_zero_points` has an int32 for each channel.
void TransformWeights(VectorBuilder& v, const WinogradPlan& plan, const VectorMatrix& taps,
                      std::optional<Pointer> minus_zero_points, const VectorMatrix& points);

// From products to the exact sums of a section, plus those in `earlier`.
void TransformOutputs(VectorBuilder& v, const WinogradPlan& plan, const VectorMatrix& points,
                      const std::optional<VectorMatrix>& earlier, const VectorMatrix& pixels);

}  // namespace hone::winograd
