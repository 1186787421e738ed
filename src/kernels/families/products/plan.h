// Products of two activations, and attention. A unit is a block of rows of one matrix of the batch. The right sides are
// packed once for each matrix, and a block's scores never leave scratch memory:
//
//               keys                                                      columns
//          +-------------+                                               +-------+
//    depth | right       |                                          keys | right'|
//   +----+ +-------------+     between, a few rows at a time  +--------+ +-------+
//   |left| | sums        |  ------------------------------->  | left'  | | sums' | -> tail -> output
//   +----+ +-------------+                                    +--------+ +-------+
#pragma once

#include "src/kernels/schedule/family.h"

namespace hone::products {

// AMX sums this many tiles along each side at a time.
inline constexpr int64_t kGridSide = 2;

struct ProductsPlan : Plan {
  int64_t batch = 1;
  Blocking rows;  // `block_rows` counts register tiles, or grids of AMX tiles.

  bool on_tiles() const { return dot.multiply.on_tiles; }
  // Of a packed right side, and of the register tile.
  int64_t panel_columns() const { return schedule.tile_vectors() * dot.lanes; }

  std::string algorithm() const override { return on_tiles() ? "products-amx" : "products"; }
  int64_t units() const override { return batch * rows.count; }
  bool WritesOnce() const override { return !rows.overlaps(); }
  LoopProfile Loops(const Task& task) const override;
  std::vector<std::string> Describe(const Task& task) const override;

 protected:
  Estimate EstimateAllUnits(const Task& task) const override;
};

absl::StatusOr<std::unique_ptr<Plan>> MakeProductsPlan(const Task& task, const Isa& isa, const Schedule& wanted);

}  // namespace hone::products
