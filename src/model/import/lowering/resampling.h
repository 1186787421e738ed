// Resizing along one axis, as gathers and formulas. Failures go to the builder.
#pragma once

#include <functional>

#include "src/model/builder/builder.h"

namespace hone {

inline constexpr int64_t kMaxResize = 1 << 20;

struct Resampling {
  int64_t axis = 0;
  Size size;                   // Of the output.
  TensorId scale = kNoTensor;  // A float32 scalar. The size is about so many times that of the input.
  // Where an output cell lies in the input. The arguments are float32: its index, the sizes of both, and the scale.
  std::function<Expr(Expr index, Expr from, Expr to, Expr scale)> source;
};

// These two take a source outside the input to its edge. REQUIRES: for the first, sources are whole numbers.
TensorId ResizeNearest(GraphBuilder& b, TensorId x, const Resampling& resampling);
// This is for the modes that op::Resize lacks.
TensorId ResizeLinear(GraphBuilder& b, TensorId x, const Resampling& resampling);

// An output is the weighted mean of the cells around its source.
struct ResamplingFilter {
  int64_t radius = 1;
  std::function<Expr(Expr distance)> weight;  // It is 0 from the radius on.
  bool antialiases = false;                   // Where the axis shrinks, the filter widens as much.
  bool excludes_outside = false;              // Otherwise a cell outside the input has the value of its edge.
};
TensorId ResizeWithFilter(GraphBuilder& b, TensorId x, const Resampling& resampling, const ResamplingFilter& filter);

}  // namespace hone
