#include "src/model/passes/narrow_layers.h"

#include <algorithm>

#include "src/model/graph/functions.h"

namespace hone::passes {
namespace {

constexpr int64_t kChannelAxis = 3;

// Constant bytes with one scale, or one for each filter.
std::optional<GraphBuilder::Source<op::Dequantize>> ByteFilters(const GraphBuilder& b, TensorId weights) {
  const auto source = b.MadeBy<op::Dequantize>(weights);
  if (!source || !b.IsKnown(weights) || !IsByte(b.dtype(source->inputs[0]))) return std::nullopt;
  const Quantization& q = source->op.quantization;
  return q.per_tensor() || q.axis == 0 ? source : std::nullopt;
}

bool IsPointwise(const op::Conv& conv) {
  return conv.groups == 1 && std::ranges::all_of(conv.window, [](const SizedWindowAxis& w) {
           return w.kernel == 1 && w.stride == 1 && !w.may_pad();
         });
}

bool FitsInFourBits(const Array& bytes) {
  const int64_t lowest = IsSigned(bytes.dtype()) ? -8 : 0;
  for (int64_t i = 0; i < bytes.size(); ++i) {
    if (bytes.IntAt(i) < lowest || bytes.IntAt(i) > lowest + 15) return false;
  }
  return true;
}

// Unsigned weights and zero points both move down by half their range.
Array WithSign(const Array& bytes, int64_t bits) {
  if (IsSigned(bytes.dtype())) return bytes;
  Array moved({DType::kInt8, bytes.shape()});
  std::ranges::transform(bytes.As<uint8_t>(), moved.As<int8_t>().begin(),
                         [&](uint8_t value) { return static_cast<int8_t>(value - (1 << (bits - 1))); });
  return moved;
}

// As an op::DequantizeBlocks has them.
struct StoredBlocks {
  op::DequantizeBlocks op;
  Array weights;
  Array scales;
  Array zero_points;
};

std::optional<StoredBlocks> BlocksBehind(GraphBuilder& b, const op::Conv& conv, TensorId weights) {
  const auto constant = [&](TensorId id) { return *b.graph().constant(id); };
  if (const auto source = b.MadeBy<op::DequantizeBlocks>(weights)) {
    if (source->op.axis != kChannelAxis || !IsPointwise(conv)) return std::nullopt;
    return StoredBlocks{source->op, constant(source->inputs[0]), constant(source->inputs[1]),
                        constant(source->inputs[2])};
  }
  const auto source = ByteFilters(b, weights);
  if (!source || !conv.dense) return std::nullopt;
  const Array bytes = constant(source->inputs[0]);
  const int64_t filters = bytes.shape()[0];
  StoredBlocks stored = {{kChannelAxis, bytes.shape()[kChannelAxis]},
                         bytes,
                         Array({DType::kFloat32, {filters}}),
                         Array({bytes.dtype(), {filters}})};
  for (int64_t o = 0; o < filters; ++o) {
    stored.scales.SetDouble(o, source->op.quantization.scale(o));
    stored.zero_points.SetInt(o, source->op.quantization.zero_point(o));
  }
  if (FitsInFourBits(bytes) && FitsInFourBits(stored.zero_points)) stored.op.bits = 4;
  return stored;
}

// The high bytes of x - lowest, and after them along the first axis the low bytes.
TensorId BytePlanes(GraphBuilder& b, TensorId x) {
  const auto plane = [&](int shift) {
    return b.Map(x, [&](Expr value) {
      const Expr from_zero = Cast(value, DType::kInt32) - static_cast<double>(Lowest(value.dtype()));
      return Cast(from_zero >> shift, DType::kUInt8);
    });
  };
  const TensorId high = plane(8);
  return b.Add(op::Concat{0}, {high, plane(0)});
}

}  // namespace

std::optional<TensorId> FuseBlockedWeights(GraphBuilder& b, op::Conv conv, const TensorIds& inputs) {
  const std::optional<Array> bias = b.Value(inputs[2]);
  const std::optional<StoredBlocks> stored = bias ? BlocksBehind(b, conv, inputs[1]) : std::nullopt;
  if (!bias || !stored) return std::nullopt;
  const Shape by_filter = {bias->size(), stored->scales.size() / bias->size()};
  const int64_t bits = stored->op.bits;
  const int64_t block = std::min(stored->op.block, stored->weights.shape()[kChannelAxis]);
  op::BlockedWeights& blocked =
      conv.blocked.emplace(op::BlockedWeights{bits, block, stored->scales.Reshaped(by_filter)});
  const Array zero_points = WithSign(stored->zero_points, bits).Reshaped(by_filter);
  if (std::ranges::any_of(zero_points.As<int8_t>(), [](int8_t value) { return value != 0; }))
    blocked.zero_points = zero_points;
  blocked.rounds_input = stored->op.may_round_input && op::BlockedWeights::CanRound(block);
  conv.dense = true;
  return b.Add(conv, {inputs[0], b.Constant(WithSign(stored->weights, bits)), b.Constant(*bias)});
}

// x - zero point = 256 * (high - its high byte) + (low - its low byte). The task takes both planes to have a zero point
// of 0, so padding is written out first, and the zero point's share of each sum is taken off afterwards.
std::optional<TensorId> FuseWideInput(GraphBuilder& b, op::Conv conv, const TensorIds& inputs) {
  const auto input = b.MadeBy<op::Dequantize>(inputs[0]);
  const auto filters = ByteFilters(b, inputs[1]);
  if (!input || !filters || !input->op.quantization.per_tensor() || SizeOf(b.dtype(input->inputs[0])) != 2)
    return std::nullopt;
  TensorId x = input->inputs[0];
  const Quantization& q = input->op.quantization;
  const int64_t zero_point = q.zero_point() - Lowest(b.dtype(x));
  const Array weights = *b.graph().constant(filters->inputs[0]);
  const int64_t outputs = weights.shape()[0];
  const SizeList result = InferTypes(conv, b.graph().types(inputs))->front().shape;
  const SizeList halves = {2, Product(result, 0, std::ssize(result) - 1), outputs};
  if (!CheckLimits({DType::kInt32, halves}).ok()) return std::nullopt;

  op::IntegerConv& integer = conv.integer.emplace();
  Array high_share({DType::kInt32, {outputs}});
  Array low_share(high_share.type());
  std::vector<float> units;
  for (int64_t o = 0; o < outputs; ++o) {
    integer.weight_zero_points.push_back(filters->op.quantization.zero_point(o));
    const FilterSums sums = SumFilter(weights, o, integer.weight_zero_points[o]);
    if (sums.reach() > INT32_MAX) return std::nullopt;
    high_share.SetInt(o, (zero_point >> 8) * (sums.positive - sums.negative));
    low_share.SetInt(o, (zero_point & UINT8_MAX) * (sums.positive - sums.negative));
    units.push_back(q.scale() * filters->op.quantization.scale(o));
  }

  if (conv.dense) {
    x = b.Reshape(x, {halves[1], b.shape(x).back()});
  } else {
    auto& [rows, columns] = conv.window;
    const op::Pad pad = {{0, std::exchange(rows.pad_before, 0), std::exchange(columns.pad_before, 0), 0},
                         {0, std::exchange(rows.pad_after, 0), std::exchange(columns.pad_after, 0), 0}};
    x = b.Add(pad, {x, b.Scalar(b.dtype(x), static_cast<double>(q.zero_point()))});
  }
  const TensorId planes = BytePlanes(b, x);
  const TensorId sums =
      b.Reshape(b.Add(conv, {planes, filters->inputs[0], b.Constant(Array(low_share.type()))}), halves);
  const auto half = [&](int64_t which) {
    return b.Reshape(b.Add(op::Slice{{which, 0, 0}, {1, 1, 1}, {1, halves[1], outputs}}, {sums}), result);
  };
  return b.MapAll({half(0), b.Constant(high_share), half(1), b.Constant(low_share),
                   b.Constant(Array::FromFloats({outputs}, units)), inputs[2]},
                  [](const std::vector<Expr>& in) {
                    const Expr sum = Cast(in[0] - in[1], DType::kFloat32) * 256 + Cast(in[2] - in[3], DType::kFloat32);
                    return sum * in[4] + in[5];
                  });
}

}  // namespace hone::passes
