// onnxruntime's operators for weights in blocks. ONNX's own have no way to let a layer round its input as it runs.
#include "src/base/arithmetic.h"
#include "src/quantize/onnx/nodes.h"

namespace hone::quantize {
namespace {

// As uint8 [filters, blocks, the bytes of a block]. Each value is above the middle of its range by its weight, and the
// first of two that share a byte has the low bits.
std::string PackedBlocks(OnnxWriter& writer, const IntegerWeights& rounded) {
  const int64_t filters = rounded.weights.shape()[0];
  const int64_t depth = rounded.weights.size() / filters;
  const int64_t padded = RoundUp(depth, rounded.block);
  const int64_t middle = int64_t{1} << (rounded.bits - 1);
  Array packed({DType::kUInt8, {filters, padded / rounded.block, rounded.block * rounded.bits / 8}});
  const std::span<uint8_t> bytes = packed.As<uint8_t>();
  const std::span<const int8_t> weights = rounded.weights.As<int8_t>();
  for (int64_t filter = 0; filter < filters; ++filter) {
    for (int64_t input = 0; input < padded; ++input) {
      const int64_t bit = (filter * padded + input) * rounded.bits;
      bytes[bit / 8] |= (middle + (input < depth ? weights[filter * depth + input] : 0)) << (bit % 8);
    }
  }
  return writer.Constant(packed);
}

std::string ScalesOfBlocks(OnnxWriter& writer, const IntegerWeights& rounded) {
  const int64_t filters = rounded.weights.shape()[0];
  return writer.Constant(Array::FromFloats({filters, std::ssize(rounded.scales) / filters}, rounded.scales));
}

}  // namespace

OnnxValue WriteDenseInBlocks(const NodeExport& n, const IntegerWeights& rounded) {
  constexpr int64_t kRoundsInputToBytes = 4;
  OnnxWriter& writer = n.writer;
  std::string y =
      writer.Add("com.microsoft.MatMulNBits",
                 {n.values.Read(n.node.inputs[0]), PackedBlocks(writer, rounded), ScalesOfBlocks(writer, rounded)},
                 {{"N", rounded.weights.shape().front()},
                  {"K", rounded.weights.shape().back()},
                  {"bits", rounded.bits},
                  {"block_size", rounded.block},
                  {"accuracy_level", kRoundsInputToBytes}});
  if (std::ranges::any_of(rounded.bias.As<float>(), [](float bias) { return bias != 0; }))
    y = writer.Add("Add", {y, writer.Constant(rounded.bias)});
  return {y, Iota(std::ssize(n.output_shape()))};
}

OnnxValue WriteLookupInBlocks(const NodeExport& n, const IntegerWeights& rounded, const std::string& indices) {
  OnnxWriter& writer = n.writer;
  const std::string rows =
      writer.Add("Reshape", {PackedBlocks(writer, rounded), writer.Ints({rounded.weights.shape().front(), -1})}, {},
                 /*leads=*/false);
  // That operator gives zeros for an index that is out of range, which this Gather refuses.
  const int64_t count = rounded.weights.shape().front();
  const std::string checked = writer.Add("Gather", {writer.Ints(Iota(count)), indices});
  return {writer.Add("com.microsoft.GatherBlockQuantized", {rows, checked, ScalesOfBlocks(writer, rounded)},
                     {{"bits", rounded.bits}, {"block_size", rounded.block}}),
          Iota(std::ssize(n.output_shape()))};
}

}  // namespace hone::quantize
