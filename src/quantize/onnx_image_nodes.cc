// The operators that ONNX has only for NCHW.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "src/model/reference/reference.h"
#include "src/quantize/onnx_nodes.h"

namespace hone::quantize {
namespace {

Shape ChannelsFirst() { return {0, 3, 1, 2}; }

OnnxWriter::Attributes AttributesOf(const Window& window) {
  const auto& [h, w] = window;
  OnnxWriter::Attributes attributes = {{"kernel_shape", Shape{h.kernel, w.kernel}},
                                       {"strides", Shape{h.stride, w.stride}},
                                       {"pads", Shape{h.pad_before, w.pad_before, h.pad_after, w.pad_after}}};
  if (h.dilation * w.dilation > 1) attributes["dilations"] = Shape{h.dilation, w.dilation};
  return attributes;
}

// `stored` has the filters first, and with blocks their inputs second.
std::string Dequantized(OnnxWriter& writer, const Array& stored, const std::vector<float>& scales, int64_t bits = 8,
                        int64_t block = 0) {
  const int64_t count = std::ssize(scales);
  const Shape shape = block != 0   ? Shape{stored.shape()[0], count / stored.shape()[0]}
                      : count == 1 ? Shape()
                                   : Shape{count};
  const auto integers = [&](const Array& values) {
    return bits == 4 ? writer.FourBitConstant(values) : writer.Constant(values);
  };
  OnnxWriter::Attributes attributes = {{"axis", int64_t{block != 0 ? 1 : 0}}};
  if (block != 0) attributes["block_size"] = block;
  return writer.Add(
      "DequantizeLinear",
      {integers(stored), writer.Constant(Array::FromFloats(shape, scales)), integers(Array({stored.dtype(), shape}))},
      attributes, /*leads=*/false);
}

// In the pattern that onnxruntime's own quantizer writes, and so that it fuses.
OnnxValue WriteDynamicDense(const NodeExport& n, const IntegerWeights& rounded) {
  OnnxWriter& writer = n.writer;
  const std::vector<std::string>& input = n.values.ReadRoundedDynamically(n.node.inputs[0]);
  const Array filters = rounded.weights.Reshaped({n.input_shape(1)[0], n.input_shape(1)[3]});
  const Shape scales_shape = rounded.scales.size() == 1 ? Shape() : Shape{std::ssize(rounded.scales)};
  const std::string sums =
      writer.Add("MatMulInteger", {input[0], writer.Constant(Evaluate(op::Transpose{{1, 0}}, {filters})->front()),
                                   input[2], writer.Constant(Array({DType::kInt8, scales_shape}))});
  const std::string units =
      writer.Add("Mul", {input[1], writer.Constant(Array::FromFloats(scales_shape, rounded.scales))});
  const std::string real = writer.Add("Mul", {writer.Cast(sums, DType::kFloat32), units});
  return {writer.Add("Add", {real, n.values.Read(n.node.inputs[2])}), Iota(std::ssize(n.output_shape()))};
}

// As a Gemm, which unlike a MatMul has its bias inside, where it needs no rounding of its own.
OnnxValue WriteDense(const NodeExport& n, const IntegerWeights* rounded) {
  const auto reshaped = [&](const std::string& x, const Shape& shape) {
    return n.writer.Add("Reshape", {x, n.writer.Ints(shape)}, {}, /*leads=*/false);
  };
  const Shape filter = {n.input_shape(1)[0], n.input_shape(1)[3]};
  const bool is_matrix = n.input_shape().size() == 2;
  const Array* constant = n.graph.constant(n.node.inputs[1]);
  std::string x = n.values.Read(n.node.inputs[0]);
  if (!is_matrix) x = n.values.RoundLike(n.node.inputs[0], reshaped(x, {-1, filter[1]}));
  const std::string weights = rounded != nullptr    ? Dequantized(n.writer, rounded->weights.Reshaped(filter),
                                                                  rounded->scales, rounded->bits, rounded->block)
                              : constant != nullptr ? n.writer.Constant(constant->Reshaped(filter))
                                                    : reshaped(n.values.Read(n.node.inputs[1]), filter);
  const std::string bias = rounded != nullptr && rounded->block == 0
                               ? Dequantized(n.writer, rounded->bias, rounded->bias_scales)
                               : n.values.Read(n.node.inputs[2]);
  const std::string y = n.writer.Add("Gemm", {x, weights, bias}, {{"transB", int64_t{1}}});
  return {is_matrix ? y : reshaped(n.values.RoundLike(n.result, y), n.output_shape()),
          Iota(std::ssize(n.output_shape()))};
}

int64_t CellsInImage(const WindowAxis& w, int64_t output, int64_t size) {
  return std::min(w.InputAt(output, w.kernel), size) - std::max<int64_t>(w.InputAt(output, 0), 0);
}

// Where ONNX's modes put an output cell in the input.
double SourceOf(const std::string& mode, double index, double from, double to) {
  if (mode == "align_corners") return to > 1 ? index * (from - 1) / (to - 1) : 0;
  return std::clamp(mode == "asymmetric" ? index * from / to : (index + 0.5) * from / to - 0.5, 0.0, from - 1);
}

bool HasMode(const NodeExport& n, const op::Resize& resize, const std::string& mode) {
  constexpr double kRounding = 1e-3;
  for (int axis = 0; axis < 2; ++axis) {
    const std::vector<op::Resize::Tap>& taps = resize.taps[axis];
    for (size_t i = 0; i < taps.size(); ++i) {
      const double source = SourceOf(mode, static_cast<double>(i), static_cast<double>(n.input_shape()[axis + 1]),
                                     static_cast<double>(taps.size()));
      if (std::abs(taps[i].low + double{taps[i].weight} - source) > kRounding) return false;
    }
  }
  return true;
}

// Along one axis of NCHW.
std::string Blend(OnnxWriter& writer, const std::string& x, const std::vector<op::Resize::Tap>& taps, int64_t axis) {
  Shape lows;
  Shape highs;
  std::vector<float> weights;
  for (const op::Resize::Tap& tap : taps) {
    lows.push_back(tap.low);
    highs.push_back(tap.high);
    weights.push_back(tap.weight);
  }
  Shape shape(4, 1);
  shape[axis] = std::ssize(taps);
  const std::string low = writer.Add("Gather", {x, writer.Ints(lows)}, {{"axis", axis}});
  const std::string rise = writer.Add("Sub", {writer.Add("Gather", {x, writer.Ints(highs)}, {{"axis", axis}}), low});
  return writer.Add("Add", {low, writer.Add("Mul", {rise, writer.Constant(Array::FromFloats(shape, weights))})});
}

}  // namespace

OnnxValue WriteConv(const NodeExport& n, const op::Conv& conv, const IntegerWeights* rounded) {
  if (rounded != nullptr && n.values.rounds_dynamically()) return WriteDynamicDense(n, *rounded);
  if (conv.dense) return WriteDense(n, rounded);
  std::vector<std::string> inputs = {n.values.Read(n.node.inputs[0], ChannelsFirst())};
  if (rounded == nullptr) {
    inputs.insert(inputs.end(), {n.values.Read(n.node.inputs[1], ChannelsFirst()), n.values.Read(n.node.inputs[2])});
  } else {
    inputs.insert(inputs.end(),
                  {Dequantized(n.writer, Evaluate(op::Transpose{ChannelsFirst()}, {rounded->weights})->front(),
                               rounded->scales, rounded->bits),
                   Dequantized(n.writer, rounded->bias, rounded->bias_scales)});
  }
  OnnxWriter::Attributes attributes = AttributesOf(conv.window);
  attributes["group"] = conv.groups;
  return {n.writer.Add("Conv", inputs, attributes), ChannelsFirst()};
}

absl::StatusOr<OnnxValue> WritePool(const NodeExport& n, const op::Pool& pool) {
  std::string x = n.values.Read(n.node.inputs[0], ChannelsFirst());
  OnnxWriter::Attributes attributes = AttributesOf(pool.window);
  const auto& [h, w] = pool.window;
  // A dilated window can have more padding than taps, which onnxruntime refuses.
  if (pool.kind == op::Pool::kMax &&
      (std::max(h.pad_before, h.pad_after) >= h.kernel || std::max(w.pad_before, w.pad_after) >= w.kernel)) {
    x = n.writer.Add("Pad",
                     {x, n.writer.Ints({0, 0, h.pad_before, w.pad_before, 0, 0, h.pad_after, w.pad_after}),
                      n.writer.Constant(Array::FromFloats({}, {-FLT_MAX}))},
                     {}, /*leads=*/false);
    attributes.erase("pads");
  }
  if (pool.kind == op::Pool::kMax) return OnnxValue{n.writer.Add("MaxPool", {x}, attributes), ChannelsFirst()};
  if (attributes.contains("dilations")) return Unsupported("the ONNX that hone writes has no dilated average");

  const auto& [rows, columns] = pool.divisors;
  bool counts_image_only = true;
  std::vector<float> corrections;  // From dividing by the whole window.
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    for (int64_t column = 0; column < std::ssize(columns); ++column) {
      const int64_t divisor = rows[row] * columns[column];
      counts_image_only &= divisor == CellsInImage(pool.window[0], row, n.input_shape()[1]) *
                                          CellsInImage(pool.window[1], column, n.input_shape()[2]);
      corrections.push_back(static_cast<float>(pool.window[0].kernel * pool.window[1].kernel) /
                            static_cast<float>(divisor));
    }
  }
  attributes["count_include_pad"] = int64_t{counts_image_only ? 0 : 1};
  std::string y = n.writer.Add("AveragePool", {x}, attributes);
  if (!counts_image_only && std::ranges::max(corrections) != 1)
    y = n.writer.Add("Mul",
                     {y, n.writer.Constant(Array::FromFloats({std::ssize(rows), std::ssize(columns)}, corrections))});
  return OnnxValue{y, ChannelsFirst()};
}

OnnxValue WriteResize(const NodeExport& n, const op::Resize& resize) {
  const std::string x = n.values.Read(n.node.inputs[0], ChannelsFirst());
  for (const std::string mode : {"half_pixel", "align_corners", "asymmetric"}) {
    if (!HasMode(n, resize, mode)) continue;
    const std::string sizes = n.writer.Ints(Permuted(n.output_shape(), ChannelsFirst()));
    return {n.writer.Add("Resize", {x, "", "", sizes},
                         {{"mode", std::string("linear")}, {"coordinate_transformation_mode", mode}}),
            ChannelsFirst()};
  }
  return {Blend(n.writer, Blend(n.writer, x, resize.taps[0], 2), resize.taps[1], 3), ChannelsFirst()};
}

}  // namespace hone::quantize
