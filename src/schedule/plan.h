// Plans: the loop extents that a task, a schedule and an ISA imply. The emitters, the weight packers and the cost model
// all read the same plan, and none of them needs the others.
#pragma once

#include <variant>
#include <vector>

#include "src/base/arithmetic.h"
#include "src/schedule/schedule.h"
#include "src/target/target.h"
#include "src/task/task.h"

namespace hone {

// One dot step at a schedule's vector width. For float32 it is a multiply-add.
struct Dot {
  int64_t lanes = 0;  // Channels in a vector.
  int64_t depth = 1;
  DType operand = DType::kFloat32;
  int64_t instructions = 1;
  int64_t free_registers = 0;  // Those of the ISA, less the step's temporaries.

  int64_t pixels = 1;  // That one instruction takes; see Isa::matrix_pixels.
  int64_t spread = 1;  // Neighbouring 32-bit lanes that hold parts of one channel's sum.

  int64_t elements() const { return lanes * depth; }
  int64_t sum_lanes() const { return lanes * spread; }
};

// `total` items in equal blocks. The last block is moved back to end with the last item, so that one piece of code
// serves all; it does again a few items of the block before it.
struct Blocking {
  int64_t total = 1;
  int64_t size = 1;
  int64_t count = 1;

  // Blocks of at most `limit` granules; 0 is no limit.
  static Blocking Make(int64_t total, int64_t limit, int64_t granule = 1);
  int64_t Start(int64_t block) const { return std::min(block * size, total - size); }
  bool overlaps() const { return count * size != total; }
};

// Output channels in tiles of whole vectors, and perhaps one smaller tile.
struct ChannelTiling {
  int64_t tile = 0;
  int64_t full_tiles = 0;
  int64_t rest = 0;

  static ChannelTiling Make(int64_t channels, int64_t tile) { return {tile, channels / tile, channels % tile}; }
  int64_t tiles() const { return full_tiles + (rest > 0 ? 1 : 0); }
};

// conv2d and dense, as a matrix product that reads its left side straight from the image.
struct GemmPlan {
  Schedule schedule;
  Dot dot;

  // A 1x1 convolution that neither skips nor pads sees all its pixels as one row, and blocks that row. Others block
  // rows.
  bool one_row = false;
  Blocking blocks;
  int64_t images = 1;
  int64_t block_rows = 1;
  int64_t block_columns = 1;

  ChannelTiling channels;  // Of one group.
  int64_t tiles_per_block = 1;
  int64_t channel_blocks = 1;

  // The reduction runs over segments, which are contiguous in the image: kernel rows where possible, else single taps.
  int64_t segments_across = 1;
  int64_t segments = 1;
  int64_t segment_length = 0;
  int64_t segment_steps = 0;

  bool staged = false;
  int64_t staged_rows = 0;
  int64_t staged_columns = 0;
  bool checks_bounds = false;  // Padding is not staged, so each tap of each pixel is tested.

  int64_t units() const { return images * blocks.count * channel_blocks; }
  // The last block of one row that is read in place is shorter than the others, and overlaps none.
  bool short_last_block() const { return one_row && !staged; }
  int64_t block_pixels() const { return block_rows * block_columns; }
  // How many pixels are cut into tiles at a time.
  int64_t run_pixels() const { return schedule.cross_rows() != 0 ? block_pixels() : block_columns; }
  int64_t steps() const { return segments * segment_steps; }
  // Where in its segment a step reads. The last step overlaps the one before it rather than read past the end.
  int64_t StepOffset(int64_t step) const {
    return std::min(step * dot.depth, std::max<int64_t>(segment_length - dot.depth, 0));
  }
};

// Depthwise on the dot instruction. Input rows are interleaved in bundles of `dot.depth`, so that each lane holds one
// channel's vertical taps and a dot step does a whole column of the kernel.
struct DepthwisePlan {
  Schedule schedule;
  Dot dot;

  Blocking bands;    // Of output rows.
  Blocking columns;  // Of output columns.
  int64_t images = 1;
  int64_t block_channels = 0;  // Divides the channels.
  int64_t channel_blocks = 1;
  ChannelTiling channels;  // Of one block.

  // For each bundle, its input rows, counted from the first row that a tile reads.
  std::vector<Shape> bundles;
  // Each pair of an output row of the tile and a bundle that it reads. `taps` has the kernel row for each row of the
  // bundle, or -1.
  struct Use {
    int64_t row;
    int64_t bundle;
    Shape taps;
  };
  std::vector<Use> uses;
  int64_t span = 0;  // Input columns that a block reads, padding included.
  bool unroll_taps = true;

  // NCHW input and channel multipliers are first rewritten as plain NHWC.
  bool staged = false;
  int64_t staged_rows = 0;

  // With `row_parts`, a channel tile is four vectors, which hold one of `chunks` for each of `columns`.
  Blocking chunks;

  bool in_registers() const { return schedule.row_parts() != 0; }
  // The channel in a lane of a tile, when it is interleaved in registers. Wide zips and packs work on each 16 bytes
  // alone, and each undoes the other's order, so this order needs no shuffle across them.
  int64_t ZippedChannel(int64_t vector, int64_t lane) const {
    return (lane / 4 * 16 + vector * 4 + lane % 4) % chunks.size;
  }
  int64_t units() const { return images * bands.count * channel_blocks; }
};

using Plan = std::variant<GemmPlan, DepthwisePlan>;

bool UsesDepthwisePlan(const Task& task);
bool CanInterleaveInRegisters(const Task& task, DType operand);

// Fails if the schedule is illegal. Knobs that exceed the task or have no effect are put right in the plan's own
// schedule, so that schedules which give the same code become equal.
absl::StatusOr<Plan> MakePlan(const Task& task, const Isa& isa, const Schedule& schedule);

const Schedule& ScheduleOf(const Plan& plan);
// Pieces of work that threads can share.
int64_t UnitsOf(const Plan& plan);
// Whether no output is computed twice, so that a residual may be overwritten by its sum.
bool WritesOnce(const Plan& plan);

}  // namespace hone
