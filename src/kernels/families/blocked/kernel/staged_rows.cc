#include "src/kernels/families/blocked/kernel/staged_rows.h"

#include "src/kernels/codegen/copies.h"

namespace hone::blocked {
namespace {

// Compared as integers, among which a NaN is larger than all numbers.
Vec LargestMagnitude(VectorBuilder& v, const Vecs& values) {
  const int64_t lanes = values[0].lanes;
  Vec largest = v.Splat(kInt, 0, lanes);
  for (const Vec& value : values)
    largest = v.Max(v.Apply(Opcode::kBitAnd, v.Bitcast(value, kInt), v.Splat(kInt, INT32_MAX, lanes)), largest);
  return v.Bitcast(v.Fold(Opcode::kMax, largest), kFloat);
}

}  // namespace

// A row takes one cache line more than it needs, so that the rows of a tile do not share their sets in the cache.
StagedRows::StagedRows(const KernelSpec& spec, ScratchLayout& layout)
    : task_(spec.task()),
      plan_(spec.plan_as<BlockedPlan>()),
      row_bytes_(RoundUp(plan_.blocks * plan_.padded_block() * SizeOf(plan_.dot.operand()), kAlignment) + kAlignment),
      operands_(layout.Reserve(plan_.rows.size * row_bytes_)),
      scalars_(layout.Reserve(plan_.on_bytes() ? plan_.rows.size * plan_.blocks * 8 : 0)) {}

Index StagedRows::Operands(Index row, Index block) const {
  return row * row_bytes_ + block * (plan_.padded_block() * SizeOf(plan_.dot.operand())) + operands_;
}

void StagedRows::StageBlock(VectorBuilder& v, Pointer scratch, Pointer from, int64_t count, Index row,
                            Index block) const {
  const Pointer to = scratch + Operands(row, block);
  if (!task_.rounds_input()) {
    EmitCopy(v, from, kFloat, count, to, kFloat);
    v.ForTiles(plan_.padded_block() - count, v.lanes(),
               [&](Index i, int64_t lanes) { v.Store(to + (i + count) * 4, v.Splat(kFloat, 0, lanes)); });
    return;
  }

  const int64_t lanes = v.lanes();
  Vecs values;
  for (int64_t first = 0; first < plan_.block; first += lanes) {
    const int64_t present = std::min(count - first, lanes);
    values.push_back(present > 0 ? v.LoadFirst(from + first * 4, kFloat, present, lanes) : v.Splat(kFloat, 0, lanes));
  }
  const auto number = [&](double value) { return v.Splat(kFloat, value, 1); };
  const Vec largest = LargestMagnitude(v, values);
  const Vec steps = number(op::BlockedWeights::kInputSteps);
  const Vec counts = v.Apply(Opcode::kLess, number(op::BlockedWeights::kLeastRoundedMagnitude), largest);
  const Vec inverse = v.Shuffle(v.Select(counts, v.Apply(Opcode::kDiv, steps, largest), number(0)), IntList(lanes));
  const Vec scale = v.Apply(Opcode::kDiv, largest, steps);
  Vec sum = v.Splat(kInt, 0, lanes);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const Vec rounded = v.RoundToInt(v.Mul(values[i], inverse));
    sum = v.Add(sum, rounded);
    if (plan_.on_bytes()) {
      v.Store(to + i * lanes, v.Convert(rounded, DType::kInt8));
    } else {
      v.Store(to + i * lanes * 4, v.Mul(v.Convert(rounded, kFloat), v.Shuffle(scale, IntList(lanes))));
    }
  }
  if (!plan_.on_bytes()) return;
  const double factor = task_.weight_zero_point() ? -1 : -Real(plan_.weight_offset());
  v.Store(scratch + Scale(row, block), scale);
  v.Store(scratch + Start(row, block), v.Mul(v.Fold(Opcode::kAdd, sum), v.Splat(kInt, factor, 1)));
}

void StagedRows::Emit(VectorBuilder& v, Pointer scratch, Pointer input, Index rows) const {
  const int64_t depth = task_.input_channels();
  v.For(rows, [&](Index row) {
    v.ForTiles(depth, plan_.block, [&](Index first, int64_t count) {
      StageBlock(v, scratch, input + (row * depth + first) * 4, count, row, first / plan_.block);
    });
  });
}

}  // namespace hone::blocked
