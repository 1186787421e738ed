// Convolutions and pools over three axes, on the kernels for two. Volumes are [N,D,H,W,C], and weights are
// [O,KD,KH,KW,C/groups]. Failures go to the builder.
#pragma once

#include <functional>
#include <optional>

#include "src/model/builder/builder.h"

namespace hone {

struct VolumeWindow {
  SizedWindowAxis depth;
  Window plane;
};

// Each plane of the output is one image of a batch, whose channels are those of all the planes in its window:
//
//   planes    p0 p1 p2 p3       images    p0|p1|p2   p1|p2|p3
//
// `in_planes` convolves those images with weights that have been arranged to suit. Padding is 0 without a `filling`.
TensorId ConvOfVolumes(GraphBuilder& b, const SizedWindowAxis& depth, int64_t groups, TensorId x, TensorId weights,
                       std::optional<TensorId> filling,
                       const std::function<TensorId(TensorId planes, TensorId weights)>& in_planes);

// As TransposedConv, with three sizes.
TensorId TransposedConvOfVolumes(GraphBuilder& b, const VolumeWindow& window, int64_t groups, const SizeList& size,
                                 TensorId x, TensorId weights, std::optional<TensorId> bias);

// As Pool.
TensorId PoolOfVolumes(GraphBuilder& b, op::Pool::Kind kind, const VolumeWindow& window, TensorId x,
                       const VolumeWindow& counted);

}  // namespace hone
