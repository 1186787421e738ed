// Loops that emitters share: over a window, and over a shape that several operands step through with their own strides.
#pragma once

#include "src/kernels/codegen/module.h"
#include "src/model/graph/ops.h"

namespace hone {

struct TapRange {
  Index first;
  Index end;
};

// The taps that lie in an image of this size, of a window whose first tap is at `start`.
TapRange TapsInside(const WindowAxis& window, Index start, Index size);

class LoopNest {
 public:
  struct Axis {
    Size size = 1;
    SizeList strides;  // For each operand, in elements.
  };

  // Drops axes of size 1, and joins neighbours that all operands step through as one.
  LoopNest(const SizeList& shape, const std::vector<SizeList>& strides);

  // These remove an axis from the nest, for the body to handle.
  Axis TakeInnermost();
  // The innermost if all operands are contiguous or constant along it, and else one of size 1.
  Axis TakeRun();
  std::optional<Axis> TakeContiguousIn(size_t operand);

  // Threads share the outermost axis.
  Size units() const { return axes_.empty() ? 1 : axes_.front().size; }
  // `body` gets each operand's offset in elements.
  using Body = std::function<void(const std::vector<Index>&)>;
  void Emit(VectorBuilder& v, Index begin, Index end, const Body& body) const;
  // The same offsets for one turn of the whole nest, counted from 0.
  std::vector<Index> OffsetsAt(const VectorBuilder& v, Index turn) const;

 private:
  void EmitFrom(VectorBuilder& v, size_t axis, Index begin, Index end, const std::vector<Index>& offsets,
                const Body& body) const;

  size_t operands_;
  std::vector<Axis> axes_;
};

}  // namespace hone
