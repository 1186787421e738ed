// Operators of both formats that rearrange values, written with hone's few. Failures go to the builder.
#pragma once

#include "src/model/import/lowering/operands.h"

namespace hone {

// Counts a negative axis from the end. Fails, and gives nothing, if there is no such axis.
std::optional<int64_t> ResolveAxis(GraphBuilder& b, int64_t axis, int64_t rank);
// Sorted, without repeats.
Shape ResolveAxes(GraphBuilder& b, const Shape& axes, int64_t rank);
// Fails unless `x` has this many axes.
bool HasRank(GraphBuilder& b, TensorId x, int64_t rank);

// One size may be -1. With `zero_copies`, a 0 stands for the input's size on that axis.
TensorId ReshapeInferring(GraphBuilder& b, TensorId x, SizeList shape, bool zero_copies = false);
// Without `axes`, drops every axis of size 1.
TensorId Squeeze(GraphBuilder& b, TensorId x, const Shape& axes);
TensorId Unsqueeze(GraphBuilder& b, TensorId x, const Shape& axes);
TensorId MoveAxis(GraphBuilder& b, TensorId x, int64_t from, int64_t to);
TensorId SwapLastAxes(GraphBuilder& b, TensorId x);
TensorId BroadcastTo(GraphBuilder& b, TensorId x, const SizeList& shape);
TensorId Tile(GraphBuilder& b, TensorId x, const SizeList& repeats);

// x[begin:end:step] along one axis, as in Python.
TensorId SliceAxis(GraphBuilder& b, TensorId x, int64_t axis, const Size& begin, const Size& end, int64_t step = 1);
inline TensorId Reverse(GraphBuilder& b, TensorId x, int64_t axis) { return SliceAxis(b, x, axis, -1, INT64_MIN, -1); }
// One size may be -1.
TensorIds Split(GraphBuilder& b, TensorId x, int64_t axis, SizeList sizes);
TensorId Concat(GraphBuilder& b, const TensorIds& parts, int64_t axis);
TensorId Gather(GraphBuilder& b, TensorId x, TensorId indices, int64_t axis);

enum class Border : uint8_t { kConstant, kEdge, kReflect, kSymmetric, kWrap };
// Negative padding crops. Without a `filling`, a constant border is 0.
TensorId Pad(GraphBuilder& b, TensorId x, const SizeList& before, const SizeList& after,
             Border border = Border::kConstant, std::optional<TensorId> filling = std::nullopt);

// On NHWC. With `channels_first`, the depth is (channel, row, column), not (row, column, channel).
TensorId DepthToSpace(GraphBuilder& b, TensorId x, int64_t block, bool channels_first);
TensorId SpaceToDepth(GraphBuilder& b, TensorId x, int64_t block, bool channels_first);
// `margins` holds before and after for each blocked axis.
TensorId SpaceToBatch(GraphBuilder& b, TensorId x, const Shape& blocks, const SizeList& margins);
TensorId BatchToSpace(GraphBuilder& b, TensorId x, const Shape& blocks, const SizeList& margins);

// 0, 1, ..., count - 1 as int64, followed by so many axes of size 1.
TensorId Positions(GraphBuilder& b, const Size& count, int64_t later_axes = 0);
// `on` where the position along a new axis of this size is the index, and `off` elsewhere.
TensorId OneHot(GraphBuilder& b, TensorId indices, const Size& size, int64_t axis, TensorId off, TensorId on);
// Fails if a table with an entry for each of so many cells along an axis would be too large.
bool IsListable(GraphBuilder& b, const Size& cells);

}  // namespace hone
