// Emits op::Rows for a few rows side by side. A reduction ends a pass along the row, and what later passes need of a
// pass waits in scratch memory. A softmax:
//
//   pass 0    scores = sums * unit + mask     largest = max(scores)
//   pass 1    powers = exp(scores - largest)  total = sum(powers)        the powers overwrite the scores
//   pass 2    result = powers * (1 / total)                              the division comes once, before the pass
#pragma once

#include <map>

#include "src/kernels/codegen/vector_builder.h"
#include "src/model/graph/ops.h"

namespace hone {

// How many cells a buffer has for a row of this length. Rows that are a known distance apart take no registers to
// address, so a short row gets room for its longest.
inline Size RoomForRow(const Size& length) {
  constexpr int64_t kShortRow = 2048;
  return length.most() <= kShortRow ? length.most() : length;
}

class RowChain {
 public:
  static constexpr int64_t kMostRows = 4;

  // On every ISA, since sums are defined in so many parts.
  static constexpr int64_t kLanes = op::Reduce::kSumLanes;

  // `row` counts those that are side by side, and `count` the lanes that lie in it. A value that is the same along the
  // row has a `start` of 0, and one lane.
  struct Memory {
    std::function<Vec(int input, int64_t row, Index start, Index count, int64_t lanes)> load;
    std::function<void(int output, int64_t row, Index start, Index count, Vec values)> store;
  };

  // An input lies along the row unless its last axis is 1.
  RowChain(op::Rows rows, const std::vector<TensorType>& inputs, const Size& length);

  Size scratch_bytes() const { return scratch_bytes_; }
  DType output_type(int output) const { return values_[rows_.outputs[output]].dtype; }

  // With `used`, the rows end after so many cells.
  void Emit(VectorBuilder& v, Pointer scratch, int64_t rows, const Memory& memory,
            std::optional<Index> used = std::nullopt) const;

 private:
  class Emitter;

  struct Value {
    DType dtype;
    bool along_row;
    int pass = 0;       // In which it is made, or before which it is known.
    int last_pass = 0;  // That reads it.
    std::optional<Size> buffer;
  };

  Size BufferRowBytes(const Value& value) const;
  void AssignBuffers();

  op::Rows rows_;
  int inputs_;
  Size length_;
  std::vector<Value> values_;
  Size scratch_bytes_ = 0;
};

}  // namespace hone
