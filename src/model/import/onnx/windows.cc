// ONNX's convolutions and pools. Images are wrapped in transposes, which a pass later cancels.
#include <algorithm>

#include "src/model/graph/functions.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/lowering/volumes.h"
#include "src/model/import/onnx/node.h"

namespace hone {
namespace {

using Call = const OnnxNode&;
// One for each spatial axis of an image, so two or three.
using WindowAxes = std::vector<SizedWindowAxis>;

Window PlaneOf(const WindowAxes& axes) { return {axes[axes.size() - 2], axes.back()}; }
VolumeWindow VolumeOf(const WindowAxes& axes) { return {axes[0], PlaneOf(axes)}; }

// [N,C,W] or [N,C,H,W] as [N,H,W,C], and [N,C,D,H,W] as [N,D,H,W,C]. Weights go the same way.
TensorId ToImage(GraphBuilder& b, TensorId x) {
  if (b.rank(x) > 5) return b.Fail(Unsupported("it has ", b.rank(x) - 2, " spatial axes, and hone handles 1 to 3"));
  const TensorId moved = MoveAxis(b, x, 1, -1);
  const TensorId image = b.rank(x) == 3 ? Unsqueeze(b, moved, {1}) : moved;
  return HasRank(b, image, std::max<int64_t>(b.rank(x), 4)) ? image : kNoTensor;
}

TensorId FromImage(GraphBuilder& b, TensorId image, int64_t rank) {
  return MoveAxis(b, rank == 3 ? Squeeze(b, image, {1}) : image, -1, 1);
}

SizeList SpatialSizes(const GraphBuilder& b, TensorId image) { return b.shape(image).Part(1, b.rank(image) - 1); }

// An attribute with `lists` values for each spatial axis, as if there were at least two axes.
Shape PerAxis(Call n, const std::string& name, int64_t spatial_axes, int64_t absent, int64_t lists = 1) {
  Shape values = n.Ints(name, {});
  if (!values.empty() && std::ssize(values) != spatial_axes * lists) {
    n.b.Fail(Invalid("its attribute ", name, " has ", values.size(), " values for ", spatial_axes, " spatial axes"));
  }
  if (values.empty() || !n.b.ok()) return Shape(std::max<int64_t>(spatial_axes, 2) * lists, absent);
  for (int64_t list = 0; list < lists && spatial_axes == 1; ++list) values.insert(values.begin() + 2 * list, absent);
  return values;
}

std::string AutoPad(Call n) { return n.Choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}); }
bool PadsSame(Call n) { return AutoPad(n).starts_with("SAME"); }

// With the padding that `pads` gives.
std::optional<WindowAxes> ExplicitWindow(Call n, int64_t spatial_axes, const Shape& kernel) {
  const Shape strides = PerAxis(n, "strides", spatial_axes, 1);
  const Shape dilations = PerAxis(n, "dilations", spatial_axes, 1);
  Shape pads = PerAxis(n, "pads", spatial_axes, 0, 2);
  if (AutoPad(n) == "VALID") std::ranges::fill(pads, 0);
  if (n.Has("kernel_shape") && PerAxis(n, "kernel_shape", spatial_axes, 1) != kernel)
    n.b.Fail(Invalid("its kernel_shape does not match its weights"));
  WindowAxes window;
  for (size_t axis = 0; axis < kernel.size() && n.b.ok(); ++axis) {
    window.push_back({kernel[axis], strides[axis], dilations[axis], pads[axis], pads[axis + kernel.size()]});
    IsSane(n.b, {window.back(), {}});
  }
  return n.b.ok() ? std::optional(window) : std::nullopt;
}

// Where "same" windows leave more than `most_unread` cells at the end, onnxruntime moves them, by no rule of the
// standard.
std::optional<WindowAxes> WindowOver(Call n, TensorId image, int64_t spatial_axes, const Shape& kernel,
                                     int64_t most_unread) {
  std::optional<WindowAxes> window = ExplicitWindow(n, spatial_axes, kernel);
  for (size_t axis = 0; window && axis < window->size() && PadsSame(n); ++axis) {
    SizedWindowAxis& w = (*window)[axis];
    const Size size = n.b.shape(image)[axis + 1];
    const bool lower = AutoPad(n) == "SAME_LOWER";
    w = w.PaddedSame(size, lower);
    const Size excess = size - (CeilDivide(size, w.stride) - 1) * w.stride - w.extent() - most_unread - (lower ? 1 : 0);
    constexpr const char* kCause =
        "runtimes differ on auto_pad with a stride this far above the kernel; give pads instead";
    if (excess.least() > 0) n.b.Fail(Unsupported(kCause));
    n.b.Require(AtMost(excess, 0), kCause);
  }
  return window;
}

