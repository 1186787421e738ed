// A unit's rows of input in scratch memory, with each block filled up with zeros to whole words.
#pragma once

#include "src/kernels/families/blocked/plan.h"
#include "src/kernels/parts/writer.h"

namespace hone::blocked {

inline constexpr DType kFloat = DType::kFloat32;
inline constexpr DType kInt = DType::kInt32;

class StagedRows {
 public:
  StagedRows(const KernelSpec& spec, ScratchLayout& layout);

  // Copies the rows that start at `input`, and rounds them if the task does.
  void Emit(VectorBuilder& v, Pointer scratch, Pointer input, Index rows) const;

  // These are offsets in scratch memory. Operands are in the type of the dot step.
  Index Operands(Index row, Index block) const;
  // For byte dots: the float32 that a block's bytes count in, and the int32 that its sums start from. That is minus
  // the sum of its bytes, and without zero points times the weights' offset too.
  Index Scale(Index row, Index block) const { return (block * plan_.rows.size + row) * 8 + scalars_; }
  Index Start(Index row, Index block) const { return Scale(row, block) + 4; }

 private:
  void StageBlock(VectorBuilder& v, Pointer scratch, Pointer from, int64_t count, Index row, Index block) const;

  const Task& task_;
  const BlockedPlan& plan_;
  int64_t row_bytes_;
  int64_t operands_;
  int64_t scalars_;
};

}  // namespace hone::blocked
