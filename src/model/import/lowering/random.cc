#include "src/model/import/lowering/random.h"

#include <numbers>

#include "src/model/graph/functions.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/shaping.h"

namespace hone {

TensorId UniformNoise(GraphBuilder& b, const SizeList& shape, std::optional<int64_t> seed) {
  return b.Add(op::Noise{shape, seed.value_or(0), seed.has_value()}, {});
}

// Box and Muller's transform of two uniform values.
TensorId NormalNoise(GraphBuilder& b, const SizeList& shape, std::optional<int64_t> seed) {
  b.Fail(CheckLimits({DType::kFloat32, shape}));
  if (!b.ok()) return kNoTensor;
  const TensorId pairs = UniformNoise(b, {2, Product(shape)}, seed);
  const auto half = [&](int64_t which) { return b.Reshape(SliceAxis(b, pairs, 0, which, which + 1), shape); };
  return b.Map(half(0), half(1),
               [](Expr u, Expr v) { return Sqrt(Log(1 - u) * -2) * Cos(v * (2 * std::numbers::pi)); });
}

// The class is the number of those whose running total the draw reaches. So one without a chance is never drawn.
TensorId DrawClasses(GraphBuilder& b, TensorId logits, const Size& draws, std::optional<int64_t> seed) {
  if (!HasRank(b, logits, 2)) return kNoTensor;
  const TensorId chances = Softmax(b, logits, {1});
  const TensorId totals = Unsqueeze(b, CumulativeSum(b, chances, 1, /*exclusive=*/false, /*reverse=*/false), {1});
  const TensorId passed =
      b.MapAll({UniformNoise(b, {b.shape(logits)[0], draws, 1}, seed), totals, SliceAxis(b, totals, 2, -1, INT64_MAX)},
               [](const std::vector<Expr>& in) {
                 return Cast(Min(LessOrEqual(in[1], in[0] * in[2]), in[1] < in[2]), DType::kInt32);
               });
  return b.Convert(Reduce(b, op::Reduce::kSum, passed, {2}, /*keep_axes=*/false), DType::kInt64);
}

}  // namespace hone
