// Kernels for the operators that are not tasks. Their operands are the node's inputs, then its outputs, unless said.
// Each gives the reference's bytes on every ISA, for float32 too.
#pragma once

#include "src/kernels/codegen/module.h"
#include "src/model/graph/open_axes.h"
#include "src/model/graph/ops.h"

namespace hone {

// Operands are numbered as a kernel takes them.
struct OpTypes {
  std::vector<TensorType> in;
  std::vector<TensorType> out;
  // In elements. Only those that compiler/placement/strided_tensors.h names may have gaps between pixels.
  std::vector<SizeList> strides;

  size_t count() const { return in.size() + out.size(); }
  const SizeList& shape(size_t operand) const {
    return (operand < in.size() ? in[operand] : out[operand - in.size()]).shape;
  }
  const SizeList& result_shape() const { return out[0].shape; }
  // For reading the operand as if it were broadcast to so many axes.
  SizeList BroadcastStrides(size_t operand, size_t rank) const {
    return hone::BroadcastStrides(shape(operand), strides[operand], rank);
  }
  // Between the starts of two runs of an operand's last axis.
  Size PixelStride(size_t operand) const;

  auto operator<=>(const OpTypes&) const = default;
};

// Passes turn the first few into other operators, products are tasks, and the rest take only copies.
template <typename Kind>
concept HasNoKernel = AnyOf<Kind, op::Clamp, op::Quantize, op::Dequantize, op::DequantizeBlocks, op::QuantizedAdd,
                            op::Opaque, op::Products, op::Reshape, op::Concat, op::If, op::Loop, op::ReadState,
                            op::WriteState, op::DefineSize, op::Observe>;

// elementwise_kernels.cc
KernelCode MakeOpKernel(const op::Map& map, const OpTypes& types);
KernelCode MakeOpKernel(const op::Lookup& lookup, const OpTypes& types);
// product_kernels.cc, for weights that arrive when the model runs.
KernelCode MakeOpKernel(const op::Conv& conv, const OpTypes& types);
KernelCode MakeOpKernel(const op::MatMul& matmul, const OpTypes& types);
// pool_kernel.cc and resize_kernel.cc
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
KernelCode MakeOpKernel(const op::Sizes& sizes, const OpTypes& types);
KernelCode MakeCopyKernel(const OpTypes& types);
// append_kernel.cc. With starts, its last operand is the runtime::Report, which learns of one that is out of range.
KernelCode MakeOpKernel(const op::Append& append, const OpTypes& types);
// selection_kernels.cc, which call into src/runtime/.
// Operands: indices into axes of these sizes in turn, and the runtime::Report, which gets the first that is out of
// range.
KernelCode MakeIndexCheck(const TensorType& indices, const SizeList& axes);
// Operands: the result, and the runtime::Report.
KernelCode MakeOpKernel(const op::Noise& noise, const OpTypes& types);
KernelCode MakeOpKernel(const op::TopK& top, const OpTypes& types);
KernelCode MakeOpKernel(const op::NonMaxSuppression& nms, const OpTypes& types);
KernelCode MakeOpKernel(const op::SelectDetections& select, const OpTypes& types);

}  // namespace hone
