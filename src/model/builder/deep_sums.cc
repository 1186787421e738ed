#include "src/model/builder/deep_sums.h"

#include <algorithm>

#include "src/base/arithmetic.h"

namespace hone::passes {
namespace {

// The same stretch of each group's channels.
TensorId Channels(GraphBuilder& b, TensorId x, int64_t groups, int64_t first, int64_t count) {
  SizeList shape = b.shape(x);
  const Size rows = Product(shape, 0, std::ssize(shape) - 1) * groups;
  const TensorId by_group = b.Reshape(x, {rows, FloorDivide(shape.back(), groups)});
  shape.back() = groups * count;
  return b.Reshape(b.Add(op::Slice{{0, first}, {1, 1}, {rows, count}}, {by_group}), shape);
}

}  // namespace

bool CanOutgrowAccumulator(const Graph& graph, TensorId x, TensorId weights, const op::IntegerConv& integer) {
  const int64_t depth = Product(graph.type(weights).shape, 1).known_value();
  if (depth <= kSafeDepth / 2) return false;
  const Array* values = graph.constant(weights);
  if (values == nullptr) return true;
  const int64_t up = Highest(graph.type(x).dtype) - integer.input_zero_point;
  const int64_t down = integer.input_zero_point - Lowest(graph.type(x).dtype);
  for (int64_t o = 0; o < values->shape()[0]; ++o) {
    const auto [positive, negative] = SumFilter(*values, o, integer.weight_zero_points[o]);
    if (std::max(positive * up + negative * down, positive * down + negative * up) > 1 << 30) return true;
  }
  return false;
}

TensorId SumInParts(GraphBuilder& b, TensorId x, TensorId weights, int64_t groups,
                    const std::function<TensorId(TensorId, TensorId)>& sum) {
  const Shape filter = b.Fixed(b.shape(weights));
  const int64_t window = filter[1] * filter[2];
  HONE_CHECK(window <= kSafeDepth);
  const int64_t channels = filter[3];
  // Parts of equal size share their task.
  const int64_t parts = CeilDiv(channels, kSafeDepth / window);
  const int64_t step = CeilDiv(channels, parts);
  TensorId total = b.Scalar(DType::kInt64, 0);
  for (int64_t first = 0; first < channels; first += step) {
    const int64_t count = std::min(step, channels - first);
    const TensorId inputs = Channels(b, x, groups, first, count);
    const TensorId part = sum(inputs, Channels(b, weights, 1, first, count));
    total = b.Binary(Opcode::kAdd, total, b.Convert(part, DType::kInt64));
  }
  return total;
}

}  // namespace hone::passes
