// The operators behind Evaluate. Each fills `out`, whose types InferTypes gave.
#pragma once

#include <vector>

#include "src/model/graph/ops.h"

namespace hone::reference {

using Arrays = std::vector<Array>;

// elementwise.cc
void Run(const op::Map& map, const Arrays& in, Arrays& out);
void Run(const op::Lookup& lookup, const Arrays& in, Arrays& out);
void Run(const op::Clamp& clamp, const Arrays& in, Arrays& out);
void Run(const op::Quantize& quantize, const Arrays& in, Arrays& out);
void Run(const op::Dequantize& dequantize, const Arrays& in, Arrays& out);
void Run(const op::DequantizeBlocks& blocks, const Arrays& in, Arrays& out);
void Run(const op::ScatterNd& scatter, const Arrays& in, Arrays& out);
void Run(const op::QuantizedAdd& add, const Arrays& in, Arrays& out);
// products.cc
void Run(const op::Conv& conv, const Arrays& in, Arrays& out);
void Run(const op::MatMul& matmul, const Arrays& in, Arrays& out);
// fused.cc
void Run(const op::Rows& rows, const Arrays& in, Arrays& out);
void Run(const op::Products& products, const Arrays& in, Arrays& out);
// reductions.cc
void Run(const op::Pool& pool, const Arrays& in, Arrays& out);
void Run(const op::Reduce& reduce, const Arrays& in, Arrays& out);
void Run(const op::CumulativeSum& sum, const Arrays& in, Arrays& out);
void Run(const op::ArgExtreme& arg, const Arrays& in, Arrays& out);
void Run(const op::Resize& resize, const Arrays& in, Arrays& out);
// movement.cc
void Run(const op::Sizes& sizes, const Arrays& in, Arrays& out);
void Run(const op::Reshape& reshape, const Arrays& in, Arrays& out);
void Run(const op::Transpose& transpose, const Arrays& in, Arrays& out);
void Run(const op::Slice& slice, const Arrays& in, Arrays& out);
void Run(const op::Pad& pad, const Arrays& in, Arrays& out);
void Run(const op::Concat& concat, const Arrays& in, Arrays& out);
void Run(const op::Append& append, const Arrays& in, Arrays& out);
void Run(const op::Gather& gather, const Arrays& in, Arrays& out);
void Run(const op::GatherNd& gather, const Arrays& in, Arrays& out);
// selection.cc
void Run(const op::TopK& top, const Arrays& in, Arrays& out);
void Run(const op::NonMaxSuppression& nms, const Arrays& in, Arrays& out);
void Run(const op::SelectDetections& select, const Arrays& in, Arrays& out);

inline void Run(const op::DefineSize&, const Arrays& in, Arrays& out) { out = in; }
inline void Run(const op::Observe&, const Arrays& in, Arrays& out) { out = in; }
// The interpreter starts from the first state, and runs once.
inline void Run(const op::ReadState&, const Arrays& in, Arrays& out) { out = in; }
inline void Run(const op::WriteState&, const Arrays& in, Arrays& out) { out = in; }

// The run of the data that row `row` of a GatherNd's indices picks.
int64_t AddressedRun(const Shape& data, int64_t batch_axes, const Array& indices, int64_t row);
Array Transposed(const Array& array, const Shape& permutation);

// Visits the indices of `shape` in row-major order, and gives the offset of each under other strides.
class Walk {
 public:
  Walk(Shape shape, Shape strides, int64_t start = 0)
      : shape_(std::move(shape)), strides_(std::move(strides)), index_(shape_.size()), offset_(start) {}
  static Walk Broadcasting(const Shape& from, const Shape& to) { return {to, BroadcastStrides(from, to.size())}; }

  int64_t Next() {
    const int64_t current = offset_;
    for (int64_t axis = std::ssize(shape_) - 1; axis >= 0; --axis) {
      offset_ += strides_[axis];
      if (++index_[axis] < shape_[axis]) break;
      offset_ -= strides_[axis] * shape_[axis];
      index_[axis] = 0;
    }
    return current;
  }

 private:
  Shape shape_;
  Shape strides_;
  Shape index_;
  int64_t offset_;
};

// Minimum and maximum as formulas define them.
template <typename T>
T Smaller(T a, T b) {
  return a < b ? a : b;
}
template <typename T>
T Larger(T a, T b) {
  return a > b ? a : b;
}

}  // namespace hone::reference
