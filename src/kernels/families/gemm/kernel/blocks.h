// How a kernel with open images cuts its work into blocks. They are at most as large as those of its plan, but that one
// of whole rows is as wide as the image.
#pragma once

#include "src/kernels/families/gemm/plan.h"
#include "src/kernels/parts/kernel_spec.h"
#include "src/kernels/parts/units.h"

namespace hone::gemm {

struct Blocks {
  // Whether a block is a stretch of one row: of all pixels as one row, or of an image that has only one, such as a
  // sound.
  bool are_stretches;
  OpenUnits units;  // Only for open images.
  // The most that a block has, in output pixels and in the input pixels that it reads.
  int64_t rows;
  Size columns;
  Size input_columns;

  explicit Blocks(const KernelSpec& spec) {
    const auto& plan = spec.plan_as<GemmPlan>();
    const ImageSizes images = spec.images();
    are_stretches = plan.one_row || (spec.has_open_images() && images.height.outputs == 1);
    rows = are_stretches ? 1 : plan.block_rows;
    columns = plan.block_columns;
    units = {
        images.batch, {images.height.outputs, rows}, plan.channel_blocks, plan.schedule.channel_blocks_outer() != 0};
    if (spec.has_open_images()) columns = images.width.outputs;
    if (spec.has_open_images() && are_stretches) {
      const int64_t tile = plan.schedule.tile_pixels();
      units.pixel_blocks = {plan.one_row ? images.output_pixels() : images.width.outputs,
                            RoundUp(plan.block_columns, tile), tile};
      if (plan.one_row) units.images = 1;
      columns = units.pixel_blocks.most;
    }
    input_columns = InputsUnder(spec.task().width(), columns);
  }

  Size pixels() const { return rows * columns; }
};

}  // namespace hone::gemm
