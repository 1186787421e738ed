#include "src/kernels/families/blocked/kernel/tile_sums.h"

#include "src/kernels/codegen/tiles.h"

namespace hone::blocked {
namespace {

// Tile registers are not renamed, so blocks take turns between two of each kind.
constexpr int64_t kSlots = 2;
constexpr int64_t kFirstOfSums = 0;
constexpr int64_t kFirstOfInputs = kSlots;
constexpr int64_t kFirstOfWeights = 2 * kSlots;
constexpr int64_t kBytesOfSums = kTileRows * kTileRowBytes;
constexpr int64_t kSumLanes = kTileRowBytes / 4;

}  // namespace

TileSums::TileSums(const KernelSpec& spec, const StagedRows& rows, ScratchLayout& layout)
    : plan_(spec.plan_as<BlockedPlan>()),
      layout_(spec),
      rows_(rows),
      depth_(std::min(plan_.block, kTileRowBytes)),
      weights_(layout.Reserve(plan_.on_tiles() ? plan_.blocks * plan_.block * plan_.tile_channels : 0)),
      sums_(layout.Reserve(plan_.on_tiles() ? kSlots * kBytesOfSums : 0)) {}

Index TileSums::Weights(Index vector, Index step) const {
  return (vector * (plan_.blocks * plan_.block / plan_.dot.depth) + step) * kTileRowBytes + weights_;
}

void TileSums::Multiply(VectorBuilder& v, const Square& square, Index block, int64_t slot) const {
  Tiles tiles(v);
  tiles.Zero(kFirstOfSums + slot);
  for (int64_t input = 0; input < plan_.block; input += depth_) {
    const Index step = block * (plan_.block / plan_.dot.depth) + input / plan_.dot.depth;
    tiles.Load(kFirstOfInputs + slot, square.scratch + (rows_.Operands(square.first_row, block) + input),
               rows_.Operands(1, 0) - rows_.Operands(0, 0));
    tiles.Load(kFirstOfWeights + slot, square.scratch + Weights(square.vector, step), kTileRowBytes);
    tiles.MultiplySigned(kFirstOfSums + slot, kFirstOfInputs + slot, kFirstOfWeights + slot);
  }
  tiles.Store(kFirstOfSums + slot, square.scratch + (sums_ + slot * kBytesOfSums), kTileRowBytes);
}

void TileSums::AddScaled(VectorBuilder& v, const Square& square, Index block, int64_t slot, Vecs& totals) const {
  const Vec scales = v.Load(square.packed + (layout_.Scales(block) + square.vector * kTileRowBytes), kFloat, kSumLanes);
  const Pointer of_inputs = square.scratch + rows_.Scale(square.first_row, block);
  for (int64_t row = 0; row < kTileRows; ++row) {
    const Vec sums = v.Load(square.scratch + (sums_ + slot * kBytesOfSums + row * kTileRowBytes), kInt, kSumLanes);
    const Vec of_input = v.LoadRepeated(of_inputs + (rows_.Scale(row, 0) - rows_.Scale(0, 0)), kFloat, 1, kSumLanes);
    totals[row] = v.MultiplyAccumulate(kFloatMultiply, totals[row], v.Convert(sums, kFloat), v.Mul(scales, of_input));
  }
}

void TileSums::Emit(VectorBuilder& v, Pointer scratch, Pointer packed, Pointer totals, Index row_tiles) const {
  Tiles::Shapes shapes;
  for (int64_t slot = 0; slot < kSlots; ++slot) {
    shapes[kFirstOfSums + slot] = {kTileRows, kTileRowBytes};
    shapes[kFirstOfInputs + slot] = {kTileRows, depth_};
    shapes[kFirstOfWeights + slot] = {depth_ / plan_.dot.depth, kTileRowBytes};
  }
  const auto sum_square = [&](const Square& square) {
    const Pointer first_total = totals + (square.first_row * layout_.row_bytes() + square.vector * kTileRowBytes);
    Vecs sums;
    for (int64_t row = 0; row < kTileRows; ++row)
      sums.push_back(v.Load(first_total + row * layout_.row_bytes(), kFloat, kSumLanes));
    Multiply(v, square, 0, 0);
    const int64_t turns = (plan_.blocks - 1) / kSlots;
    sums = v.ForCarrying(0, turns, sums, [&](Index turn, Vecs so_far) {
      for (int64_t slot = 0; slot < kSlots; ++slot) {
        Multiply(v, square, turn * kSlots + slot + 1, (slot + 1) % kSlots);
        AddScaled(v, square, turn * kSlots + slot, slot, so_far);
      }
      return so_far;
    });
    for (int64_t block = turns * kSlots; block < plan_.blocks; ++block) {
      if (block + 1 < plan_.blocks) Multiply(v, square, block + 1, (block + 1) % kSlots);
      AddScaled(v, square, block, block % kSlots, sums);
    }
    for (int64_t row = 0; row < kTileRows; ++row) v.Store(first_total + row * layout_.row_bytes(), sums[row]);
  };
  Tiles::Use(v, shapes, [&] {
    v.For(plan_.schedule.tile_vectors(), [&](Index vector) {
      v.For(row_tiles, [&](Index tile) { sum_square({scratch, packed, tile * kTileRows, vector}); });
    });
  });
}

}  // namespace hone::blocked
