// The operators that ONNX has only for NCHW.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "src/model/reference/reference.h"
#include "src/quantize/onnx/nodes.h"

namespace hone::quantize {
namespace {

Shape ChannelsFirst() { return {0, 3, 1, 2}; }

// Without its padding.
OnnxWriter::Attributes AttributesOf(const Window& window) {
  const auto& [h, w] = window;
  OnnxWriter::Attributes attributes = {{"kernel_shape", Shape{h.kernel, w.kernel}},
                                       {"strides", Shape{h.stride, w.stride}}};
  if (h.dilation * w.dilation > 1) attributes["dilations"] = Shape{h.dilation, w.dilation};
  return attributes;
}

// False if the padding follows the image's size in a way that no attribute says.
bool AddPadding(const Window& window, const SizeList& image, OnnxWriter::Attributes& attributes) {
  const auto& [h, w] = window;
  if (h.has_known_padding() && w.has_known_padding()) {
    attributes["pads"] = SizeList{h.pad_before, w.pad_before, h.pad_after, w.pad_after}.known_values();
    return true;
  }
  for (const bool odd_cell_first : {false, true}) {
    // onnxruntime refuses auto_pad with a dilation.
    if (attributes.contains("dilations") ||
        window != Window{h.PaddedSame(image[1], odd_cell_first), w.PaddedSame(image[2], odd_cell_first)})
      continue;
    attributes["auto_pad"] = std::string(odd_cell_first ? "SAME_LOWER" : "SAME_UPPER");
    return true;
  }
  return false;
}

std::string PaddedByNode(const NodeExport& n, const std::string& x, const Window& window, float filling) {
  const auto& [h, w] = window;
  return n.writer.Add("Pad",
                      {x, n.Sizes({0, 0, h.pad_before, w.pad_before, 0, 0, h.pad_after, w.pad_after}),
                       n.writer.Constant(Array::FromFloats({}, {filling}))},
                      {}, /*leads=*/false);
}

// The window that becomes the pool's under ceil_mode, and whose padding is what counts if `counts_padding`.
std::optional<Window> BeforeRoundingUp(const op::Pool& pool, const SizeList& image, bool counts_padding) {
  Window plain = pool.window;
  for (int axis = 0; axis < 2; ++axis) {
    SizedWindowAxis& w = plain[axis];
    const IntList candidates = Iota(w.kernel);
    const auto found = std::ranges::find_if(candidates, [&](int64_t after) {
      w.pad_after = after;
      return w.RoundingUp(image[axis + 1]) == pool.window[axis] &&
             (!counts_padding || pool.counted[axis].after == after);
    });
    if (found == candidates.end()) return std::nullopt;
  }
  return plain;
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
  const Array filters = rounded.weights.Reshaped({rounded.weights.shape()[0], rounded.weights.shape()[3]});
  const Shape scales_shape = rounded.scales.size() == 1 ? Shape() : Shape{std::ssize(rounded.scales)};
  const std::string sums =
      writer.Add("MatMulInteger", {input[0], writer.Constant(Evaluate(op::Transpose{{1, 0}}, {filters})->front()),
                                   input[2], writer.Constant(Array({DType::kInt8, scales_shape}))});
  const std::string units =
      writer.Add("Mul", {input[1], writer.Constant(Array::FromFloats(scales_shape, rounded.scales))});
  const std::string real = writer.Add("Mul", {writer.Cast(sums, DType::kFloat32), units});
  return {writer.Add("Add", {real, writer.Constant(rounded.bias)}), Iota(std::ssize(n.output_shape()))};
}

// `x` has the values of the layer's input, which may have been moved.
std::string LayerInput(const NodeExport& n, const RoundedLayer* layer, const std::string& x) {
  return layer != nullptr && layer->precision == Precision::kWide ? n.values.RoundToSixteenBits(x, layer->wide_input)
                                                                  : x;
}

std::string LayerBias(const NodeExport& n, const RoundedLayer* layer) {
  if (layer == nullptr) return n.values.Read(n.node.inputs[2]);
  const IntegerWeights& rounded = layer->integers;
  return rounded.bias_scales.empty() ? n.writer.Constant(rounded.bias)
                                     : Dequantized(n.writer, rounded.bias, rounded.bias_scales);
}

// As a Gemm, which unlike a MatMul has its bias inside, where it needs no rounding of its own.
OnnxValue WriteDense(const NodeExport& n, const RoundedLayer* layer) {
  const IntegerWeights* rounded = layer == nullptr ? nullptr : &layer->integers;
  const auto reshaped = [&](const std::string& x, const SizeList& shape) {
    return n.values.sizes().Reshaped(x, shape);
  };
  const SizeList filter = {n.input_shape(1)[0], n.input_shape(1)[3]};
  const bool is_matrix = n.input_shape().size() == 2;
  const Array* constant = n.graph.constant(n.node.inputs[1]);
  std::string x = n.values.Read(n.node.inputs[0]);
  if (!is_matrix)
    x = n.values.AsRead(n.node.inputs[0],
                        reshaped(x, {Product(n.input_shape(), 0, std::ssize(n.input_shape()) - 1), filter[1]}));
  const std::string weights = rounded != nullptr
                                  ? Dequantized(n.writer, rounded->weights.Reshaped(filter.known_values()),
                                                rounded->scales, rounded->bits, rounded->block)
                              : constant != nullptr ? n.writer.Constant(constant->Reshaped(filter.known_values()))
                                                    : reshaped(n.values.Read(n.node.inputs[1]), filter);
  const std::string y =
      n.writer.Add("Gemm", {LayerInput(n, layer, x), weights, LayerBias(n, layer)}, {{"transB", int64_t{1}}});
  return {is_matrix ? y : reshaped(n.values.AsMade(n.result, y), n.output_shape()), Iota(std::ssize(n.output_shape()))};
}

}  // namespace

OnnxValue WriteConv(const NodeExport& n, const op::Conv& conv, const RoundedLayer* rounded) {
  if (rounded != nullptr && rounded->precision == Precision::kDynamic) return WriteDynamicDense(n, rounded->integers);
  if (rounded != nullptr && RoundsBlocks(rounded->precision)) return WriteDenseInBlocks(n, rounded->integers);
  if (conv.dense) return WriteDense(n, rounded);
  std::string x = n.values.Read(n.node.inputs[0], ChannelsFirst());
  OnnxWriter::Attributes attributes = AttributesOf(conv.window);
  if (!AddPadding(conv.window, n.input_shape(), attributes))
    x = n.values.AsRead(n.node.inputs[0], PaddedByNode(n, x, conv.window, 0));
  attributes["group"] = conv.groups;
  const auto dequantized = [&](const IntegerWeights& integers) {
    return Dequantized(n.writer, Evaluate(op::Transpose{ChannelsFirst()}, {integers.weights})->front(), integers.scales,
                       integers.bits);
  };
  const std::string weights =
      rounded == nullptr ? n.values.Read(n.node.inputs[1], ChannelsFirst()) : dequantized(rounded->integers);
  return {n.writer.Add("Conv", {LayerInput(n, rounded, x), weights, LayerBias(n, rounded)}, attributes),
          ChannelsFirst()};
}

absl::StatusOr<OnnxValue> WritePool(const NodeExport& n, const op::Pool& pool) {
  std::string x = n.values.Read(n.node.inputs[0], ChannelsFirst());
  OnnxWriter::Attributes attributes = AttributesOf(pool.window);
  const auto& [h, w] = pool.window;
  const bool counts_padding = pool.kind == op::Pool::kAverage && pool.counted != std::array<op::Pool::Margin, 2>();
  const bool counts_all =
      pool.counted == std::array<op::Pool::Margin, 2>{{{h.pad_before, h.pad_after}, {w.pad_before, w.pad_after}}};
  // A dilated window can have more padding than taps, which onnxruntime refuses.
  const auto has_few_taps = [](const SizedWindowAxis& axis) {
    return Greater(axis.pad_before, axis.pad_after).least() >= axis.kernel;
  };
  const bool is_refused = pool.kind == op::Pool::kMax && std::ranges::any_of(pool.window, has_few_taps);
  bool is_padded =
      !is_refused && (counts_all || !counts_padding) && AddPadding(pool.window, n.input_shape(), attributes);
  if (!is_padded && !is_refused) {
    const std::optional<Window> plain = BeforeRoundingUp(pool, n.input_shape(), counts_padding);
    is_padded = plain && AddPadding(*plain, n.input_shape(), attributes);
    if (is_padded) attributes["ceil_mode"] = int64_t{1};
  }
  if (pool.kind == op::Pool::kMax) {
    if (!is_padded) x = PaddedByNode(n, x, pool.window, -FLT_MAX);
    return OnnxValue{n.writer.Add("MaxPool", {x}, attributes), ChannelsFirst()};
  }
  if (attributes.contains("dilations")) return Unsupported("the ONNX that hone writes has no dilated average");
  if (!is_padded) return SizesError("ONNX has no average with its padding at every size. ", kFixTheSizes);
  attributes["count_include_pad"] = int64_t{counts_padding ? 1 : 0};
  return OnnxValue{n.writer.Add("AveragePool", {x}, attributes), ChannelsFirst()};
}

OnnxValue WriteResize(const NodeExport& n, const op::Resize& resize) {
  static constexpr std::array kModes = {"half_pixel", "asymmetric", "pytorch_half_pixel", "align_corners"};
  std::vector<std::string> inputs = {n.values.Read(n.node.inputs[0], ChannelsFirst()), ""};
  const auto& [h, w] = resize.axes;
  if (h.scale == 0 && w.scale == 0) {
    inputs.insert(inputs.end(), {"", n.Sizes(Permuted(n.output_shape(), ChannelsFirst()))});
  } else {
    // Beside an axis with a scale, one without keeps its size.
    inputs.push_back(
        n.writer.Constant(Array::FromFloats({4}, {1, 1, h.scale == 0 ? 1 : h.scale, w.scale == 0 ? 1 : w.scale})));
  }
  return {n.writer.Add(
              "Resize", inputs,
              {{"mode", std::string("linear")}, {"coordinate_transformation_mode", std::string(kModes[resize.mode])}}),
          ChannelsFirst()};
}

}  // namespace hone::quantize
