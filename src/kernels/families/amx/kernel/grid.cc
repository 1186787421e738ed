// Registers 0 to 3 hold sums. Of the other four, activations take the first and weights the rest. A side with more
// tiles than registers goes through them in turn, which works because the other side then has only one.
#include "src/kernels/families/amx/kernel/grid.h"

#include "src/kernels/codegen/tiles.h"
#include "src/kernels/parts/register_tile.h"

namespace hone::amx {
namespace {

constexpr int64_t kOperandRegisters = kTileRegisters - kMaxGridTiles;
// Vector registers that hold sums in the fallback.
constexpr int64_t kMostVectorSums = 24;

}  // namespace

int64_t GridMultiplier::activation_registers() const { return std::min(plan_.grid_rows(), kOperandRegisters - 1); }

void GridMultiplier::WithTiles(const std::function<void()>& body) {
  if (!v_.isa().has_tiles()) return body();
  Tiles::Shapes shapes;
  shapes.fill({plan_.panels_per_step(), kTileRowBytes});
  std::fill_n(shapes.begin(), kMaxGridTiles, Tiles::Shape{plan_.tile_pixels(), kTileRowBytes});
  std::fill_n(shapes.begin() + kMaxGridTiles, activation_registers(),
              Tiles::Shape{plan_.tile_pixels(), plan_.step_bytes});
  Tiles::Use(v_, shapes, body);
}

Index GridMultiplier::StepOffset(const Grid& grid, Index step) {
  return plan_.steps() == 1 ? 0 : v_.LoadIndex(grid.step_offsets + step * SizeOf(DType::kInt64), DType::kInt64);
}

void GridMultiplier::Multiply(const Grid& grid) {
  HONE_CHECK(std::ssize(grid.tiles) <= plan_.grid_rows() && grid.vectors <= plan_.schedule.tile_vectors());
  v_.isa().has_tiles() ? MultiplyTiles(grid) : MultiplyVectors(grid);
}

void GridMultiplier::MultiplyTiles(const Grid& grid) {
  Tiles tiles(v_);
  const auto for_each_tile = [&](const std::function<void(int64_t sums, int64_t row, int64_t column)>& body) {
    for (int64_t sums = 0; sums < std::ssize(grid.tiles) * grid.vectors; ++sums)
      body(sums, sums / grid.vectors, sums % grid.vectors);
  };
  for_each_tile([&](int64_t sums, int64_t, int64_t column) {
    tiles.Load(sums, grid.biases + column * kTileRowBytes, /*stride=*/0);
  });
  v_.For(plan_.steps(), [&](Index step) {
    const Index offset = StepOffset(grid, step);
    const Pointer panels = grid.panels(step);
    for_each_tile([&](int64_t sums, int64_t row, int64_t column) {
      const int64_t activations = kMaxGridTiles + row % activation_registers();
      const int64_t weights =
          kMaxGridTiles + activation_registers() + column % (kOperandRegisters - activation_registers());
      if (column == 0) tiles.Load(activations, grid.tiles[row] + offset, grid.pitch, grid.streams_activations);
      if (row == 0)
        tiles.Load(weights, panels + column * kTileRowBytes, grid.vectors * kTileRowBytes, grid.streams_weights);
      tiles.Multiply(sums, activations, weights);
    });
    grid.meanwhile(step);
  });
  for_each_tile([&](int64_t sums, int64_t row, int64_t column) {
    tiles.Store(sums, SumsOf(row * plan_.tile_pixels()) + column * kTileRowBytes, SlotBytes(plan_));
  });
}

void GridMultiplier::MultiplyVectors(const Grid& grid) {
  v_.For(plan_.steps(), grid.meanwhile);
  Dot dot = plan_.dot;
  dot.multiply = v_.isa().fastest_multiply();
  HONE_CHECK(dot.multiply.kind == Multiply::kVpdpbusd);

  const auto multiply = [&](Pointer first_window, Index first_slot, int64_t pixels) {
    RegisterTile tile(v_, dot, pixels, grid.vectors);
    Vecs sums;
    for (int64_t i = 0; i < pixels * grid.vectors; ++i)
      sums.push_back(v_.Load(grid.biases + i % grid.vectors * kTileRowBytes, DType::kInt32, dot.lanes));
    sums = v_.ForCarrying(0, plan_.steps(), sums, [&](Index step, const Vecs& before) {
      const Pointer inputs = first_window + StepOffset(grid, step);
      const Pointer panels = grid.panels(step);
      return v_.ForCarrying(0, plan_.panels_per_step(), before, [&](Index panel, Vecs carried) {
        std::vector<Pointer> rows = {inputs + panel * dot.depth};
        while (std::ssize(rows) < pixels) rows.push_back(rows.back() + grid.pitch);
        tile.Step(rows, panels + panel * (grid.vectors * kTileRowBytes), DType::kInt8, carried);
        return carried;
      });
    });
    const Pointer first_sums = SumsOf(first_slot);
    for (int64_t i = 0; i < std::ssize(sums); ++i)
      v_.Store(first_sums + (i / grid.vectors * SlotBytes(plan_) + i % grid.vectors * kTileRowBytes), sums[i]);
  };
  const Blocking parts = Blocking::Make(plan_.tile_pixels(), kMostVectorSums / grid.vectors);
  v_.For(std::ssize(grid.tiles), [&](Index row) {
    Pointer tile = grid.tiles[0];
    for (int64_t other = 1; other < std::ssize(grid.tiles); ++other)
      tile = Select(Equal(row, other), grid.tiles[other], tile);
    v_.For(parts.count, [&](Index part) {
      const Index first = Min(part * parts.size, parts.total - parts.size);
      multiply(tile + first * grid.pitch, row * plan_.tile_pixels() + first, parts.size);
    });
  });
}

}  // namespace hone::amx
