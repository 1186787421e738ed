// Kernels for the operators that are not tasks. Their operands are the node's inputs, then its outputs, unless said.
// Each gives the reference's bytes on every ISA, for float32 too.
#pragma once

#include "src/codegen/builder/module.h"
#include "src/graph/ops.h"

namespace hone {

struct OpTypes {
  std::vector<TensorType> in;
  std::vector<TensorType> out;
  // For each operand, in elements. Only those that compiler/strided_tensors.h names may have gaps between pixels.
  std::vector<Shape> strides;

  // Between the starts of two runs of an operand's last axis.
  int64_t PixelStride(size_t operand) const;
};

// Tells apart any two that give other code.
std::string ToString(const OpTypes& types);

// elementwise_kernels.cc
KernelCode MakeOpKernel(const op::Map& map, const OpTypes& types);
KernelCode MakeOpKernel(const op::Lookup& lookup, const OpTypes& types);
// product_kernels.cc, for weights that arrive when the model runs.
KernelCode MakeOpKernel(const op::Conv& conv, const OpTypes& types);
KernelCode MakeOpKernel(const op::MatMul& matmul, const OpTypes& types);
// image_kernels.cc
KernelCode MakeOpKernel(const op::Pool& pool, const OpTypes& types);
KernelCode MakeOpKernel(const op::Resize& resize, const OpTypes& types);
// reduction_kernels.cc
KernelCode MakeOpKernel(const op::Reduce& reduce, const OpTypes& types);
KernelCode MakeOpKernel(const op::Rows& rows, const OpTypes& types);
KernelCode MakeOpKernel(const op::CumulativeSum& sum, const OpTypes& types);
KernelCode MakeOpKernel(const op::ArgExtreme& arg, const OpTypes& types);
// movement_kernels.cc
KernelCode MakeOpKernel(const op::Transpose& transpose, const OpTypes& types);
KernelCode MakeOpKernel(const op::Slice& slice, const OpTypes& types);
KernelCode MakeOpKernel(const op::Pad& pad, const OpTypes& types);
KernelCode MakeOpKernel(const op::Gather& gather, const OpTypes& types);
KernelCode MakeOpKernel(const op::GatherNd& gather, const OpTypes& types);
KernelCode MakeOpKernel(const op::ScatterNd& scatter, const OpTypes& types);
KernelCode MakeCopyKernel(const OpTypes& types);
// selection_kernels.cc, which call into src/runtime/.
KernelCode MakeOpKernel(const op::TopK& top, const OpTypes& types);
KernelCode MakeOpKernel(const op::NonMaxSuppression& nms, const OpTypes& types);
KernelCode MakeOpKernel(const op::SelectDetections& select, const OpTypes& types);

}  // namespace hone
