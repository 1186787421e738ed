// ONNX's Resize and Upsample.
#include <cmath>

#include "src/model/builder/size_arithmetic.h"
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/resampling.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/onnx/node.h"

namespace hone {
namespace {

using Call = const OnnxNode&;

struct ResizedAxis {
  int64_t axis;
  Size size;
  TensorId scale;
  // The same as op::Resize takes it: 0 where it is the ratio of the two sizes. Nothing if only a run knows it.
  std::optional<float> fixed_scale;
};

// Upsample, and Resize in opset 10, have only scales and no coordinate modes.
bool IsEarlyForm(Call n) { return n.opset <= 10; }

std::string CoordinateMode(Call n) {
  return n.Choice("coordinate_transformation_mode",
                  {IsEarlyForm(n) ? "asymmetric" : "half_pixel", "asymmetric", "pytorch_half_pixel", "align_corners",
                   "tf_half_pixel_for_nn", "half_pixel_symmetric"});
}

std::string NearestMode(Call n) {
  return n.Choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
}

// round(size * scale), in float32.
Size Scaled(GraphBuilder& b, const Size& size, TensorId scale, Expr (*round)(Expr)) {
  const TensorId product = b.Binary(Opcode::kMul, b.SizeAs(DType::kFloat32, size), scale);
  const SizeList scaled = ReadSizes(b, b.Convert(b.Map(product, round), DType::kInt64));
  return scaled.empty() ? 1 : scaled[0];
}

// One element of a list. It is a constant where the list is joined of parts, and that part is one.
TensorId ElementOf(GraphBuilder& b, TensorId list, int64_t index) {
  if (const auto joined = b.MadeBy<op::Concat>(list)) {
    for (const TensorId part : joined->inputs) {
      const int64_t length = b.Fixed(b.shape(part)[0]);
      if (index < length) return ElementOf(b, part, index);
      index -= length;
    }
  }
  return b.Reshape(SliceAxis(b, list, 0, index, index + 1), {});
}

ResizedAxis ByScale(Call n, int64_t axis, TensorId scale, Expr (*round)(Expr)) {
  const std::optional<Array> known = n.b.Value(scale);
  const Size from = n.b.shape(n.in(0))[axis];
  if (!known) return {axis, Scaled(n.b, from, scale, round), scale, std::nullopt};
  const float fixed = known->FloatAt(0);
  return {axis, fixed == 1 ? from : Scaled(n.b, from, n.b.Scalar(DType::kFloat32, fixed), round), scale, fixed};
}

std::vector<ResizedAxis> ByScales(Call n, const Shape& axes) {
  GraphBuilder& b = n.b;
  std::optional<Array> attribute = n.Numbers("scales");
  if (n.Has("height_scale"))
    attribute = Array::FromFloats({4}, {1, 1, n.Float("height_scale", 1), n.Float("width_scale", 1)});
  const size_t input = IsEarlyForm(n) ? 1 : 2;
  const TensorId scales = n.has(input) ? n.in(input) : b.Constant(attribute.value_or(Array()));
  if (HasRank(b, scales, 1))
    b.Require(Same(b.shape(scales)[0], std::ssize(axes)), "it needs a scale or a size for each axis");
  std::vector<ResizedAxis> resized;
  for (int64_t i = 0; i < std::ssize(axes) && b.ok(); ++i)
    resized.push_back(ByScale(n, axes[i], ElementOf(b, b.Convert(scales, DType::kFloat32), i), Floor));
  return resized;
}

std::vector<ResizedAxis> BySizes(Call n, const Shape& axes, const SizeList& sizes, const std::string& policy) {
  GraphBuilder& b = n.b;
  if (sizes.size() != axes.size()) b.Fail(Invalid("it needs a scale or a size for each axis"));
  std::vector<ResizedAxis> resized;
  for (size_t i = 0; i < axes.size() && b.ok(); ++i) {
    const TensorId from = b.SizeAs(DType::kFloat32, b.shape(n.in(0))[axes[i]]);
    resized.push_back({axes[i], sizes[i], b.Binary(Opcode::kDiv, b.SizeAs(DType::kFloat32, sizes[i]), from), 0});
  }
  if (policy == "stretch" || resized.empty()) return resized;
  // All axes take the one scale at which the result just fits into the sizes, or just covers them.
  TensorId scale = resized[0].scale;
  for (const ResizedAxis& each : resized)
    scale = b.Binary(policy == "not_larger" ? Opcode::kMin : Opcode::kMax, scale, each.scale);
  for (ResizedAxis& each : resized) each = ByScale(n, each.axis, scale, [](Expr x) { return Floor(x + 0.5); });
  return resized;
}

std::vector<ResizedAxis> ResizedAxes(Call n) {
  const SizeList shape = n.b.shape(n.in(0));
  Shape axes = n.Ints("axes", Iota(std::ssize(shape)));
  for (int64_t& axis : axes) axis = ResolveAxis(n.b, axis, std::ssize(shape)).value_or(0);
  const std::string policy = n.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const SizeList sizes = n.has(3) ? n.Sizes(3) : SizeList();
  if (std::set(axes.begin(), axes.end()).size() != axes.size()) n.b.Fail(Invalid("it names an axis twice"));
  if (!n.b.ok()) return {};
  std::vector<ResizedAxis> resized = sizes.empty() ? ByScales(n, axes) : BySizes(n, axes, sizes, policy);
  std::erase_if(resized, [&](const ResizedAxis& each) {
    return each.size == shape[each.axis] && (each.fixed_scale == 0 || each.fixed_scale == 1);
  });
  for (const ResizedAxis& each : resized) {
    n.b.Require(Within(each.size, 0, kMaxResize) && AtMost(Lesser(each.size, 1), shape[each.axis]),
                "an output size of ", each.size, " is out of range or too large");
  }
  std::ranges::sort(resized, {}, &ResizedAxis::axis);
  return resized;
}

// Nothing for the modes that op::Resize lacks.
std::optional<op::Resize::Mode> ModeOfResize(const std::string& mode) {
  if (mode == "half_pixel") return op::Resize::kHalfPixel;
  if (mode == "asymmetric") return op::Resize::kAsymmetric;
  if (mode == "pytorch_half_pixel") return op::Resize::kPytorchHalfPixel;
  return mode == "align_corners" ? std::optional(op::Resize::kAlignCorners) : std::nullopt;
}

// In float32, as onnxruntime computes it, because nearest cells differ at ties otherwise.
Resampling ResamplingOf(Call n, const ResizedAxis& axis) {
  const auto source = [mode = CoordinateMode(n)](Expr index, Expr from, Expr to, Expr scale) {
    if (mode == "asymmetric") return index / scale;
    if (mode == "tf_half_pixel_for_nn") return (index + 0.5) / scale;
    if (mode == "align_corners") return Select(1 < to, index * (from - 1) / (to - 1), index.Constant(0));
    const Expr centered = (index + 0.5) / scale - 0.5;
    if (mode == "pytorch_half_pixel") return Select(1 < to, centered, index.Constant(0));
    return mode == "half_pixel" ? centered : centered + from / 2 * (1 - to / (scale * from));
  };
  return {axis.axis, axis.size, axis.scale, source};
}

Resampling ToNearestCells(Call n, const ResizedAxis& axis) {
  Resampling resampling = ResamplingOf(n, axis);
  resampling.source = [is_early = IsEarlyForm(n), rounding = NearestMode(n), source = resampling.source](
                          Expr index, Expr from, Expr to, Expr scale) {
    const Expr at = source(index, from, to, scale);
    if (is_early) return Select(scale < 1, Ceil(at), Floor(at));
    if (rounding == "floor") return Floor(at);
    if (rounding == "ceil") return Ceil(at);
    return rounding == "round_prefer_ceil" ? Floor(at + 0.5) : Ceil(at - 0.5);
  };
  return resampling;
}

// A triangle, or Keys's cubic.
ResamplingFilter FilterOf(Call n, bool is_cubic) {
  const auto cubic = [a = n.Float("cubic_coeff_a", -0.75F)](Expr d) {
    const Expr near = ((a + 2) * d - (a + 3)) * d * d + 1;
    const Expr far = (((d - 5) * d + 8) * d - 4) * a;
    return Select(d < 1, near, Select(d < 2, far, d.Constant(0)));
  };
  ResamplingFilter filter = {1, [](Expr d) { return Max(1 - d, 0); }, n.Flag("antialias"), n.Flag("exclude_outside")};
  if (is_cubic) filter = {2, cubic, filter.antialiases, filter.excludes_outside};
  return filter;
}

// Interpolates along `rows.axis` and the axis after it.
TensorId ResizePlane(GraphBuilder& b, op::Resize::Mode mode, TensorId x, const ResizedAxis& rows,
                     const ResizedAxis& columns) {
  const op::Resize resize = {
      .mode = mode,
      .axes = {{{rows.size, rows.fixed_scale.value_or(0)}, {columns.size, columns.fixed_scale.value_or(0)}}}};
  if (b.rank(x) == 4 && rows.axis == 2) return MoveAxis(b, b.Add(resize, {MoveAxis(b, x, 1, -1)}), -1, 1);
  SizeList shape = b.shape(x);
  const TensorId image = b.Reshape(
      x, {Product(shape, 0, rows.axis), shape[rows.axis], shape[rows.axis + 1], Product(shape, rows.axis + 2)});
  shape[rows.axis] = rows.size;
  shape[rows.axis + 1] = columns.size;
  return b.Reshape(b.Add(resize, {image}), shape);
}

TensorId ResizeLinearly(Call n, TensorId x, const std::vector<ResizedAxis>& axes) {
  GraphBuilder& b = n.b;
  const bool has_fixed_scales =
      std::ranges::all_of(axes, [](const ResizedAxis& each) { return each.fixed_scale.has_value(); });
  const std::optional<op::Resize::Mode> plane_mode = has_fixed_scales ? ModeOfResize(CoordinateMode(n)) : std::nullopt;
  for (size_t i = 0; i < axes.size() && b.ok(); ++i) {
    if (!plane_mode) {
      x = ResizeLinear(b, x, ResamplingOf(n, axes[i]));
    } else if (i + 1 < axes.size() && axes[i + 1].axis == axes[i].axis + 1) {
      x = ResizePlane(b, *plane_mode, x, axes[i], axes[i + 1]);
      ++i;
    } else if (const TensorId plane = Unsqueeze(b, x, {axes[i].axis + 1}); b.ok()) {
      const ResizedAxis one_column = {axes[i].axis + 1, 1, kNoTensor, axes[i].fixed_scale == 0 ? 0.0F : 1.0F};
      x = Squeeze(b, ResizePlane(b, *plane_mode, plane, axes[i], one_column), {axes[i].axis + 1});
    }
  }
  return x;
}

TensorId Resize(Call n) {
  GraphBuilder& b = n.b;
  const std::string mode = n.Choice("mode", {"nearest", "linear", "bilinear", "cubic"});
  CoordinateMode(n);
  NearestMode(n);
  const ResamplingFilter filter = FilterOf(n, mode == "cubic");
  n.Ignore({"extrapolation_value"});  // It, and the region, are for a mode that has been refused.
  if (!IsEarlyForm(n)) n.IgnoreInput(1);
  if (!b.ok()) return kNoTensor;
  const DType dtype = b.dtype(n.in(0));
  if (mode != "nearest" && dtype == DType::kFloat64) return b.Fail(Unsupported("it is not defined on float64"));
  const std::vector<ResizedAxis> axes = ResizedAxes(n);
  TensorId x = n.in(0);
  if (mode == "nearest") {  // Inner axes first, so that the later, larger steps copy long runs.
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) x = ResizeNearest(b, x, ToNearestCells(n, *axis));
    return x;
  }
  x = b.Convert(x, DType::kFloat32);
  if (mode != "cubic" && !filter.antialiases) return b.Convert(ResizeLinearly(n, x, axes), dtype);
  // Pictures of bytes are resized as Pillow does it: along rows first, and rounded after each axis.
  for (auto axis = axes.rbegin(); axis != axes.rend() && !IsFloat(dtype); ++axis) {
    x = b.Map(ResizeWithFilter(b, x, ResamplingOf(n, *axis), filter), [&](Expr value) {
      return Clamped(Floor(value + 0.5), static_cast<double>(Lowest(dtype)), static_cast<double>(Highest(dtype)));
    });
  }
  for (auto axis = axes.begin(); axis != axes.end() && IsFloat(dtype); ++axis)
    x = ResizeWithFilter(b, x, ResamplingOf(n, *axis), filter);
  return b.Convert(x, dtype);
}

}  // namespace

void AddOnnxResize(OnnxConverters& c) {
  c.Add("Resize", Resize);
  c.Add("Upsample", Resize);
}

}  // namespace hone
