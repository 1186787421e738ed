#include <algorithm>
#include <cstring>

#include "src/model/reference/operators.h"

namespace hone::reference {
namespace {

void CopyElements(const Array& from, int64_t from_index, Array& to, int64_t to_index, int64_t count) {
  const int64_t size = SizeOf(from.dtype());
  std::memcpy(to.data() + to_index * size, from.data() + from_index * size, count * size);
}

void CopyAlong(Walk walk, const Array& from, Array& to) {
  if (SizeOf(from.dtype()) == 1) {  // Weights, by the million.
    for (char& byte : to.As<char>()) byte = from.data()[walk.Next()];
    return;
  }
  if (IsFloat(from.dtype())) {
    for (uint32_t& bits : to.As<uint32_t>()) bits = from.As<uint32_t>()[walk.Next()];
    return;
  }
  for (int64_t i = 0; i < to.size(); ++i) CopyElements(from, walk.Next(), to, i, 1);
}

int64_t FromTheStart(int64_t index, int64_t size) { return index < 0 ? index + size : index; }

}  // namespace

Array Transposed(const Array& array, const Shape& permutation) {
  Arrays out = {Array({array.dtype(), Permuted(array.shape(), permutation)})};
  Run(op::Transpose{permutation}, {array}, out);
  return out[0];
}

void Run(const op::Sizes& sizes, const Arrays&, Arrays& out) {
  out[0] = Array::FromInts(sizes.dtype, sizes.shape, sizes.values.known_values());
}

void Run(const op::Reshape&, const Arrays& in, Arrays& out) { out[0] = in[0].Reshaped(out[0].shape()); }

void Run(const op::Transpose& transpose, const Arrays& in, Arrays& out) {
  CopyAlong({out[0].shape(), Permuted(Strides(in[0].shape()), transpose.permutation)}, in[0], out[0]);
}

void Run(const op::Slice& slice, const Arrays& in, Arrays& out) {
  Shape strides = Strides(in[0].shape());
  int64_t start = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    start += slice.starts[axis].known_value() * strides[axis];
    strides[axis] *= slice.steps[axis];
  }
  CopyAlong({out[0].shape(), strides, start}, in[0], out[0]);
}

void Run(const op::Pad& pad, const Arrays& in, Arrays& out) {
  for (int64_t i = 0; i < out[0].size(); ++i) CopyElements(in[1], 0, out[0], i, 1);
  const Shape strides = Strides(out[0].shape());
  int64_t start = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) start += pad.before[axis].known_value() * strides[axis];
  Walk walk(in[0].shape(), strides, start);
  for (int64_t i = 0; i < in[0].size(); ++i) CopyElements(in[0], i, out[0], walk.Next(), 1);
}

void Run(const op::Concat& concat, const Arrays& in, Arrays& out) {
  int64_t written = 0;
  for (int64_t outer = 0; outer < Product(out[0].shape(), 0, concat.axis); ++outer) {
    for (const Array& part : in) {
      const int64_t run = Product(part.shape(), concat.axis);
      CopyElements(part, outer * run, out[0], written, run);
      written += run;
    }
  }
}

void Run(const op::Append& append, const Arrays& in, Arrays& out) {
  const int64_t lists = Product(out[0].shape(), 0, append.axis);
  const int64_t cell = Product(out[0].shape(), append.axis + 1);
  const auto list_of = [&](const Array& array) { return array.size() / lists; };
  for (int64_t list = 0; list < lists; ++list) {
    const int64_t start = in.size() == 2 ? append.filled.known_value() : in[2].IntAt(list / (lists / in[2].size()));
    CopyElements(in[0], list * list_of(in[0]), out[0], list * list_of(out[0]), start * cell);
    CopyElements(in[1], list * list_of(in[1]), out[0], list * list_of(out[0]) + start * cell, list_of(in[1]));
  }
}

void Run(const op::Gather& gather, const Arrays& in, Arrays& out) {
  const int64_t size = in[0].shape()[gather.axis];
  const int64_t inner = Product(in[0].shape(), gather.axis + 1);
  for (int64_t run = 0; run < out[0].size() / inner; ++run) {
    const int64_t index = FromTheStart(in[1].IntAt(run % in[1].size()), size);
    CopyElements(in[0], (run / in[1].size() * size + index) * inner, out[0], run * inner, inner);
  }
}

int64_t AddressedRun(const Shape& data, int64_t batch_axes, const Array& indices, int64_t row) {
  const int64_t depth = indices.shape().back();
  int64_t position = row / (indices.size() / depth / Product(data, 0, batch_axes));
  for (int64_t i = 0; i < depth; ++i) {
    const int64_t size = data[batch_axes + i];
    position = position * size + FromTheStart(indices.IntAt(row * depth + i), size);
  }
  return position;
}

void Run(const op::GatherNd& gather, const Arrays& in, Arrays& out) {
  const Shape& data = in[0].shape();
  const int64_t inner = Product(data, gather.batch_axes + in[1].shape().back());
  for (int64_t row = 0; row < out[0].size() / inner; ++row)
    CopyElements(in[0], AddressedRun(data, gather.batch_axes, in[1], row) * inner, out[0], row * inner, inner);
}

}  // namespace hone::reference
