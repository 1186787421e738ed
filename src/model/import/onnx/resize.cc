// ONNX's Resize and Upsample.
#include <cmath>

#include "src/model/graph/functions.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/onnx/node.h"

namespace hone {
namespace {

using Call = const OnnxNode&;

struct ResizedAxis {
  int64_t axis;
  int64_t from;
  int64_t to;
  float scale;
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

std::vector<ResizedAxis> ResizedAxes(Call n) {
  const Shape shape = n.b.shape(n.in(0));
  const Shape axes = n.Ints("axes", Iota(std::ssize(shape)));
  const size_t scales_input = IsEarlyForm(n) ? 1 : 2;
  const Shape sizes = n.has(3) ? n.Ints(3) : Shape();
  std::vector<float> scales = n.Numbers("scales").value_or(Array({DType::kFloat32, {0}})).Floats();
  if (n.Has("height_scale")) scales = {1, 1, n.Float("height_scale", 1), n.Float("width_scale", 1)};
  if (sizes.empty() && n.has(scales_input)) scales = n.Known(scales_input).Floats();
  if ((sizes.empty() ? scales.size() : sizes.size()) != axes.size())
    n.b.Fail(Invalid("it needs a scale or a size for each axis"));

  std::vector<ResizedAxis> resized;
  for (size_t i = 0; i < axes.size() && n.b.ok(); ++i) {
    const std::optional<int64_t> axis = ResolveAxis(n.b, axes[i], std::ssize(shape));
    if (!axis) break;
    const auto from = static_cast<float>(shape[*axis]);
    const float scale = sizes.empty() ? scales[i] : static_cast<float>(sizes[i]) / from;
    const float to = sizes.empty() ? std::floor(from * scale) : static_cast<float>(sizes[i]);
    if (!(to >= 1 && to <= kMaxResize && from >= 1))
      n.b.Fail(Invalid("an output size of ", to, " is out of range or too large"));
    if (n.b.ok() && scale != 1) resized.push_back({*axis, shape[*axis], static_cast<int64_t>(to), scale});
  }
  std::ranges::sort(resized, {}, &ResizedAxis::axis);
  return resized;
}

// In float32, as onnxruntime computes it, because nearest cells differ at ties otherwise.
float SourceOf(const std::string& mode, const ResizedAxis& axis, int64_t index) {
  const auto x = static_cast<float>(index);
  const auto from = static_cast<float>(axis.from);
  const auto to = static_cast<float>(axis.to);
  const float half_pixel = (x + 0.5F) / axis.scale - 0.5F;
  if (mode == "half_pixel") return half_pixel;
  if (mode == "asymmetric") return x / axis.scale;
  if (mode == "pytorch_half_pixel") return axis.to > 1 ? half_pixel : 0;
  if (mode == "align_corners") return axis.to > 1 ? x * (from - 1) / (to - 1) : 0;
  if (mode == "tf_half_pixel_for_nn") return (x + 0.5F) / axis.scale;
  return half_pixel + from / 2 * (1 - to / (axis.scale * from));
}

float NearestCell(const std::string& rounding, float at) {
  if (rounding == "floor") return std::floor(at);
  if (rounding == "ceil") return std::ceil(at);
  return rounding == "round_prefer_ceil" ? std::floor(at + 0.5F) : std::ceil(at - 0.5F);
}

Coordinates CoordinatesOf(Call n, const ResizedAxis& axis, bool nearest) {
  const std::string mode = CoordinateMode(n);
  const std::string rounding = !IsEarlyForm(n) ? NearestMode(n) : axis.scale < 1 ? "ceil" : "floor";
  Coordinates coordinates;
  for (int64_t i = 0; i < axis.to; ++i)
    coordinates.push_back(nearest ? NearestCell(rounding, SourceOf(mode, axis, i)) : SourceOf(mode, axis, i));
  return coordinates;
}

// Interpolates along `rows.axis` and the axis after it.
TensorId ResizePlane(Call n, TensorId x, const ResizedAxis& rows, const Coordinates& columns) {
  GraphBuilder& b = n.b;
  const Coordinates row_coordinates = CoordinatesOf(n, rows, false);
  if (b.rank(x) == 4 && rows.axis == 2)
    return MoveAxis(b, ResizeBilinear(b, MoveAxis(b, x, 1, -1), row_coordinates, columns), -1, 1);
  Shape shape = b.shape(x);
  const TensorId image =
      b.Reshape(x, {Product(shape, 0, rows.axis), rows.from, shape[rows.axis + 1], Product(shape, rows.axis + 2)});
  shape[rows.axis] = rows.to;
  shape[rows.axis + 1] = std::ssize(columns);
  return b.Reshape(ResizeBilinear(b, image, row_coordinates, columns), shape);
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
      x = ResizeNearest(b, x, axis->axis, CoordinatesOf(n, *axis, true));
    return x;
  }
  x = b.Convert(x, DType::kFloat32);
  for (size_t i = 0; i < axes.size() && b.ok(); ++i) {
    if (i + 1 < axes.size() && axes[i + 1].axis == axes[i].axis + 1) {
      x = ResizePlane(n, x, axes[i], CoordinatesOf(n, axes[i + 1], false));
      ++i;
    } else if (const TensorId plane = Unsqueeze(b, x, {axes[i].axis + 1}); b.ok()) {
      x = Squeeze(b, ResizePlane(n, plane, axes[i], {0}), {axes[i].axis + 1});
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
