#include "src/model/import/lowering/volumes.h"

#include <algorithm>

#include "src/base/arithmetic.h"
#include "src/base/status.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/shaping.h"

namespace hone {

TensorId ConvOfVolumes(GraphBuilder& b, const SizedWindowAxis& depth, int64_t groups, TensorId x, TensorId weights,
                       std::optional<TensorId> filling,
                       const std::function<TensorId(TensorId planes, TensorId weights)>& in_planes) {
  constexpr int64_t kDeepestWindow = 256;  // Each of its planes takes a node.
  if (!HasRank(b, x, 5) || !HasRank(b, weights, 5)) return kNoTensor;
  const Shape filter = b.Fixed(b.shape(weights));
  const SizeList volume = b.shape(x);
  if (depth.kernel > kDeepestWindow)
    b.Fail(Unsupported("its window is ", depth.kernel, " planes deep; the limit is ", kDeepestWindow));
  const Size padded_depth = volume[1] + depth.pad_before + depth.pad_after;
  b.Require(AtMost(depth.extent(), padded_depth), "its window spans ", depth.extent(),
            " cells, but the padded input has only ", padded_depth);
  if (!b.Require(Within(groups, 1, kMaxTensorBytes) && Same(volume[4], Size(filter[4]) * groups), "its weights map ",
                 filter[4], " channels a group, which does not fit ", volume[4], " input channels in ", groups,
                 " groups"))
    return kNoTensor;

  const Size planes = depth.Outputs(volume[1]);
  const TensorId padded =
      Pad(b, x, {0, depth.pad_before, 0, 0, 0}, {0, depth.pad_after, 0, 0, 0}, Border::kConstant, filling);
  SizeList by_group = {volume[0] * planes, volume[2], volume[3], groups, filter[4]};
  if (groups == 1) by_group.erase(by_group.begin() + 3);
  TensorIds taps;
  for (int64_t tap = 0; tap < depth.kernel; ++tap) {
    const op::Slice slice = {{0, tap * depth.dilation, 0, 0, 0},
                             {1, depth.stride, 1, 1, 1},
                             {volume[0], planes, volume[2], volume[3], volume[4]}};
    taps.push_back(b.Reshape(b.Add(slice, {padded}), by_group));
  }
  const int64_t channels = depth.kernel * filter[4];
  const TensorId images = b.Reshape(Concat(b, taps, -1), {by_group[0], volume[2], volume[3], groups * channels});
  const TensorId y =
      in_planes(images, b.Reshape(MoveAxis(b, weights, 1, 3), {filter[0], filter[2], filter[3], channels}));
  if (!b.ok()) return kNoTensor;
  return b.Reshape(y, {volume[0], planes, b.shape(y)[1], b.shape(y)[2], b.shape(y)[3]});
}

// Along the depth it is a plain convolution, which makes all the phases of the stride as channels.
TensorId TransposedConvOfVolumes(GraphBuilder& b, const VolumeWindow& window, int64_t groups, const SizeList& size,
                                 TensorId x, TensorId weights, std::optional<TensorId> bias) {
  if (!HasRank(b, x, 5) || !HasRank(b, weights, 5) ||
      !b.Require(Holds(groups >= 1) && Within(size[0], 1, kMaxTensorBytes),
                 "its groups or its output size are out of range"))
    return kNoTensor;
  const SizedWindowAxis& w = window.depth;
  const Shape filter = b.Fixed(b.shape(weights));
  const int64_t outputs = filter[0] / groups;
  const int64_t taps = CeilDiv(w.extent(), w.stride);
  const SizedWindowAxis plain = {.kernel = taps,
                                 .pad_before = taps - 1,
                                 .pad_after = Greater(CeilDivide(w.pad_before + size[0], w.stride) - b.shape(x)[1], 0)};
  weights = SplitIntoPhases(b, b.Reshape(weights, {groups, outputs, filter[1], filter[2], filter[3], filter[4]}), 2, w);
  weights = ReshapeInferring(b, MoveAxis(b, weights, 2, 1), {-1, taps, filter[2], filter[3], filter[4]});
  if (bias) bias = ReshapeInferring(b, BroadcastTo(b, b.Reshape(*bias, {groups, 1, outputs}), {w.stride, 1}), {-1});
  const TensorId y = ConvOfVolumes(b, plain, groups, x, weights, std::nullopt, [&](TensorId planes, TensorId arranged) {
    return TransposedConv(b, window.plane, groups, size.Part(1, 3), planes, arranged, bias);
  });
  if (!b.ok()) return kNoTensor;
  const SizeList made = b.shape(y);
  const TensorId phases = b.Reshape(y, {made[0], made[1], made[2], made[3], groups, w.stride, outputs});
  const TensorId whole =
      b.Reshape(MoveAxis(b, phases, 5, 2), {made[0], made[1] * w.stride, made[2], made[3], filter[0]});
  return SliceAxis(b, whole, 1, w.pad_before, w.pad_before + size[0]);
}

// First within each plane. Then the planes are the rows of an image.
TensorId PoolOfVolumes(GraphBuilder& b, op::Pool::Kind kind, const VolumeWindow& window, TensorId x,
                       const VolumeWindow& counted) {
  if (!HasRank(b, x, 5)) return kNoTensor;
  const SizeList in = b.shape(x);
  const TensorId planes =
      Pool(b, kind, window.plane, b.Reshape(x, {in[0] * in[1], in[2], in[3], in[4]}), counted.plane);
  if (!b.ok()) return kNoTensor;
  const SizeList plane = b.shape(planes);
  const TensorId rows = b.Reshape(planes, {in[0], in[1], plane[1] * plane[2], in[4]});
  const TensorId y = Pool(b, kind, {window.depth, {}}, rows, {counted.depth, {}});
  return b.ok() ? b.Reshape(y, {in[0], b.shape(y)[1], plane[1], plane[2], in[4]}) : kNoTensor;
}

}  // namespace hone
