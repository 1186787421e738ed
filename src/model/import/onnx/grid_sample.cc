// ONNX's GridSample, as one gather for each cell that a sample blends.
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/onnx/node.h"

namespace hone {
namespace {

using Call = const OnnxNode&;

// One of the cells along one axis that a sample blends.
struct Tap {
  TensorId index;
  TensorId weight;
};

// Keys' cubic kernel, with a = -0.75.
Expr CubicWeight(Expr distance) {
  constexpr double kA = -0.75;
  const Expr near = (distance * (kA + 2) - (kA + 3)) * distance * distance + 1;
  const Expr far = ((distance * kA - 5 * kA) * distance + 8 * kA) * distance - 4 * kA;
  return Select(distance < 1, near, far);
}

struct Sampling {
  std::string mode;
  std::string padding;
  bool align_corners;

  int taps() const { return mode == "nearest" ? 1 : mode.ends_with("linear") ? 2 : 4; }

  // Far outside, float32 cannot tell a cell from its neighbour, and the weights would not add up to 1. This gives a
  // coordinate near the image that has the same sample.
  Expr BroughtNear(Expr coordinate) const {
    constexpr double kPeriodOfReflection = 4;
    constexpr double kAllTapsOutside = 8;  // Even for an image of one cell.
    if (padding != "reflection") return ClampedKeepingNan(coordinate, -kAllTapsOutside, kAllTapsOutside);
    return coordinate - Round(coordinate / kPeriodOfReflection) * kPeriodOfReflection;
  }

  // From -1 and 1 at the edges to cells.
  Expr Position(Expr coordinate, Expr size) const {
    return align_corners ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
  }

  Expr Cell(Expr position, int tap) const {
    const int first = 1 - taps() / 2;
    return taps() == 1 ? Round(position) : Floor(position) + (first + tap);
  }

  Expr Index(Expr cell, Expr size) const {
    const Expr index = Cast(cell, DType::kInt32);
    const Expr cells = Cast(size, DType::kInt32);
    if (padding != "reflection") return Min(Max(index, 0), cells - 1);
    const Expr period = align_corners ? Max(2 * (cells - 1), 1) : 2 * cells;
    const Expr wrapped = FloorMod(index, period);
    return Min(wrapped, (align_corners ? period : period - 1) - wrapped);
  }

  Expr Weight(Expr position, Expr cell, Expr size) const {
    const Expr distance = Abs(position - cell);
    const Expr weight = taps() == 1 ? cell.Constant(1) : taps() == 2 ? 1 - distance : CubicWeight(distance);
    return padding == "zeros" ? Select(Equal(cell, Min(Max(cell, 0), size - 1)), weight, weight.Constant(0)) : weight;
  }
};

std::vector<Tap> TapsAlong(GraphBuilder& b, const Sampling& sampling, TensorId coordinates, const Size& cells) {
  const TensorId size = b.SizeAs(b.dtype(coordinates), cells);
  const TensorId position = b.Map(
      coordinates, size, [&](Expr x, Expr of_axis) { return sampling.Position(sampling.BroughtNear(x), of_axis); });
  std::vector<Tap> taps;
  for (int tap = 0; tap < sampling.taps(); ++tap) {
    const TensorId cell = b.Map(position, [&](Expr x) { return sampling.Cell(x, tap); });
    taps.push_back({b.Map(cell, size, [&](Expr x, Expr of_axis) { return sampling.Index(x, of_axis); }),
                    b.MapAll({position, cell, size},
                             [&](const std::vector<Expr>& in) { return sampling.Weight(in[0], in[1], in[2]); })});
  }
  return taps;
}

// Blends along the axis after those that `chosen` has an index for.
TensorId Blend(GraphBuilder& b, TensorId image, const std::vector<std::vector<Tap>>& axes, TensorIds chosen) {
  if (chosen.size() == axes.size()) return b.Add(op::GatherNd{1}, {image, Concat(b, chosen, -1)});
  const std::vector<Tap>& taps = axes[chosen.size()];
  std::optional<TensorId> sum;
  chosen.emplace_back();
  for (const Tap& tap : taps) {
    chosen.back() = tap.index;
    const TensorId share = b.Map(Blend(b, image, axes, chosen), tap.weight, [](Expr value, Expr weight) {
      return Select(Equal(weight, 0), weight, value * weight);
    });
    sum = sum ? b.Binary(Opcode::kAdd, *sum, share) : share;
  }
  return sum.value_or(kNoTensor);
}

// The grid's last axis has the coordinates, those of the image's last axis first.
TensorId GridSample(Call n) {
  GraphBuilder& b = n.b;
  const Sampling sampling = {n.Choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"}),
                             n.Choice("padding_mode", {"zeros", "border", "reflection"}), n.Flag("align_corners")};
  const SizeList shape = b.shape(n.in(0));
  const int64_t spatial_axes = std::ssize(shape) - 2;
  if (spatial_axes < 1 || spatial_axes > 3)
    return b.Fail(Unsupported("it has ", spatial_axes, " spatial axes, and hone handles 1 to 3"));
  if (!HasRank(b, n.in(1), std::ssize(shape))) return kNoTensor;
  if (!b.Require(Same(b.shape(n.in(1)).back(), spatial_axes), "its grid does not have a coordinate for each axis"))
    return kNoTensor;
  std::vector<std::vector<Tap>> axes;
  for (int64_t axis = 0; axis < spatial_axes; ++axis) {
    const TensorId coordinates = SliceAxis(b, n.in(1), -1, spatial_axes - 1 - axis, spatial_axes - axis);
    axes.push_back(TapsAlong(b, sampling, coordinates, shape[2 + axis]));
  }
  if (!IsReal(b.dtype(n.in(0)))) return b.Fail(Unsupported("it is not defined on ", Name(b.dtype(n.in(0)))));
  return MoveAxis(b, Blend(b, MoveAxis(b, n.in(0), 1, -1), axes, {}), -1, 1);
}

}  // namespace

void AddOnnxGridSample(OnnxConverters& c) {
  c.Add("GridSample", GridSample);
  c["com.microsoft.GridSample"] = c["GridSample"];
}

}  // namespace hone
