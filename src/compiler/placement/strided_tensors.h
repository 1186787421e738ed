// Which tensors may lie with gaps between their pixels, as a slice of another's channels does. That saves the copies
// for a split and for a concat along the last axis.
#pragma once

#include "src/compiler/choices/task_calls.h"

namespace hone {

// For each tensor, whether all that read it take any pixel stride at no cost.
std::vector<bool> FindTensorsReadInStrides(const Graph& graph, const std::map<const Node*, TaskCall>& calls);

// Whether the node can write its output with any pixel stride.
bool WritesInStrides(const Graph& graph, const Node& node, const std::map<const Node*, TaskCall>& calls);

// Whether the node takes a run of each pixel's channels, and nothing else.
bool SlicesChannels(const Graph& graph, const Node& node);

}  // namespace hone
