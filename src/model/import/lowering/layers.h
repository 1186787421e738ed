// Network layers of both formats, written with hone's few operators. Images are NHWC. Failures go to the builder.
#pragma once

#include "src/model/builder/builder.h"

namespace hone {

// Fails unless the window's numbers are in a range where arithmetic on them is safe.
bool IsSane(GraphBuilder& b, const Window& window);

// `weights` are [O,KH,KW,C/groups]. Without a bias, adds zeros.
TensorId Conv(GraphBuilder& b, const op::Conv& conv, TensorId x, TensorId weights, std::optional<TensorId> bias);
// `weights` are [O,C], and x is [...,C].
TensorId Dense(GraphBuilder& b, TensorId x, TensorId weights, std::optional<TensorId> bias);
// numpy's matmul. Constant weights on either side make it a task.
TensorId MatMul(GraphBuilder& b, TensorId left, TensorId right);

// Bytes that may arrive at run time, and their int32 zero points, which broadcast against them but not along the depth.
struct Bytes {
  TensorId values;
  std::optional<TensorId> zero_points;
};
// In int32. REQUIRES: both have two axes or more.
TensorId MatMulOfBytes(GraphBuilder& b, const Bytes& left, const Bytes& right);
// The same for a convolution without groups, whose image has one zero point and whose filters may each have one.
// REQUIRES: the filters' shape is known. The window's taps are few, since each takes a node.
TensorId ConvOfBytes(GraphBuilder& b, Window window, const Bytes& image, const Bytes& filters);
// Rewrites one spatial axis of a transposed convolution's weights as [stride, taps], the taps in the order in which a
// plain convolution meets them. Output q * stride + r of the full result is the sum over t of x[q - t] * w[r + t *
// stride].
TensorId SplitIntoPhases(GraphBuilder& b, TensorId weights, int64_t axis, const SizedWindowAxis& window);
// `weights` are [O,KH,KW,C/groups]. The output starts `pad_before` cells into the full result, and has `size` cells.
TensorId TransposedConv(GraphBuilder& b, const Window& window, int64_t groups, const SizeList& size, TensorId x,
                        TensorId weights, std::optional<TensorId> bias);

// An average counts the cells in the image, and those in the `counted` padding around it.
TensorId Pool(GraphBuilder& b, op::Pool::Kind kind, const Window& window, TensorId x, const Window& counted = {});
// For each cell of `maxima`, which a pool with this window has made of x, the first tap that holds it. Taps count row
// by row, as int32.
TensorId TapsOfMaxima(GraphBuilder& b, const Window& window, TensorId x, TensorId maxima);

TensorId Reduce(GraphBuilder& b, op::Reduce::Kind kind, TensorId x, const Shape& axes, bool keep_axes = true);
// With `exclusive`, a cell is no part of its own sum.
TensorId CumulativeSum(GraphBuilder& b, TensorId x, int64_t axis, bool exclusive, bool reverse);
TensorId ArgExtreme(GraphBuilder& b, op::ArgExtreme arg, TensorId x, bool keep_axis);

TensorId Softmax(GraphBuilder& b, TensorId x, const Shape& axes, bool logarithm = false, float beta = 1);

// (x - mean) * inverse_deviation over `axes`.
struct Standardized {
  TensorId value;
  TensorId mean;
  TensorId inverse_deviation;
};
Standardized Standardize(GraphBuilder& b, TensorId x, const Shape& axes, float epsilon);

// x over the root of its mean square along `axes`.
TensorId NormalizeByRms(GraphBuilder& b, TensorId x, const Shape& axes, float epsilon);

}  // namespace hone
