// TFLite's convolutions, pools, reductions, resizes and SSD post-processing.
#include <cmath>

#include "flatbuffers/flexbuffers.h"
#include "src/base/text.h"
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/resampling.h"
#include "src/model/import/lowering/shaping.h"
#include "src/model/import/lowering/volumes.h"
#include "src/model/import/tflite/dynamic_range.h"
#include "src/model/import/tflite/node.h"

namespace hone {
namespace {

using Call = const TfliteNode&;

// These say how the runtime sums, and how its older kernels round float32 inputs. Its default ones ignore the second.
constexpr const char* kBiasType = "bias_type";
constexpr const char* kAsymmetricInputs = "asymmetric_inputs";

// Pads as for an input of this shape.
std::optional<Window> SlidingWindow(Call n, TfliteOptions& options, const SizeList& image, const Shape& kernel,
                                    bool dilated) {
  Window window = {{{kernel[0], options.Int("stride_h"), dilated ? options.Int("dilation_h", 1) : 1},
                    {kernel[1], options.Int("stride_w"), dilated ? options.Int("dilation_w", 1) : 1}}};
  const int64_t valid = options.Int("valid");
  if (valid != 0 && valid != 1) n.b.Fail(Unsupported("padding ", valid, " is not supported"));
  if (!IsSane(n.b, window)) return std::nullopt;
  for (int axis = 0; axis < 2 && valid == 0; ++axis) window[axis] = window[axis].PaddedSame(image[axis + 1]);
  return window;
}

TensorId Layer(Call n, const op::Conv& conv, TensorId x, TensorId weights) {
  const std::optional<TensorId> bias = n.Bias(2, x, weights);
  const std::optional<TensorId> rounded =
      n.details.is_hybrid ? DynamicRangeLayer(n.b, conv, x, weights, bias) : std::nullopt;
  return rounded ? *rounded : Conv(n.b, conv, x, weights, bias);
}

TensorIds Convolution(Call n, TfliteOptions& options, TensorId weights) {
  if (!HasRank(n.b, weights, 4) || !HasRank(n.b, n.in(0), 4)) return {};
  const Shape filter = n.b.Fixed(n.b.shape(weights));
  const SizeList image = n.b.shape(n.in(0));
  const std::optional<Window> window = SlidingWindow(n, options, image, {filter[1], filter[2]}, /*dilated=*/true);
  if (!window) return {};
  // The file does not state the groups, so open channels are taken for one group unless the layer may be depthwise.
  const int64_t channels = image[3].known() || filter[3] == 1 ? n.b.Fixed(image[3]) : filter[3];
  const op::Conv conv = {.window = *window, .groups = channels / std::max<int64_t>(filter[3], 1)};
  return {n.Activate(Layer(n, conv, n.in(0), weights), options)};
}

TensorIds Conv2d(Call n) {
  n.options<tfl::Conv>().Ignore({kBiasType});
  return Convolution(n, n.options<tfl::Conv>(), n.in(1));
}

TensorIds DepthwiseConv2d(Call n) {
  n.options<tfl::Depthwise>().Ignore({"multiplier"});  // The runtime goes by the shapes.
  return Convolution(n, n.options<tfl::Depthwise>(), n.b.Transpose(n.in(1), {3, 1, 2, 0}));
}

TensorIds FullyConnected(Call n) {
  TfliteOptions& options = n.options<tfl::Dense>();
  options.Ignore({kBiasType, kAsymmetricInputs});
  if (options.Flag("weights_format")) n.b.Fail(Unsupported("shuffled weights are not supported"));
  if (!HasRank(n.b, n.in(1), 2)) return {};
  const TensorId x = options.Flag("keep_axes") ? n.in(0) : ReshapeInferring(n.b, n.in(0), {-1, n.b.shape(n.in(1))[1]});
  return {n.Activate(Layer(n, {.dense = true}, x, Unsqueeze(n.b, n.in(1), {1, 2})), options)};
}

TensorIds TransposeConv(Call n) {
  TfliteOptions& options = n.options<tfl::TransposeConv>();
  options.Ignore({kBiasType});
  const SizeList output = n.Sizes(0);
  if (output.size() != 4 || !CheckLimits({DType::kInt8, output}).ok())
    n.b.Fail(Invalid("its output shape is ", ToString(output)));
  if (!HasRank(n.b, n.in(1), 4)) return {};
  const Shape filter = n.b.Fixed(n.b.shape(n.in(1)));
  const std::optional<Window> window = SlidingWindow(n, options, output, {filter[1], filter[2]}, /*dilated=*/false);
  if (!window) return {};
  const std::optional<TensorId> bias = n.Bias(3, n.in(2), n.in(1));
  return {n.Activate(TransposedConv(n.b, *window, 1, {output[1], output[2]}, n.in(2), n.in(1), bias), options)};
}

// Pads as for volumes of this shape. The weights are [KD,KH,KW,...].
std::optional<VolumeWindow> WindowOverVolume(Call n, TfliteOptions& options, const SizeList& volume, TensorId weights) {
  if (!HasRank(n.b, weights, 5)) return std::nullopt;
  const Shape filter = n.b.Fixed(n.b.shape(weights));
  const std::optional<Window> plane =
      SlidingWindow(n, options, volume.Part(1, 5), {filter[1], filter[2]}, /*dilated=*/true);
  const SizedWindowAxis depth = {filter[0], options.Int("stride_d"), options.Int("dilation_d", 1)};
  if (!plane || !IsSane(n.b, {depth, depth})) return std::nullopt;
  return VolumeWindow{options.Flag("valid") ? depth : depth.PaddedSame(volume[1]), *plane};
}

// The weights end in [C,O].
TensorIds Conv3d(Call n) {
  GraphBuilder& b = n.b;
  TfliteOptions& options = n.options<tfl::Conv3d>();
  if (!HasRank(b, n.in(0), 5)) return {};
  const std::optional<VolumeWindow> window = WindowOverVolume(n, options, b.shape(n.in(0)), n.in(1));
  if (!window) return {};
  const auto in_planes = [&](TensorId planes, TensorId weights) {
    return Conv(b, {.window = window->plane}, planes, weights, n.Bias(2, n.in(0), n.in(1)));
  };
  return {n.Activate(ConvOfVolumes(b, window->depth, 1, n.in(0), MoveAxis(b, n.in(1), 4, 0), std::nullopt, in_planes),
                     options)};
}

// Inputs: the output's shape, weights that end in [O,C], x, and a bias.
TensorIds TransposeConv3d(Call n) {
  TfliteOptions& options = n.options<tfl::Conv3d>();
  const SizeList output = n.Sizes(0);
  if (output.size() != 5 || !CheckLimits({DType::kInt8, output}).ok())
    return {n.b.Fail(Invalid("its output shape is ", ToString(output)))};
  const std::optional<VolumeWindow> window = WindowOverVolume(n, options, output, n.in(1));
  if (!window) return {};
  const TensorId weights = MoveAxis(n.b, n.in(1), 3, 0);
  const std::optional<TensorId> bias = n.Bias(3, n.in(2), n.in(1));
  return {n.Activate(TransposedConvOfVolumes(n.b, *window, 1, output.Part(1, 4), n.in(2), weights, bias), options)};
}

// Integers without scales are multiplied as they are.
TensorIds BatchMatMul(Call n) {
  TfliteOptions& options = n.options<tfl::BatchMatMul>();
  options.Ignore({kAsymmetricInputs});
  const auto side = [&](size_t index, const char* transposed) {
    const bool is_plain = IsByte(n.b.dtype(n.in(index))) && n.details.output_types[0] == DType::kInt32;
    const TensorId x = is_plain ? n.b.Convert(n.in(index), DType::kInt32) : n.in(index);
    return options.Flag(transposed) ? SwapLastAxes(n.b, x) : x;
  };
  const TensorId left = side(0, "transpose_left");
  return {MatMul(n.b, left, side(1, "transpose_right"))};
}

TfliteConverter Pooling(op::Pool::Kind kind) {
  return [kind](Call n) -> TensorIds {
    TfliteOptions& options = n.options<tfl::Pool>();
    if (!HasRank(n.b, n.in(0), 4)) return {};
    const Shape kernel = {options.Int("kernel_h"), options.Int("kernel_w")};
    const std::optional<Window> window = SlidingWindow(n, options, n.b.shape(n.in(0)), kernel, /*dilated=*/false);
    return {window ? n.Activate(Pool(n.b, kind, *window, n.in(0)), options) : kNoTensor};
  };
}

TfliteConverter Reducing(op::Reduce::Kind kind) {
  return [kind](Call n) {
    return TensorIds{Reduce(n.b, kind, n.in(0), n.Ints(1), n.options<tfl::Reduce>().Flag("keep_axes"))};
  };
}

template <typename Table>
TensorIds ArgOf(Call n) {
  n.options<Table>().Ignore({"output_type"});  // The output tensor has that type too.
  return {ArgExtreme(n.b, {.axis = n.Int(1), .minimum = std::is_same_v<Table, tfl::ArgMin>}, n.in(0), false)};
}

TensorIds Cumsum(Call n) {
  TfliteOptions& options = n.options<tfl::Cumsum>();
  return {CumulativeSum(n.b, n.in(0), n.Int(1), options.Flag("exclusive"), options.Flag("reverse"))};
}

TensorIds L2Normalize(Call n) {
  const TensorId sum = Reduce(n.b, op::Reduce::kSum, n.b.Map(n.in(0), [](Expr x) { return x * x; }), {-1});
  const TensorId norm = n.b.Map(sum, [](Expr x) { return Max(Sqrt(x), 1e-6); });
  return {n.Activate(n.b.Binary(Opcode::kDiv, n.in(0), norm), n.options<tfl::L2Norm>())};
}

// The height and the width that the second input gives.
std::optional<SizeList> ResizedImage(Call n) {
  const SizeList size = n.Sizes(1);
  n.b.Require(size.size() != 2 ? Holds(false) : Within(size[0], 1, kMaxResize) && Within(size[1], 1, kMaxResize),
              "an output size of ", size, " is out of range or too large");
  return HasRank(n.b, n.in(0), 4) ? std::optional(size) : std::nullopt;
}

TensorIds ResizeToNearest(Call n) {
  TfliteOptions& options = n.options<tfl::Nearest>();
  const bool align_corners = options.Flag("align_corners");
  const double half = options.Flag("half_pixel") ? 0.5 : 0;
  // In float32, as the runtime computes it, because nearest cells differ at ties otherwise.
  const auto source = [&](Expr index, Expr from, Expr to, Expr) {
    if (!align_corners) return Floor((index + half) * (from / to));
    const Expr at = (index + half) * Select(1 < to, (from - 1) / (to - 1), from);
    return Select(at - Floor(at) < 0.5, Floor(at), Floor(at) + 1);
  };
  const std::optional<SizeList> size = ResizedImage(n);
  if (!size) return {};
  const TensorId unused_scale = n.b.Scalar(DType::kFloat32, 1);
  const TensorId widened = ResizeNearest(n.b, n.in(0), {2, (*size)[1], unused_scale, source});
  return {ResizeNearest(n.b, widened, {1, (*size)[0], unused_scale, source})};
}

TensorIds ResizeBilinearly(Call n) {
  TfliteOptions& options = n.options<tfl::Bilinear>();
  options.Ignore({"height", "width"});  // The second input has taken their place.
  const bool align_corners = options.Flag("align_corners");
  const bool half_pixel = options.Flag("half_pixel");
  if (align_corners && half_pixel) n.b.Fail(Invalid("it cannot both align corners and centre pixels"));
  const std::optional<SizeList> size = ResizedImage(n);
  if (!size) return {};
  const op::Resize::Mode mode = align_corners ? op::Resize::kAlignCorners
                                : half_pixel  ? op::Resize::kHalfPixel
                                              : op::Resize::kAsymmetric;
  return {n.b.Add(op::Resize{.mode = mode, .multiplies = true, .axes = {{{(*size)[0]}, {(*size)[1]}}}}, {n.in(0)})};
}

// Inputs: boxes [N,4], scores [N], the size of the output, the IoU and score thresholds, and in version 5 a sigma.
// Outputs: the selected boxes' numbers, in version 5 their scores, both padded with 0, and how many there are.
TensorIds SuppressBoxes(Call n, bool is_version_5) {
  GraphBuilder& b = n.b;
  if (!HasRank(b, n.in(0), 2) || !HasRank(b, n.in(1), 1)) return {};
  if (is_version_5 && std::ranges::any_of(n.Known(5).Floats(), [](float sigma) { return sigma != 0; }))
    b.Fail(Unsupported("soft suppression is not supported; convert the model with a sigma of 0"));
  const Size slots = n.OneSize(2);
  // Here a box is also dropped if its overlap equals the threshold, so that moves down to the next float32.
  const TensorId iou_threshold = b.Map(n.in(3), [](Expr threshold) {
    const Expr below = (threshold.Then(Opcode::kBitcast, DType::kInt32) - 1).Then(Opcode::kBitcast, DType::kFloat32);
    return Select(0 < threshold, below, threshold.Constant(-1));
  });
  const Size rows = Lesser(slots, b.shape(n.in(0))[0]);
  const TensorIds selected = b.AddWithOutputs(op::NonMaxSuppression{rows},
                                              {Unsqueeze(b, n.in(0), {0}), Unsqueeze(b, n.in(1), {0, 1}), iou_threshold,
                                               n.in(4), b.Convert(n.in(2), DType::kInt64)},
                                              2);
  const auto padded = [&](TensorId values) { return Pad(b, values, {0}, {slots - rows}); };
  const TensorId boxes = b.Convert(Squeeze(b, SliceAxis(b, selected[0], 1, 2, 3), {1}), DType::kInt32);
  TensorIds results = {padded(boxes), b.Convert(selected[1], DType::kInt32)};
  if (!is_version_5) return results;
  const TensorId scores =
      b.MapAll({Positions(b, rows), selected[1], Gather(b, n.in(1), boxes, 0)},
               [](const std::vector<Expr>& in) { return Select(in[0] < in[1], in[2], in[2].Constant(0)); });
  results.insert(results.begin() + 1, padded(scores));
  return results;
}

TensorIds DetectionPostProcess(Call n) {
  GraphBuilder& b = n.b;
  const flatbuffers::Vector<uint8_t>* bytes = n.details.file.custom_options();
  const std::vector<uint8_t> aligned =
      bytes == nullptr ? std::vector<uint8_t>() : std::vector<uint8_t>(bytes->begin(), bytes->end());
  if (aligned.size() < 3 || !flexbuffers::VerifyBuffer(aligned.data(), aligned.size()))
    b.Fail(Invalid("its options are damaged"));
  if (!HasRank(b, n.in(0), 3) || !HasRank(b, n.in(1), 3)) return {};
  const flexbuffers::Map table = flexbuffers::GetRoot(aligned).AsMap();
  std::set<std::string> unread;
  for (size_t i = 0; i < table.size(); ++i) unread.insert(table.Keys()[i].AsKey());
  // These are notes to the converter.
  std::erase_if(unread, [](const std::string& key) { return key.starts_with("_") || key.starts_with("T"); });
  const auto option = [&](const char* key) {
    unread.erase(key);
    return table[key];
  };

  // A box is (y, x, height, width), relative to its anchor.
  const auto pair = [&](TensorId boxes, int64_t first) { return SliceAxis(b, boxes, -1, first, first + 2); };
  const auto scales = [&](const char* y, const char* x) {
    return b.Constant(Array::FromFloats({2}, {option(y).AsFloat(), option(x).AsFloat()}));
  };
  const TensorId center = b.MapAll({pair(n.in(0), 0), scales("y_scale", "x_scale"), pair(n.in(2), 2), pair(n.in(2), 0)},
                                   [](const std::vector<Expr>& in) { return in[0] / in[1] * in[2] + in[3]; });
  const TensorId half = b.MapAll({pair(n.in(0), 2), scales("h_scale", "w_scale"), pair(n.in(2), 2)},
                                 [](const std::vector<Expr>& in) { return Exp(in[0] / in[1]) * 0.5 * in[2]; });
  const TensorId corners = Concat(b, {b.Binary(Opcode::kSub, center, half), b.Binary(Opcode::kAdd, center, half)}, -1);
  const TensorId scores = SliceAxis(b, n.in(1), -1, -int64_t{option("num_classes").AsInt32()}, INT64_MAX);
  const op::SelectDetections select = {
      .max_detections = option("max_detections").AsInt32(),
      .classes_per_detection = option("max_classes_per_detection").AsInt32(),
      .detections_per_class = option("detections_per_class").IsNull() ? 100 : option("detections_per_class").AsInt32(),
      .per_class = option("use_regular_nms").AsBool(),
      .score_threshold = option("nms_score_threshold").AsFloat(),
      .iou_threshold = option("nms_iou_threshold").AsFloat()};
  if (!unread.empty()) b.Fail(Unsupported("its option ", Printable(*unread.begin()), " is not supported"));
  return b.AddWithOutputs(select, {corners, scores}, 4);
}

}  // namespace

void AddTfliteLayers(TfliteConverters& c) {
  c["CONV_2D"] = Conv2d;
  c["DEPTHWISE_CONV_2D"] = DepthwiseConv2d;
  c["FULLY_CONNECTED"] = FullyConnected;
  c["TRANSPOSE_CONV"] = TransposeConv;
  c["CONV_3D"] = Conv3d;
  c["CONV_3D_TRANSPOSE"] = TransposeConv3d;
  c["BATCH_MATMUL"] = BatchMatMul;
  c["AVERAGE_POOL_2D"] = Pooling(op::Pool::kAverage);
  c["MAX_POOL_2D"] = Pooling(op::Pool::kMax);
  c["MEAN"] = Reducing(op::Reduce::kMean);
  c["SUM"] = Reducing(op::Reduce::kSum);
  c["REDUCE_MAX"] = c["REDUCE_ANY"] = Reducing(op::Reduce::kMaxOrNan);
  c["REDUCE_MIN"] = c["REDUCE_ALL"] = Reducing(op::Reduce::kMinOrNan);
  c["REDUCE_PROD"] = Reducing(op::Reduce::kProduct);
  c["ARG_MAX"] = ArgOf<tfl::ArgMax>;
  c["ARG_MIN"] = ArgOf<tfl::ArgMin>;
  c["CUMSUM"] = Cumsum;
  c["TOPK_V2"] = [](Call n) { return n.b.AddWithOutputs(op::TopK{n.OneSize(1)}, {n.in(0)}, 2); };
  c["SOFTMAX"] = [](Call n) {
    return TensorIds{Softmax(n.b, n.in(0), {-1}, false, n.options<tfl::Softmax>().Float("beta"))};
  };
  c["LOG_SOFTMAX"] = [](Call n) { return TensorIds{Softmax(n.b, n.in(0), {-1}, true)}; };
  c["L2_NORMALIZATION"] = L2Normalize;
  c["RESIZE_BILINEAR"] = ResizeBilinearly;
  c["RESIZE_NEAREST_NEIGHBOR"] = ResizeToNearest;
  c["NON_MAX_SUPPRESSION_V4"] = [](Call n) { return SuppressBoxes(n, /*is_version_5=*/false); };
  c["NON_MAX_SUPPRESSION_V5"] = [](Call n) { return SuppressBoxes(n, /*is_version_5=*/true); };
  c["TFLite_Detection_PostProcess"] = DetectionPostProcess;
}

}  // namespace hone
