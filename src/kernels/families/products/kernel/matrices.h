// Where the operands of op::Products lie, for one matrix of the batch.
#pragma once

#include "src/kernels/codegen/module.h"
#include "src/model/graph/ops.h"

namespace hone::products {

// The kernel's operands. The spans, or the weights that it gives, follow the extras.
enum : uint8_t { kLeft, kFirstRight, kOutput, kSecondRight, kFirstExtra };

struct KeySpan {
  Index first;
  Index end;
};

class Matrices {
 public:
  // The arguments must outlive it.
  Matrices(VectorBuilder& v, const op::Products& products, const KernelArguments& arguments, Index matrix);

  Pointer Start(size_t operand) const { return starts_[operand]; }
  // Not for right sides. `head` counts on from this matrix, within its group.
  Pointer At(size_t operand, Index row, Index column, Index head = 0) const;
  Pointer WeightAt(Index row, Index key, Index head = 0) const { return At(operands_.size() - 1, row, key, head); }
  DType dtype(size_t operand) const { return operands_[operand].dtype; }
  // All keys of attention that have weight in this row lie in it. It is never empty.
  KeySpan SpanOf(Index row, Index head = 0) const;

 private:
  VectorBuilder& v_;
  const op::Products& products_;
  std::vector<op::Products::Operand> operands_;  // With their strides in groups.
  std::vector<Pointer> starts_;
};

}  // namespace hone::products
