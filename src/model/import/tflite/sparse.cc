// Some axes are cut into blocks, which gives each a further axis. The values are then the leaves of a tree with a level
// for each axis, in `traversal_order`. A dense level has all children of each node, and a compressed one lists them:
//
//   segments   0     2  2  3        node n has the children from segments[n] up to segments[n + 1],
//   indices    1  3  0              and these are their places along the level's axis
#include "src/model/import/tflite/sparse.h"

#include <algorithm>

namespace hone {
namespace {

absl::Status DamagedSparsity() { return Invalid("its sparse form is damaged. Download or export the model again"); }

Shape ListOf(tfl::IndexList kind, const void* list) {
  if (list == nullptr) return {};
  switch (kind) {
    case tfl::IndexList::Int32s: return ToShape(static_cast<const tfl::Int32s*>(list)->values());
    case tfl::IndexList::UInt16s: return ToShape(static_cast<const tfl::UInt16s*>(list)->values());
    case tfl::IndexList::UInt8s: return ToShape(static_cast<const tfl::UInt8s*>(list)->values());
    default: return {};
  }
}

// The size and the stride of each axis, with those of the blocks after the tensor's own.
struct Axes {
  Shape sizes;
  Shape strides;
};

absl::StatusOr<Axes> BlockedAxes(const tfl::Sparsity& sparsity, const Shape& order, const Shape& shape) {
  const Shape blocked = ToShape(sparsity.block_map());
  Shape sorted = order;
  std::ranges::sort(sorted);
  if (std::ssize(order) != LengthOf(sparsity.levels()) || blocked.size() > shape.size() ||
      sorted != Iota(std::ssize(shape) + std::ssize(blocked))) {
    return DamagedSparsity();
  }
  Axes axes = {shape, Strides(shape)};
  for (const int64_t axis : blocked) {
    const int64_t level = InversePermutation(order)[axes.sizes.size()];
    const int64_t block = sparsity.levels()->Get(level)->dense_size();
    if (axis < 0 || axis >= std::ssize(shape) || block < 1 || axes.sizes[axis] % block != 0) return DamagedSparsity();
    axes.sizes.push_back(block);
    axes.strides.push_back(axes.strides[axis]);
    axes.sizes[axis] /= block;
    axes.strides[axis] *= block;
  }
  return axes;
}

// Each node is the cell of the tensor at which its subtree starts.
absl::StatusOr<Shape> Children(const Shape& nodes, const tfl::SparseLevel& level, int64_t size, int64_t stride) {
  Shape children;
  if (level.compressed() == 0) {
    if (level.dense_size() != size) return DamagedSparsity();
    for (const int64_t node : nodes) {
      for (int64_t index = 0; index < size; ++index) children.push_back(node + index * stride);
    }
    return children;
  }
  const Shape segments = ListOf(level.segments_type(), level.segments());
  const Shape indices = ListOf(level.indices_type(), level.indices());
  if (segments.size() <= nodes.size() || segments[0] != 0 || !std::ranges::is_sorted(segments) ||
      segments.back() > std::ssize(indices))
    return DamagedSparsity();
  for (size_t n = 0; n < nodes.size(); ++n) {
    if (segments[n + 1] - segments[n] > size) return DamagedSparsity();
    for (int64_t child = segments[n]; child < segments[n + 1]; ++child) {
      if (indices[child] < 0 || indices[child] >= size) return DamagedSparsity();
      children.push_back(nodes[n] + indices[child] * stride);
    }
  }
  return children;
}

}  // namespace

absl::StatusOr<Array> Densify(const tfl::Sparsity& sparsity, const Array& values, const Shape& shape) {
  constexpr int64_t kMaxCells = 1 << 27;  // A small file must not take much memory.
  if (Product(shape) > kMaxCells) return Unsupported("a sparse tensor can have at most ", kMaxCells, " cells");
  const Shape order = ToShape(sparsity.traversal_order());
  HONE_ASSIGN_OR_RETURN(const Axes axes, BlockedAxes(sparsity, order, shape));
  Shape cells = {0};
  for (size_t level = 0; level < order.size(); ++level) {
    const int64_t axis = order[level];
    HONE_ASSIGN_OR_RETURN(cells, Children(cells, *sparsity.levels()->Get(level), axes.sizes[axis], axes.strides[axis]));
  }
  if (std::ssize(cells) > values.size()) return DamagedSparsity();
  Array dense({values.dtype(), shape});
  const int64_t width = SizeOf(values.dtype());
  for (int64_t i = 0; i < std::ssize(cells); ++i)
    std::copy_n(values.data() + i * width, width, dense.data() + cells[i] * width);
  return dense;
}

}  // namespace hone
