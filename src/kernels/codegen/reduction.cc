#include "src/kernels/codegen/reduction.h"

#include <bit>
#include <cmath>
#include <map>

namespace hone {

Opcode Reduction::opcode() const {
  switch (kind_) {
    case op::Reduce::kSum:
    case op::Reduce::kMean: return Opcode::kAdd;
    case op::Reduce::kProduct: return Opcode::kMul;
    case op::Reduce::kMax:
    case op::Reduce::kMaxOrNan: return Opcode::kMax;
    case op::Reduce::kMin:
    case op::Reduce::kMinOrNan: return Opcode::kMin;
  }
  FailCheck("the kind is known", __FILE_NAME__, __LINE__);
}

Vec Reduction::Identity(VectorBuilder& v, DType dtype, int64_t lanes) const {
  switch (opcode()) {
    case Opcode::kMax: return v.Splat(dtype, -INFINITY, lanes);
    case Opcode::kMin: return v.Splat(dtype, INFINITY, lanes);
    case Opcode::kMul: return v.Splat(dtype, 1, lanes);
    default: return v.Splat(dtype, 0, lanes);
  }
}

Vec Reduction::Combine(VectorBuilder& v, Vec term, Vec total) const {
  const Vec combined = v.Apply(opcode(), term, total);
  // A maximum or a minimum keeps a total that is NaN by itself, but passes over a term that is.
  const bool takes_nan = IsFloat(term.dtype) && (kind_ == op::Reduce::kMaxOrNan || kind_ == op::Reduce::kMinOrNan);
  return takes_nan ? v.Select(v.Apply(Opcode::kEqual, term, term), combined, term) : combined;
}

Vec Reduction::Fold(VectorBuilder& v, Vec totals) const {
  HONE_CHECK(std::has_single_bit(static_cast<uint64_t>(totals.lanes)));
  for (int64_t half = totals.lanes / 2; half > 0; half /= 2) {
    const Vec lower = v.Slice(totals, 0, half);
    totals = Combine(v, v.Slice(totals, half, half), lower);
  }
  return totals;
}

Vecs ForReducing(VectorBuilder& v, Index count, int64_t most, const std::vector<Total>& totals,
                 const std::function<Vecs(Index, Vecs)>& body, int64_t run_length) {
  Vecs identities;
  std::map<size_t, DType> in_runs;  // The type in which each such sum adds its runs.
  for (const Total& total : totals) {
    if (total.is_wide) in_runs[identities.size()] = DType::kInt64;
    if (total.reduction.adds() && IsFloat(total.dtype) && most > run_length)
      in_runs[identities.size()] = DType::kFloat64;
    identities.push_back(total.reduction.Identity(v, total.dtype, total.lanes));
  }
  if (in_runs.empty()) return v.ForCarrying(0, count, identities, body);

  Vecs results = identities;
  for (const auto& [sum, wide] : in_runs) results[sum] = v.Convert(results[sum], wide);
  results = v.ForCarrying(0, CeilDiv(count, run_length), results, [&](Index run, const Vecs& earlier) {
    Vecs own = earlier;
    for (const auto& [sum, wide] : in_runs) own[sum] = identities[sum];
    own = v.ForCarrying(run * run_length, Min(run * run_length + run_length, count), own, body);
    for (const auto& [sum, wide] : in_runs) own[sum] = v.Add(earlier[sum], v.Convert(own[sum], wide));
    return own;
  });
  for (const auto& [sum, wide] : in_runs) {
    if (wide == DType::kFloat64) results[sum] = v.Convert(results[sum], DType::kFloat32);
  }
  return results;
}

}  // namespace hone
