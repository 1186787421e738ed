#include "src/kernels/families/products/kernel/matrices.h"

#include "src/kernels/codegen/loop_nest.h"

namespace hone::products {

Matrices::Matrices(VectorBuilder& v, const op::Products& products, const KernelArguments& arguments, Index matrix)
    : v_(v), products_(products) {
  const SizeList shape = products.ShapeWith(products.rows, products.products.back().columns);
  const SizeList output_strides =
      Permuted(Strides(Permuted(shape, products.permutation)), InversePermutation(products.permutation));
  operands_ = {products.left, products.products[0].right, {products.tail.back().dtype, 0, output_strides}};
  if (products.is_attention()) operands_.push_back(products.products[1].right);
  operands_.insert(operands_.end(), products.extras.begin(), products.extras.end());
  operands_.insert(operands_.end(), products.spans.begin(), products.spans.end());
  if (products.gives_weights)
    operands_.push_back({DType::kFloat32, 0, Strides(products.ShapeWith(products.rows, products.products[0].columns))});

  std::vector<SizeList> strides;
  for (size_t i = 0; i < operands_.size(); ++i) {
    operands_[i].strides = products.StridesInGroups(operands_[i], i == kFirstRight || i == kSecondRight);
    strides.push_back(operands_[i].strides);
  }
  const std::vector<Index> offsets = LoopNest(products.BatchInGroups(), strides).OffsetsAt(v, matrix);
  for (size_t i = 0; i < operands_.size(); ++i)
    starts_.push_back(arguments.operands[i] + (offsets[i] + v.At(operands_[i].offset)) * SizeOf(dtype(i)));
}

Pointer Matrices::At(size_t operand, Index row, Index column, Index head) const {
  const SizeList& strides = operands_[operand].strides;
  const size_t along_group = products_.batch.size();
  const Index element = head * v_.At(strides[along_group]) + row * v_.At(strides[along_group + 1]) + column;
  return starts_[operand] + element * SizeOf(dtype(operand));
}

KeySpan Matrices::SpanOf(Index row, Index head) const {
  const Index keys = v_.At(products_.products[0].columns);
  if (products_.spans.empty()) return {0, keys};
  const size_t first_span = kFirstExtra + products_.extras.size();
  const Index first = v_.LoadIndex(At(first_span, row, 0, head), DType::kInt32);
  const Index end = v_.LoadIndex(At(first_span + 1, row, 0, head), DType::kInt32);
  const Condition hides_all = Equal(end, 0);
  return {Select(hides_all, 0, first), Select(hides_all, keys, end)};
}

}  // namespace hone::products
