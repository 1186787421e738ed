// Under open axes, a layer with weights runs in pieces, each of which is a task of a fixed size. Its work is a number
// of *items*, such as rows or images, and the largest pieces that fit go first. With 171 rows:
//
//   | 128                             | 32     | 11 |
#pragma once

#include <map>

#include "src/kernels/task/task.h"
#include "src/model/graph/sized_model.h"

namespace hone {

struct Piece {
  Task task;
  int64_t items = 1;
  bool is_tuned = true;  // The others keep their default schedules, unless a log has better ones.
};

// A product of activations is not cut, since its kernel takes any size. Its pieces are the sizes at which it is tuned,
// and the first whose items the work reaches lends its schedule.
struct LayerWork {
  Size items = 1;
  std::vector<Piece> pieces;  // The largest first. The last has one item.
};

// By the nodes of a region's graph.
using RegionWork = std::map<const Node*, LayerWork>;

// For each region of a model that has been optimized. A layer of a fixed size is one piece.
absl::StatusOr<std::vector<RegionWork>> CutIntoPieces(const SizedModel& model);

}  // namespace hone
