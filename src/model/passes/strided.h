// Sees through the reshapes, transposes and slices that make a tensor, to where its elements lie in an earlier one.
#pragma once

#include "src/model/graph/graph.h"

namespace hone::passes {

// Element [i, j, ...] is at offset + i * strides[0] + j * strides[1] + ... of `source`.
struct Strided {
  TensorId source;
  Size offset = 0;
  SizeList strides;  // 0 along an axis of size 1.
};

// The tensor as its own source.
Strided InPlace(const Graph& graph, TensorId tensor);
// The earliest source in which each axis has one stride.
Strided BehindMoves(const Graph& graph, TensorId tensor);

// For matrices, each of which the moves repeat for a group of neighbours along the axis before them, as keys and values
// are for several heads. The stride of that axis is from group to group.
struct Repeated {
  Strided strided;
  int64_t group;
};
std::optional<Repeated> BehindRepeat(const Graph& graph, TensorId tensor);

}  // namespace hone::passes
