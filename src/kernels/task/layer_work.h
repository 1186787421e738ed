// Which task stands for a layer whose sizes may be open.
//
// A layer whose batch alone is open runs its task once for each image. With any other open size, its kernel takes the
// extents when it runs. Its task is then the layer at one typical size, and only lends its schedule.
#pragma once

#include "src/kernels/task/value_class.h"
#include "src/model/graph/sized_model.h"

namespace hone {

struct LayerWork {
  Task task;        // At the graph's usual sizes.
  Size images = 1;  // How often that runs.
  bool has_open_extents = false;
  // The layer's own, in the order of ExtentsOf.
  SizeList extents;

  bool is_open() const { return !extents.known(); }
  // Whether that task is the same layer at other open sizes, so that its schedule serves here.
  bool IsServedBy(const Task& other) const;
};

// The numbers of a task that a layer's open sizes may change: its batch, the size and the padding of each axis, and for
// a product of activations all its sizes.
IntList ExtentsOf(const Task& task);
// A name for all the tasks that differ only in those.
std::string SizelessKey(const Task& task);
// The same from a key. Empty if that is no task's.
std::string SizelessKeyOf(const std::string& key);

// For questions that its open sizes do not decide. REQUIRES: it is no product of activations.
Task TaskAtAnySize(const Layer& layer);

// The multiply-adds of the layer at its own sizes.
Size MacsOf(const Layer& layer);

// By the nodes of a region's graph.
using RegionWork = std::map<const Node*, LayerWork>;

// For each region of a model that has been optimized.
std::vector<RegionWork> WorkOfLayers(const SizedModel& model);

}  // namespace hone
