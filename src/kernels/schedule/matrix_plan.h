// What the families share that compute a convolution as a product of pixels by channels: how the work is cut into
// units, and how a pixel's window is cut into steps.
#pragma once

#include "src/kernels/schedule/plan.h"

namespace hone {

// A 1x1 convolution that neither skips nor pads sees all its pixels as one row.
bool IsOneRow(const Task& task);

struct MatrixPlan : Plan {
  bool one_row = false;
  Blocking blocks;  // Cuts the one row, or else each image's output rows.
  int64_t images = 1;
  // Of one block, in output pixels.
  int64_t block_rows = 1;
  int64_t block_columns = 1;

  ChannelTiling channels;       // Of one group.
  int64_t tiles_per_block = 1;  // Channel tiles.
  int64_t channel_blocks = 1;

  // Segments are contiguous in memory: kernel rows where possible, else single taps.
  int64_t segments_across = 1;  // In a kernel row.
  int64_t segments = 1;
  int64_t segment_length = 0;  // In elements.
  int64_t segment_steps = 0;

  int64_t block_pixels() const { return block_rows * block_columns; }
  int64_t steps() const { return segments * segment_steps; }
  int64_t units() const override { return images * blocks.count * channel_blocks; }

  // Call these in this order. They also set the knobs that they settle. A block has at most `limit` rows, or in one row
  // that many granules of pixels; 0 is no limit.
  void CutPixels(const Task& task, int64_t limit, int64_t granule);
  void CutChannels(const Task& task, const Schedule& wanted, int64_t tile_vectors);
};

}  // namespace hone