TensorId ConvTranspose(Call n) {
  GraphBuilder& b = n.b;
  const int64_t rank = b.rank(n.in(0));
  const TensorId x = ToImage(b, n.in(0));
  const TensorId stored = ToImage(b, n.in(1));  // [C,KH,KW,O/groups]
  const int64_t groups = n.Int("group", 1);
  if (groups < 1) b.Fail(Invalid("it has ", groups, " groups"));
  if (!HasRank(b, stored, b.rank(x))) return kNoTensor;
  const Shape kernel = b.Fixed(SpatialSizes(b, stored));
  Shape grouped = b.Fixed(b.shape(stored));
  grouped[0] /= groups;
  Shape filter = grouped;
  filter.back() = std::exchange(filter.front(), -1);
  grouped.insert(grouped.begin(), groups);
  const TensorId weights =
      ReshapeInferring(b, MoveAxis(b, MoveAxis(b, b.Reshape(stored, grouped), -1, 1), 2, -1), filter);

  std::optional<WindowAxes> window = ExplicitWindow(n, rank - 2, kernel);
  const Shape extra = PerAxis(n, "output_padding", rank - 2, 0);
  const Shape wanted = PerAxis(n, "output_shape", rank - 2, 1);
  if (!CheckLimits({DType::kInt8, extra}).ok() || !CheckLimits({DType::kInt8, wanted}).ok())
    b.Fail(Invalid("its output size is out of range"));
  if (!window || !b.ok()) return kNoTensor;
  SizeList size(kernel.size());
  for (size_t axis = 0; axis < size.size(); ++axis) {
    SizedWindowAxis& w = (*window)[axis];
    const Size inputs = b.shape(x)[axis + 1];
    const Size full = (inputs - 1) * w.stride + w.extent() + extra[axis];
    // Where the kernel is shorter than the stride, onnxruntime adds no cells to reach the "same" size.
    size[axis] = n.Has("output_shape") ? wanted[axis]
                 : PadsSame(n)         ? Lesser(inputs * w.stride, full)
                                       : full - w.pad_before - w.pad_after;
    if (n.Has("output_shape") || PadsSame(n)) {
      const Size total = Greater(full - size[axis], 0);
      w.pad_before = AutoPad(n) == "SAME_UPPER" ? FloorDivide(total, 2) : CeilDivide(total, 2);
    }
  }
  const TensorId y = rank == 5 ? TransposedConvOfVolumes(b, VolumeOf(*window), groups, size, x, weights, n.optional(2))
                               : TransposedConv(b, PlaneOf(*window), groups, size, x, weights, n.optional(2));
  return FromImage(b, y, rank);
}

// For each maximum, its place among all the cells of the node's input.
TensorId PlacesOfMaxima(Call n, const Window& window, TensorId image, TensorId maxima) {
  GraphBuilder& b = n.b;
  const TensorId taps = b.Convert(TapsOfMaxima(b, window, image, maxima), DType::kInt64);
  if (!b.ok()) return kNoTensor;
  const SizeList in = b.shape(image);
  const auto coordinate = [&](int axis) {
    const SizedWindowAxis& w = window[axis];
    return b.MapAll({taps, Positions(b, b.shape(maxima)[axis + 1], 2 - axis), b.SizeAs(DType::kInt64, w.pad_before),
                     b.SizeAs(DType::kInt64, in[axis + 1])},
                    [&](const std::vector<Expr>& x) {
                      const auto width = static_cast<double>(window[1].kernel);
                      const Expr tap = axis == 0 ? x[0] / width : x[0] - x[0] / width * width;
                      const Expr cell =
                          x[1] * static_cast<double>(w.stride) + tap * static_cast<double>(w.dilation) - x[2];
                      return Max(Min(cell, x[3] - 1), 0);
                    });
  };
  const auto plus_steps = [&](TensorId start, TensorId steps, const Size& step) {
    return b.MapAll({start, steps, b.SizeAs(DType::kInt64, step)},
                    [](const std::vector<Expr>& x) { return x[0] + x[1] * x[2]; });
  };
  const TensorId in_plane = n.Flag("storage_order") ? plus_steps(coordinate(0), coordinate(1), in[1])
                                                    : plus_steps(coordinate(1), coordinate(0), in[2]);
  return plus_steps(in_plane, plus_steps(Positions(b, in[3]), Positions(b, in[0], 3), in[3]), in[1] * in[2]);
}

TensorIds Pooling(Call n, op::Pool::Kind kind) {
  GraphBuilder& b = n.b;
  const int64_t rank = b.rank(n.in(0));
  const TensorId image = ToImage(b, n.in(0));
  std::optional<WindowAxes> window =
      WindowOver(n, image, rank - 2, PerAxis(n, "kernel_shape", rank - 2, 1), /*most_unread=*/1);
  if (!window) return {kNoTensor};
  n.Ignore({"storage_order"});  // It is of the indices, if those are read.
  const WindowAxes counted = n.Flag("count_include_pad") ? *window : WindowAxes(window->size());
  for (size_t axis = 0; axis < window->size() && n.Flag("ceil_mode"); ++axis)
    (*window)[axis] = (*window)[axis].RoundingUp(b.shape(image)[axis + 1]);
  if (rank == 5) return {FromImage(b, PoolOfVolumes(b, kind, VolumeOf(*window), image, VolumeOf(counted)), rank)};
  const TensorId pooled = Pool(b, kind, PlaneOf(*window), image, PlaneOf(counted));
  TensorIds results = {FromImage(b, pooled, rank)};
  if (kind == op::Pool::kMax && n.IsOutputRead(1))
    results.push_back(FromImage(b, PlacesOfMaxima(n, PlaneOf(*window), image, pooled), rank));
  return results;
}

