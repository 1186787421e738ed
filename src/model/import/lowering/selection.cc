#include "src/model/import/lowering/selection.h"

#include <cmath>

#include "src/model/builder/size_arithmetic.h"
#include "src/model/graph/functions.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/shaping.h"

namespace hone {
namespace {

// Each step is a node of its own, so that the builder can follow sizes through them.
TensorId CountOfRange(GraphBuilder& b, TensorId start, TensorId limit, TensorId step) {
  const std::optional<Array> known_step = b.Value(step);
  if (known_step && known_step->DoubleAt(0) < 0 && known_step->IntAt(0) > -kLargestSize)
    return CountOfRange(b, limit, start, b.Map(step, Negate));
  if (!IsFloatingPoint(b.dtype(step))) {
    const auto wide = [&](TensorId x) { return b.Convert(x, DType::kInt64); };
    return b.Map(b.Map(b.Binary(Opcode::kSub, wide(start), wide(limit)), wide(step), FloorDiv), Negate);
  }
  // The runtimes divide in float64, which matters unless the step is 1.
  const DType dtype = known_step && known_step->DoubleAt(0) == 1 ? b.dtype(step) : DType::kFloat64;
  const TensorId distance = b.Convert(b.Binary(Opcode::kSub, limit, start), dtype);
  return b.Convert(b.Map(b.Binary(Opcode::kDiv, distance, b.Convert(step, dtype)), Ceil), DType::kInt64);
}

}  // namespace

TensorId Range(const Operands& n) {
  GraphBuilder& b = n.b;
  TensorIds scalars;
  for (size_t i = 0; i < 3; ++i) {
    if (b.type(n.in(i)).elements() != 1) return b.Fail(Invalid("its inputs must be scalars"));
    scalars.push_back(b.Reshape(b.IsKnown(n.in(i)) ? b.Constant(n.Known(i)) : n.in(i), {}));
  }
  const TensorId start = scalars[0];
  const TensorId step = scalars[2];
  if (b.IsKnown(step) && n.Known(2).DoubleAt(0) == 0) return b.Fail(Invalid("a range with a step of 0 is too large"));
  const SizeList count =
      ReadSizes(b, b.Map(CountOfRange(b, start, scalars[1], step), [](Expr x) { return Max(x, 0); }));
  if (!b.ok()) return kNoTensor;
  const TensorId counter = b.Convert(Positions(b, count[0]), b.dtype(start));
  return b.Binary(Opcode::kAdd, b.Binary(Opcode::kMul, counter, step), start);
}

// Each element that counts is put in the place that its rank among those gives it. The others all go to one spare
// place.
//
//   x          0  7  0  0  5  3
//   place      6  0  6  6  1  2
//   found      1  4  5  .  .  .  spare
TensorId NonZero(GraphBuilder& b, TensorId x) {
  if (b.rank(x) == 0) x = b.Reshape(x, {1});
  const SizeList shape = b.shape(x);
  const Size cells = Product(shape);
  const TensorId counts =
      b.Map(b.Reshape(x, {cells}), [](Expr value) { return Cast(Cast(value, DType::kBool), DType::kInt32); });
  const TensorId places =
      b.MapAll({counts, b.Add(op::CumulativeSum{}, {counts}), b.SizeAs(DType::kInt32, cells)},
               [](const std::vector<Expr>& in) { return Select(Equal(in[0], 0), in[2], in[1] - 1); });
  const Formula replace =
      MakeFormula({DType::kInt64, DType::kInt64}, [](const std::vector<Expr>& in) { return in[1]; });
  const TensorId room = BroadcastTo(b, b.Scalar(DType::kInt64, 0), {cells + 1});
  const TensorId all = b.Add(op::ScatterNd{replace}, {room, b.Reshape(places, {cells, 1}), Positions(b, cells)});
  const TensorId found = Unsqueeze(b, FirstRows(b, all, Reduce(b, op::Reduce::kSum, counts, {0})), {0});
  if (shape.size() == 1) return found;
  const auto for_each_axis = [&](const SizeList& values) { return Unsqueeze(b, b.Sizes(values), {1}); };
  return b.MapAll({found, for_each_axis(Strides(shape)), for_each_axis(shape)},
                  [](const std::vector<Expr>& in) { return TruncatedMod(in[0] / in[1], in[2]); });
}

TensorId FirstRows(GraphBuilder& b, TensorId rows, TensorId count) {
  if (!b.ok()) return kNoTensor;
  SizeList shape = b.shape(rows);
  shape[0] = b.DefineSize(count, {0, std::min(shape[0].most(), kMaxTensorBytes)});
  return b.Add(op::Slice{Shape(shape.size()), Shape(shape.size(), 1), shape}, {rows});
}

}  // namespace hone
