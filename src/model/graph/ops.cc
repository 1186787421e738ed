#include "src/model/graph/ops.h"

#include <algorithm>

namespace hone {

const char* Name(const Op& op) {
  static constexpr std::array<const char*, std::variant_size_v<Op>> kNames = {"map",
                                                                              "lookup",
                                                                              "clamp",
                                                                              "quantize",
                                                                              "dequantize",
                                                                              "add",
                                                                              "conv",
                                                                              "matmul",
                                                                              "pool",
                                                                              "reduce",
                                                                              "arg-extreme",
                                                                              "resize",
                                                                              "reshape",
                                                                              "transpose",
                                                                              "slice",
                                                                              "pad",
                                                                              "concat",
                                                                              "gather",
                                                                              "gather-nd",
                                                                              "top-k",
                                                                              "nms",
                                                                              "detections",
                                                                              "opaque",
                                                                              "dequantize-blocks",
                                                                              "cumulative-sum",
                                                                              "scatter-nd",
                                                                              "loop-start",
                                                                              "loop-end",
                                                                              "read-state",
                                                                              "write-state",
                                                                              "rows",
                                                                              "products",
                                                                              "unfolded"};
  return kNames[op.index()];
}

Op OpOf(const op::Rows::Step& step, const TensorType& first_input) {
  if (step.reduce) return op::Reduce{*step.reduce, first_input.rank() - 1, first_input.rank()};
  return op::Map{step.formula};
}

FilterSums SumFilter(const Array& weights, int64_t channel, int64_t zero_point) {
  const int64_t depth = Product(weights.shape(), 1);
  const uint8_t flip = IsSigned(weights.dtype()) ? 128 : 0;  // Reads either type as uint8.
  FilterSums sums;
  for (const uint8_t bits : weights.As<uint8_t>().subspan(channel * depth, depth)) {
    const int64_t weight = (bits ^ flip) - flip - zero_point;
    sums.positive += std::max<int64_t>(weight, 0);
    sums.negative += std::max<int64_t>(-weight, 0);
  }
  return sums;
}

Shape ImageShape(const op::Conv& conv, const Shape& input) {
  if (conv.dense) return {1, 1, Product(input) / input.back(), input.back()};
  return conv.input_layout == Layout::kNchw ? Permuted(input, {0, 2, 3, 1}) : input;
}

}  // namespace hone