// Inputs: values, their places among all the cells of the output, and its shape if that is not the smallest.
TensorId MaxUnpool(Call n) {
  GraphBuilder& b = n.b;
  const int64_t rank = b.rank(n.in(0));
  ToImage(b, n.in(0));
  const std::optional<WindowAxes> window = ExplicitWindow(n, rank - 2, PerAxis(n, "kernel_shape", rank - 2, 1));
  if (!window) return kNoTensor;
  SizeList shape = b.shape(n.in(0));
  for (int64_t back = 1; back <= rank - 2; ++back) {
    const SizedWindowAxis& w = *(window->end() - back);
    shape[rank - back] = (shape[rank - back] - 1) * w.stride + w.kernel - w.pad_before - w.pad_after;
  }
  if (n.has(2)) shape = n.Sizes(2);
  const TensorId zeros = ReshapeInferring(b, BroadcastTo(b, b.Scalar(b.dtype(n.in(0)), 0), shape), {-1});
  const Formula replace =
      MakeFormula({b.dtype(zeros), b.dtype(zeros)}, [](const std::vector<Expr>& in) { return in[1]; });
  const TensorId places = ReshapeInferring(b, n.in(1), {-1, 1});
  return b.Reshape(b.Add(op::ScatterNd{replace}, {zeros, places, ReshapeInferring(b, n.in(0), {-1})}), shape);
}

TensorId ConvOfImages(GraphBuilder& b, op::Conv conv, TensorId image, TensorId filter, std::optional<TensorId> bias,
                      const std::optional<IntegerOperands>& integer) {
  if (integer && integer->arriving) {
    const auto& [of_image, of_filters] = *integer->arriving;
    return b.ok() ? ConvOfBytes(b, conv.window, {image, of_image}, {filter, of_filters}) : kNoTensor;
  }
  if (integer) conv.integer = integer->conv;
  if (integer && integer->padding) {
    auto& [rows, columns] = conv.window;
    image = Pad(b, image, {0, std::exchange(rows.pad_before, 0), std::exchange(columns.pad_before, 0), 0},
                {0, std::exchange(rows.pad_after, 0), std::exchange(columns.pad_after, 0), 0}, Border::kConstant,
                integer->padding);
  }
  return Conv(b, conv, image, filter, bias);
}

// What stands for 0 among the bytes of x.
TensorId ZeroAmong(GraphBuilder& b, TensorId x, const IntegerOperands& integer) {
  const std::optional<TensorId> at_run_time = integer.arriving ? (*integer.arriving)[0] : integer.padding;
  return b.Convert(at_run_time.value_or(b.Scalar(DType::kInt32, static_cast<double>(integer.conv.input_zero_point))),
                   b.dtype(x));
}

}  // namespace

TensorId OnnxConv(Call n, TensorId x, TensorId weights, std::optional<TensorId> bias,
                  const std::optional<IntegerOperands>& integer) {
  GraphBuilder& b = n.b;
  const int64_t rank = b.rank(x);
  const TensorId image = ToImage(b, x);
  const TensorId filter = ToImage(b, weights);
  if (!HasRank(b, weights, rank)) return kNoTensor;
  const std::optional<WindowAxes> window =
      WindowOver(n, image, rank - 2, b.Fixed(SpatialSizes(b, filter)), /*most_unread=*/2);
  if (!window) return kNoTensor;
  const op::Conv conv = {.window = PlaneOf(*window), .groups = n.Int("group", 1)};
  const auto in_planes = [&](TensorId planes, TensorId arranged) {
    return ConvOfImages(b, conv, planes, arranged, bias, integer);
  };
  if (rank < 5) return FromImage(b, in_planes(image, filter), rank);
  const std::optional<TensorId> filling = integer ? std::optional(ZeroAmong(b, image, *integer)) : std::nullopt;
  return FromImage(b, ConvOfVolumes(b, window->front(), conv.groups, image, filter, filling, in_planes), rank);
}

void AddOnnxWindows(OnnxConverters& c) {
  c.Add("Conv", [](Call n) { return OnnxConv(n, n.in(0), n.in(1), n.optional(2)); });
  c.Add("ConvTranspose", ConvTranspose);
  c["MaxPool"] = [](Call n) { return Pooling(n, op::Pool::kMax); };
  c["AveragePool"] = [](Call n) { return Pooling(n, op::Pool::kAverage); };
  c.Add("MaxUnpool", MaxUnpool);
}

}  // namespace hone
