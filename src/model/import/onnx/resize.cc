// ONNX's Resize and Upsample.
#include <cmath>

#include "src/model/builder/size_arithmetic.h"
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/onnx/node.h"

namespace hone {
namespace {

using Call = const OnnxNode&;

struct ResizedAxis {
  int64_t axis;
  Size size;
  float scale;  // 0 where the file gives the size.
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

// floor(size * scale), in float32.
Size Scaled(GraphBuilder& b, const Size& size, float scale) {
  const TensorId product = b.Binary(Opcode::kMul, b.SizeAs(DType::kFloat32, size), b.Scalar(DType::kFloat32, scale));
  const SizeList scaled = ReadSizes(b, b.Convert(b.Map(product, Floor), DType::kInt64));
  return scaled.empty() ? 1 : scaled[0];
}

std::vector<ResizedAxis> ResizedAxes(Call n) {
  const SizeList shape = n.b.shape(n.in(0));
  const Shape axes = n.Ints("axes", Iota(std::ssize(shape)));
  const size_t scales_input = IsEarlyForm(n) ? 1 : 2;
  const SizeList sizes = n.has(3) ? n.Sizes(3) : SizeList();
  std::vector<float> scales = n.Numbers("scales").value_or(Array({DType::kFloat32, {0}})).Floats();
  if (n.Has("height_scale")) scales = {1, 1, n.Float("height_scale", 1), n.Float("width_scale", 1)};
  if (sizes.empty() && n.has(scales_input)) scales = n.Known(scales_input).Floats();
  if ((sizes.empty() ? scales.size() : sizes.size()) != axes.size())
    n.b.Fail(Invalid("it needs a scale or a size for each axis"));

  std::vector<ResizedAxis> resized;
  for (size_t i = 0; i < axes.size() && n.b.ok(); ++i) {
    const std::optional<int64_t> axis = ResolveAxis(n.b, axes[i], std::ssize(shape));
    if (!axis) break;
    if (sizes.empty() ? scales[i] == 1 : sizes[i] == shape[*axis]) continue;
    const Size to = sizes.empty() ? Scaled(n.b, shape[*axis], scales[i]) : sizes[i];
    if (n.b.Require(Within(to, 0, kMaxResize) && AtMost(Lesser(to, 1), shape[*axis]), "an output size of ", to,
                    " is out of range or too large"))
      resized.push_back({*axis, to, sizes.empty() ? scales[i] : 0});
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
SourceOfCell SourceOf(const std::string& mode, const ResizedAxis& axis) {
  return [=](Expr index, Expr from, Expr to) {
    const op::Resize resize = {.mode = ModeOfResize(mode).value_or(op::Resize::kHalfPixel),
                               .axes = {{{axis.size, axis.scale}}}};
    if (ModeOfResize(mode)) return resize.Source(0, index, from, to);
    const Expr scale = axis.scale == 0 ? to / from : index.Constant(axis.scale);
    if (mode == "tf_half_pixel_for_nn") return (index + 0.5) / scale;
    return resize.Source(0, index, from, to) + from / 2 * (1 - to / (scale * from));
  };
}

SourceOfCell NearestSourceOf(Call n, const ResizedAxis& axis) {
  const std::string rounding = !IsEarlyForm(n) ? NearestMode(n) : axis.scale < 1 ? "ceil" : "floor";
  return [rounding, source = SourceOf(CoordinateMode(n), axis)](Expr index, Expr from, Expr to) {
    const Expr at = source(index, from, to);
    if (rounding == "floor") return Floor(at);
    if (rounding == "ceil") return Ceil(at);
    return rounding == "round_prefer_ceil" ? Floor(at + 0.5) : Ceil(at - 0.5);
  };
}

// Interpolates along `rows.axis` and the axis after it.
TensorId ResizePlane(GraphBuilder& b, op::Resize::Mode mode, TensorId x, const ResizedAxis& rows,
                     const ResizedAxis& columns) {
  const op::Resize resize = {.mode = mode, .axes = {{{rows.size, rows.scale}, {columns.size, columns.scale}}}};
  if (b.rank(x) == 4 && rows.axis == 2) return MoveAxis(b, b.Add(resize, {MoveAxis(b, x, 1, -1)}), -1, 1);
  SizeList shape = b.shape(x);
  const TensorId image = b.Reshape(
      x, {Product(shape, 0, rows.axis), shape[rows.axis], shape[rows.axis + 1], Product(shape, rows.axis + 2)});
  shape[rows.axis] = rows.size;
  shape[rows.axis + 1] = columns.size;
  return b.Reshape(b.Add(resize, {image}), shape);
}

TensorId Resize(Call n) {
  GraphBuilder& b = n.b;
  const std::string mode = n.Choice("mode", {"nearest", "linear", "bilinear"});
  CoordinateMode(n);
  NearestMode(n);
  n.Choice("keep_aspect_ratio_policy", {"stretch"});
  n.Expect("antialias", 0);
  // These, and the region, are for modes that have been refused.
  n.Ignore({"cubic_coeff_a", "exclude_outside", "extrapolation_value"});
  if (!IsEarlyForm(n)) n.IgnoreInput(1);
  if (!b.ok()) return kNoTensor;
  if (mode != "nearest" && b.dtype(n.in(0)) == DType::kFloat64)
    return b.Fail(Unsupported("it is not defined on float64"));
  const std::vector<ResizedAxis> axes = ResizedAxes(n);
  TensorId x = n.in(0);
  if (mode == "nearest") {  // Inner axes first, so that the later, larger steps copy long runs.
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis)
      x = ResizeNearest(b, x, axis->axis, axis->size, NearestSourceOf(n, *axis));
    return x;
  }
  x = b.Convert(x, DType::kFloat32);
  const std::optional<op::Resize::Mode> plane_mode = ModeOfResize(CoordinateMode(n));
  for (size_t i = 0; i < axes.size() && b.ok(); ++i) {
    if (!plane_mode) {
      x = ResizeLinear(b, x, axes[i].axis, axes[i].size, SourceOf(CoordinateMode(n), axes[i]));
    } else if (i + 1 < axes.size() && axes[i + 1].axis == axes[i].axis + 1) {
      x = ResizePlane(b, *plane_mode, x, axes[i], axes[i + 1]);
      ++i;
    } else if (const TensorId plane = Unsqueeze(b, x, {axes[i].axis + 1}); b.ok()) {
      x = Squeeze(b,
                  ResizePlane(b, *plane_mode, plane, axes[i], {axes[i].axis + 1, 1, axes[i].scale == 0 ? 0.0F : 1.0F}),
                  {axes[i].axis + 1});
    }
  }
  return b.Convert(x, b.dtype(n.in(0)));
}

}  // namespace

void AddOnnxResize(OnnxConverters& c) {
  c.Add("Resize", Resize);
  c.Add("Upsample", Resize);
}

}  // namespace hone
