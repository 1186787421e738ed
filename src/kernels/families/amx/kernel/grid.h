// Sums one grid of tiles into a buffer. Where the target has no tiles, it does the same with vpdpbusd, from the same
// packed weights: that is what a library falls back on.
#pragma once

#include "src/kernels/codegen/vector_builder.h"
#include "src/kernels/families/amx/plan.h"

namespace hone::amx {

struct Grid {
  std::vector<Pointer> tiles;  // For each row of the grid, its first window.
  int64_t pitch;               // From one window to the next.
  Pointer step_offsets;        // For each step, an int64: where it reads in a window.
  int64_t vectors;             // Columns of the grid.
  Pointer biases;
  // Where a step's panels start. Each has `vectors` vectors.
  std::function<Pointer(Index step)> panels;
  bool streams_activations = false;
  bool streams_weights = false;
  // Other work, which is emitted once in each step, before any sum is stored.
  std::function<void(Index step)> meanwhile = [](Index) {};
};

class GridMultiplier {
 public:
  // The buffer has a slot for each row of each row of tiles.
  GridMultiplier(VectorBuilder& v, const AmxPlan& plan, Pointer buffer) : v_(v), plan_(plan), buffer_(buffer) {}
  static int64_t SlotBytes(const AmxPlan& plan) { return plan.schedule.tile_vectors() * kTileRowBytes; }
  static int64_t BufferBytes(const AmxPlan& plan) { return plan.grid_rows() * plan.tile_pixels() * SlotBytes(plan); }

  // All calls of Multiply are within `body`.
  void WithTiles(const std::function<void()>& body);
  void Multiply(const Grid& grid);
  Pointer SumsOf(Index slot) const { return buffer_ + slot * SlotBytes(plan_); }

 private:
  int64_t activation_registers() const;
  Index StepOffset(const Grid& grid, Index step);
  void MultiplyTiles(const Grid& grid);
  void MultiplyVectors(const Grid& grid);

  VectorBuilder& v_;
  const AmxPlan& plan_;
  Pointer buffer_;
};

}  // namespace hone::amx
