#include "src/kernels/schedule/matrix_plan.h"

#include "src/kernels/schedule/family.h"

namespace hone {

bool IsOneRow(const Task& task) {
  const Task::Axis& h = task.height();
  const Task::Axis& w = task.width();
  return std::max({h.kernel(), w.kernel(), h.stride(), w.stride()}) == 1 && !IsPadded(h) && !IsPadded(w) &&
         task.input_layout() == Task::NHWC && task.output_layout() == Task::NHWC;
}

void MatrixPlan::CutPixels(const Task& task, int64_t limit, int64_t granule) {
  one_row = IsOneRow(task);
  if (one_row) {
    blocks = Blocking::Make(OutputPixels(task), limit, granule);
    block_columns = blocks.size;
  } else {
    blocks = Blocking::Make(OutputHeight(task), limit);
    images = task.batch();
    block_rows = blocks.size;
    block_columns = OutputWidth(task);
  }
  schedule.set_block_rows(blocks.count == 1 ? 0 : Knob(CeilDiv(blocks.size, one_row ? granule : 1)));
}

void MatrixPlan::CutChannels(const Task& task, const Schedule& wanted, int64_t tile_vectors) {
  channels = ChannelTiling::Make(task.output_channels() / task.groups(), tile_vectors * dot.lanes);
  // An NCHW output is transposed a block at a time, with all its channels.
  const Blocking cut =
      Blocking::Make(channels.tiles(), task.output_layout() == Task::NCHW ? 0 : wanted.block_channels());
  tiles_per_block = cut.size;
  channel_blocks = cut.count;
  schedule.set_tile_vectors(Knob(tile_vectors));
  schedule.set_block_channels(channel_blocks == 1 ? 0 : Knob(tiles_per_block));
  schedule.set_channel_blocks_outer(wanted.channel_blocks_outer() != 0 && channel_blocks > 1 &&
                                    images * blocks.count > 1);
}

}  // namespace hone
