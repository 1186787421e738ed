// The units of a MatrixPlan when its kernel runs. With open images, blocks are at most as large as those of the plan,
// but that one of whole rows is as wide as the image.
#pragma once

#include "src/kernels/parts/kernel_spec.h"
#include "src/kernels/parts/units.h"
#include "src/kernels/schedule/matrix_plan.h"

namespace hone {

class MatrixBlocks {
 public:
  explicit MatrixBlocks(const KernelSpec& spec);

  // Whether a block is a stretch of one row: of all pixels as one row, or of an image that has only one, such as a
  // sound.
  bool are_stretches() const { return are_stretches_; }
  // The most that a block has, in output pixels and in the input pixels that it reads.
  int64_t rows() const { return rows_; }
  const Size& columns() const { return columns_; }
  Size pixels() const { return rows_ * columns_; }
  const Size& input_columns() const { return input_columns_; }
  Size units_of_open_images() const { return open_units_.count(); }

  // With `short_last_block`, no block is moved back, and the last may have fewer items than this says.
  UnitPosition Locate(const ControlFlow& v, Index unit, bool short_last_block) const;
  // Counted over the whole output.
  Index FirstPixel(const ControlFlow& v, const UnitPosition& unit) const;
  void ForChannelTiles(ControlFlow& v, const UnitPosition& unit,
                       const std::function<void(Index tile, int64_t channels)>& body) const;

 private:
  const MatrixPlan& plan_;
  ImageSizes images_;
  bool is_open_;
  bool are_stretches_;
  int64_t rows_;
  Size columns_;
  Size input_columns_;
  OpenUnits open_units_;
};

}  // namespace hone
