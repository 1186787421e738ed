// Where each computed tensor lives, chosen so that few bytes are copied: a reshape, or a slice that is one run or only
// of channels, shares its input's bytes, outputs are computed in the caller's buffers, the parts of a concat are
// computed inside it, a branch computes its results in their places, and a sum replaces its residual.
#pragma once

#include <set>

#include <map>
#include <optional>

#include "src/compiler/choices/task_calls.h"
#include "src/kernels/schedule/view.h"
#include "src/runtime/executor.h"

namespace hone {

struct Place {
  runtime::Operand::Space space = runtime::Operand::kWorkspace;
  int index = 0;  // Of the input, the output or the workspace buffer; or the tensor that is the constant.
  Size offset;
  Size step;                // What each turn of a loop adds to the offset.
  int64_t image_bytes = 0;  // And each image, in a call that runs its kernel for each.

  bool operator==(const Place&) const = default;
};

struct Placement {
  std::vector<std::optional<Place>> places;  // For each tensor that is read.
  std::vector<View> views;                   // For each tensor.
  std::vector<bool> is_alias;                // For each tensor: it is bytes of its node's input, and needs no kernel.
  SizeList spans;                            // For each tensor, its bytes with the gaps of its view.
  SizeList buffer_bytes;
  std::set<int> growing_buffers;  // Those of carried values whose sizes change from turn to turn.
};

// Beyond the tensors that are `viewed` already, slices of channels and the parts of a concat may get a view.
Placement PlaceTensors(const Graph& graph, const std::map<TensorId, ViewedImages>& viewed,
                       const std::map<const Node*, TaskCall>& calls);

// Whether the node's output is one run of its input's bytes.
bool SharesItsInput(const Graph& graph, const Node& node);

// Where each input of a concat that lies at `whole` belongs.
std::vector<Place> PlacesOfParts(const Graph& graph, const Node& concat, Place whole);

}  // namespace hone
