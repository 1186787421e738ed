#include "src/model/import/tflite/node.h"

#include "src/model/import/lowering/shaping.h"

namespace hone {

// The schema also has tanh and a sign bit, which LiteRT's kernels refuse or leave out.
TensorId TfliteNode::Activate(TensorId x, TfliteOptions& options) const {
  static constexpr std::array<op::Clamp, 4> kClamps = {{{}, {.min = 0}, {-1, 1}, {0, 6}}};
  const int64_t activation = options.Int("activation");
  if (activation < 0 || activation >= std::ssize(kClamps))
    return b.Fail(Unsupported("fused activation ", activation, " is not supported; make it an operator of its own"));
  return activation == 0 ? x : b.Clamp(x, kClamps[activation]);
}

// The runtime takes an integer bias to be in units of input scale times weight scale, whatever the file says.
std::optional<TensorId> TfliteNode::Bias(size_t index, TensorId x, TensorId weights) const {
  if (!has(index) || IsFloat(b.dtype(in(index)))) return optional(index);
  const auto input = b.MadeBy<op::Dequantize>(x);
  const auto filter = b.MadeBy<op::Dequantize>(weights);
  if (!input || !filter) return b.Fail(Invalid("it has an integer bias, but its input or its weights have no scale"));
  Quantization units = {filter->op.quantization.scales, Shape(filter->op.quantization.scales.size())};
  for (float& scale : units.scales) scale *= input->op.quantization.scale();
  const TensorId bias = ReshapeInferring(b, in(index), {-1});
  if (b.dtype(bias) != DType::kInt64) return b.Dequantize(bias, units);
  return b.Binary(Opcode::kMul, b.Convert(bias, DType::kFloat32),
                  b.Constant(Array::FromFloats({std::ssize(units.scales)}, units.scales)));
}

}  // namespace hone
