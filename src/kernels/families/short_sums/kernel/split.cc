#include "src/kernels/families/short_sums/kernel/split.h"

namespace hone::short_sums {
namespace {

constexpr int64_t kSampleSize = kSamplePieces * kSamplePieceBytes;

enum StoredField : uint8_t { kBase = 0, kCentre = 4, kCentreTwice = 8 };

// Of what `change` makes of each piece.
Index SumOver(VectorBuilder& v, const Vecs& sample, const std::function<Vec(Vec)>& change) {
  Vec sums = v.Splat(DType::kInt16, 0, kSamplePieceBytes);
  for (const Vec& piece : sample) sums = v.Add(sums, v.Convert(change(piece), DType::kInt16));
  return v.FirstLane(v.Fold(Opcode::kAdd, v.Convert(sums, DType::kInt32)));
}

}  // namespace

Split Split::Choose(VectorBuilder& v, const Vecs& sample, bool whole_bytes) {
  HONE_CHECK(std::ssize(sample) == kSamplePieces);
  const DType operand = sample[0].dtype;
  const Index mean = SumOver(v, sample, [&](Vec x) { return v.ToOperand(x, DType::kUInt8); }) / kSampleSize;
  // A centre of 0 spares the kernel the sums of the weights, which is worth more than a few steps of the centre.
  constexpr int64_t kLeastCentre = 5;
  const auto or_zero = [&](Index centre) { return Select(Inside(centre, kLeastCentre), 0, centre); };
  if (whole_bytes) return {.base = 0, .centre = or_zero(mean + Lowest(operand))};

  const Index base = Min(Max(mean - kLowValues / 2, 0), kLowValues - 1);
  const Vec bases = v.SplatIndex(base, operand, kSamplePieceBytes);
  const Vec mask = v.Splat(operand, kLowValues - 1, kSamplePieceBytes);
  const Index low_sum = SumOver(v, sample, [&](Vec x) { return v.Apply(Opcode::kBitAnd, v.Sub(x, bases), mask); });
  return {.base = base, .centre = or_zero(low_sum / kSampleSize)};
}

void Split::Store(VectorBuilder& v, Pointer to) const {
  v.StoreIndex(to + kBase, DType::kInt32, base);
  v.StoreIndex(to + kCentre, DType::kInt32, centre);
  v.Store(to + kCentreTwice, v.SplatIndex(centre, DType::kInt16, 2));
}

Split Split::Load(VectorBuilder& v, Pointer from) {
  return {v.LoadIndex(from + kBase, DType::kInt32), v.LoadIndex(from + kCentre, DType::kInt32)};
}

Vec Split::LoadCentre(VectorBuilder& v, Pointer from, int64_t words) {
  return v.LoadRepeated(from + kCentreTwice, DType::kInt16, 2, words);
}

}  // namespace hone::short_sums
