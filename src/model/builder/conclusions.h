// A run stops unless a graph's requirements hold, so the graph may take them for granted:
//
//   requirement               conclusion
//   height - 3 >= 0           height is at least 3, and so max(height - 2, 0) is height - 2
//   batch2 - batch == 0       batch2 is batch everywhere, and passes see that two tensors have one shape
//
// What a body requires says nothing, since it may never run.
#pragma once

#include "src/model/graph/graph.h"

namespace hone {

class Conclusions {
 public:
  // From the requirements that the graph has gained since the last call. It rewrites the graph's sizes, and fails if a
  // requirement can never hold together with the earlier ones.
  absl::Status Draw(Graph& graph);
  // A size from before some conclusions, as it is written now.
  Size Current(const Size& size) const { return size.known() ? size : Substituting(meanings_)(size); }

 private:
  // These give whether they found something.
  bool DrawFrom(const Comparison& comparison, const OpenSizes& sizes);
  bool DrawFor(const Size& symbol, const Comparison& comparison);
  void Replace(int symbol, const Size& by);

  size_t requirements_seen_ = 0;
  std::map<int, Size> meanings_;  // By the numbers of the symbols that have changed.
};

}  // namespace hone
