// Where a block's windows are read: in the input, in a padded copy of its rows, or gathered.
#pragma once

#include "src/kernels/families/amx/plan.h"
#include "src/kernels/parts/units.h"
#include "src/kernels/parts/writer.h"

namespace hone::amx {

class BlockInput {
 public:
  // Reserves the scratch memory that its copies take.
  BlockInput(const KernelSpec& spec, ScratchLayout& scratch);

  const Source& source() const { return source_; }
  // From the start of a window to where each step reads.
  IntList StepOffsets() const;

  // Makes the copies that the unit needs, if any.
  void Prepare(VectorBuilder& v, const KernelArguments& arguments, const UnitPosition& unit, Index first_column) const;
  Pointer FirstWindow(const KernelArguments& arguments, const UnitPosition& unit) const;

 private:
  // Rows of pixels in which all of a block's windows lie whole.
  struct Rows {
    Pointer start;
    int64_t pixel_bytes;
    int64_t row_bytes;
  };

  Pointer FirstInInput(const KernelArguments& arguments, const UnitPosition& unit) const;
  void Gather(VectorBuilder& v, const Rows& from, Pointer to) const;

  const KernelSpec& spec_;
  const Task& task_;
  const AmxPlan& plan_;
  const Source source_;

  // Of the padded copy. It has no rows if the input itself is read.
  int64_t staged_rows_ = 0;
  int64_t staged_columns_ = 0;
  int64_t staged_pixel_bytes_ = 0;
  // In scratch memory.
  int64_t staged_ = 0;
  int64_t gathered_ = 0;
};

}  // namespace hone::amx
