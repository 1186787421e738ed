#include "src/model/import/lowering/resampling.h"

#include "src/model/graph/functions.h"
#include "src/model/import/lowering/layers.h"
#include "src/model/import/lowering/shaping.h"

namespace hone {
namespace {

TensorId InputSize(GraphBuilder& b, TensorId x, const Resampling& resampling) {
  return b.ok() ? b.SizeAs(DType::kFloat32, b.shape(x)[resampling.axis]) : kNoTensor;
}

// For each output cell, as float32.
TensorId SourcesAlong(GraphBuilder& b, TensorId x, const Resampling& resampling) {
  return b.MapAll({b.Convert(Positions(b, resampling.size), DType::kFloat32), InputSize(b, x, resampling),
                   b.SizeAs(DType::kFloat32, resampling.size), resampling.scale},
                  [&](const std::vector<Expr>& in) { return resampling.source(in[0], in[1], in[2], in[3]); });
}

TensorId KeptInside(GraphBuilder& b, TensorId places, TensorId x, const Resampling& resampling) {
  return b.Map(places, InputSize(b, x, resampling), [](Expr place, Expr size) { return Min(Max(place, 0), size - 1); });
}

// So that the last axis of `values` broadcasts along the axis that is resized.
TensorId AlongResizedAxis(GraphBuilder& b, TensorId values, TensorId x, const Resampling& resampling) {
  SizeList shape = b.shape(values);
  if (b.ok()) shape.resize(shape.size() + b.rank(x) - resampling.axis - 1, 1);
  return b.Reshape(values, shape);
}

// How many cells on each side of a source the filter may reach. A size may have been rounded up by a half.
Size ReachOf(const ResamplingFilter& filter, const Size& from, const Size& to) {
  if (!filter.antialiases) return filter.radius;
  return Greater(CeilDivide(2 * filter.radius * from, Greater(2 * to - 1, 1)), filter.radius);
}

}  // namespace

TensorId ResizeNearest(GraphBuilder& b, TensorId x, const Resampling& resampling) {
  const TensorId cells = b.Convert(KeptInside(b, SourcesAlong(b, x, resampling), x, resampling), DType::kInt64);
  const std::optional<Array> known = b.Value(cells);
  const bool keeps_all =
      known && b.shape(x)[resampling.axis] == resampling.size && known->Ints() == Iota(known->size());
  return keeps_all ? x : Gather(b, x, cells, resampling.axis);
}

TensorId ResizeLinear(GraphBuilder& b, TensorId x, const Resampling& resampling) {
  const TensorId sources = KeptInside(b, SourcesAlong(b, x, resampling), x, resampling);
  const auto cells = [&](Expr (*round)(Expr)) {
    return Gather(b, x, b.Convert(b.Map(sources, round), DType::kInt64), resampling.axis);
  };
  const TensorId weights = AlongResizedAxis(b, b.Map(sources, [](Expr at) { return at - Floor(at); }), x, resampling);
  return b.MapAll({cells(Floor), cells(Ceil), weights},
                  [](const std::vector<Expr>& in) { return in[0] + (in[1] - in[0]) * in[2]; });
}

TensorId ResizeWithFilter(GraphBuilder& b, TensorId x, const Resampling& resampling, const ResamplingFilter& filter) {
  // So many gathers and their weights fit in one formula. More are gathered at once, and summed.
  constexpr int64_t kMostSeparateTaps = 6;
  if (!b.ok()) return kNoTensor;
  const Size reach = ReachOf(filter, b.shape(x)[resampling.axis], resampling.size);
  const Size taps = 2 * reach;

  // These are [taps, outputs].
  const TensorId sources = SourcesAlong(b, x, resampling);
  const TensorId places =
      b.MapAll({sources, b.Convert(Positions(b, taps, 1), DType::kFloat32), b.SizeAs(DType::kFloat32, reach - 1)},
               [](const std::vector<Expr>& in) { return Floor(in[0]) + (in[1] - in[2]); });
  const TensorId inside = KeptInside(b, places, x, resampling);
  const TensorId strengths = b.MapAll({places, sources, resampling.scale, inside}, [&](const std::vector<Expr>& in) {
    const Expr distance = Abs(in[0] - in[1]);
    const Expr weight = filter.weight(filter.antialiases ? distance * Min(in[2], 1) : distance);
    return filter.excludes_outside ? Select(Equal(in[0], in[3]), weight, weight.Constant(0)) : weight;
  });
  const TensorId weights = b.Map(strengths, Reduce(b, op::Reduce::kSum, strengths, {0}), [](Expr weight, Expr total) {
    return Select(Equal(total, 0), weight, weight / total);
  });
  const TensorId cells = b.Convert(inside, DType::kInt64);

  const auto weighted = [&](TensorId its_cells, TensorId its_weights) {
    return b.Binary(Opcode::kMul, Gather(b, x, its_cells, resampling.axis),
                    AlongResizedAxis(b, its_weights, x, resampling));
  };
  if (!taps.known() || taps.known_value() > kMostSeparateTaps)
    return Reduce(b, op::Reduce::kSum, weighted(cells, weights), {resampling.axis}, /*keep_axes=*/false);
  TensorId sum = kNoTensor;
  for (int64_t tap = 0; tap < taps.known_value(); ++tap) {
    const auto of_tap = [&](TensorId table) { return Squeeze(b, SliceAxis(b, table, 0, tap, tap + 1), {0}); };
    const TensorId term = weighted(of_tap(cells), of_tap(weights));
    sum = tap == 0 ? term : b.Binary(Opcode::kAdd, sum, term);
  }
  return sum;
}

}  // namespace hone
