#include "src/kernels/codegen/loop_nest.h"

#include <algorithm>

#include "src/base/arithmetic.h"

namespace hone {

TapRange TapsInside(const WindowAxis& window, Index start, Index size) {
  if (window.pad_before + window.pad_after == 0) return {0, window.kernel};
  const auto taps_below = [&](Index limit) {
    return Min((Max(limit - start, 0) + (window.dilation - 1)) / window.dilation, window.kernel);
  };
  return {taps_below(0), taps_below(size)};
}

LoopNest::LoopNest(const SizeList& shape, const std::vector<SizeList>& strides) : operands_(strides.size()) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    Axis next = {shape[axis], {}};
    bool joins = !axes_.empty();
    for (size_t operand = 0; operand < operands_; ++operand) {
      next.strides.push_back(strides[operand][axis]);
      joins = joins && axes_.back().strides[operand] == next.strides[operand] * next.size;
    }
    if (joins) {
      next.size = next.size * axes_.back().size;
      axes_.pop_back();
    }
    axes_.push_back(next);
  }
}

LoopNest::Axis LoopNest::TakeInnermost() {
  if (axes_.empty()) return {1, SizeList(operands_, 1)};
  Axis inner = axes_.back();
  axes_.pop_back();
  const auto leave_parts = [&](const Size& parts, int64_t length) {
    inner.size = length;
    axes_.push_back({parts, inner.strides});
    for (Size& stride : axes_.back().strides) stride = stride * length;
  };
  if (!inner.size.known()) {
    // A known factor, such as the channels, gives runs of whole vectors, and parts for threads to share.
    const int64_t factor = inner.size.CommonFactor();
    if (factor >= kAlignment) leave_parts(FloorDivide(inner.size, factor), factor);
    return inner;
  }
  // One long run is cut into equal parts of whole vectors where that is possible, so that threads can share it.
  constexpr int64_t kShortestPart = 4096;
  const int64_t length = inner.size.known_value();
  for (int64_t parts = std::min<int64_t>(64, length / kShortestPart); axes_.empty() && parts > 1; --parts) {
    if (length % (parts * kAlignment) == 0) leave_parts(parts, length / parts);
  }
  return inner;
}

LoopNest::Axis LoopNest::TakeRun() {
  const auto is_gap = [](const Size& stride) { return stride != 0 && stride != 1; };
  const bool has_gaps = !axes_.empty() && std::ranges::any_of(axes_.back().strides, is_gap);
  return has_gaps ? Axis{1, SizeList(operands_, 1)} : TakeInnermost();
}

std::optional<LoopNest::Axis> LoopNest::TakeContiguousIn(size_t operand) {
  const auto found = std::ranges::find_if(axes_, [&](const Axis& axis) { return axis.strides[operand] == 1; });
  if (found == axes_.end()) return std::nullopt;
  Axis axis = *found;
  axes_.erase(found);
  return axis;
}

void LoopNest::Emit(VectorBuilder& v, Index begin, Index end, const Body& body) const {
  EmitFrom(v, 0, begin, end, std::vector<Index>(operands_), body);
}

std::vector<Index> LoopNest::OffsetsAt(const VectorBuilder& v, Index turn) const {
  std::vector<Index> offsets(operands_);
  for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
    const bool is_outermost = axis + 1 == axes_.rend();
    const Index position = is_outermost ? turn : turn % v.At(axis->size);
    for (size_t operand = 0; operand < operands_; ++operand)
      offsets[operand] = offsets[operand] + position * v.At(axis->strides[operand]);
    if (!is_outermost) turn = turn / v.At(axis->size);
  }
  return offsets;
}

void LoopNest::EmitFrom(VectorBuilder& v, size_t axis, Index begin, Index end, const std::vector<Index>& offsets,
                        const Body& body) const {
  if (axis == axes_.size()) return body(offsets);
  v.For(begin, end, [&](Index i) {
    std::vector<Index> moved = offsets;
    for (size_t operand = 0; operand < operands_; ++operand)
      moved[operand] = moved[operand] + i * v.At(axes_[axis].strides[operand]);
    EmitFrom(v, axis + 1, 0, axis + 1 < axes_.size() ? v.At(axes_[axis + 1].size) : 1, moved, body);
  });
}

}  // namespace hone
