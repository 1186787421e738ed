// A model with open axes is imported and optimized at many sizes, and each time folds the same weights in the same way.
#pragma once

#include <map>

#include "src/model/graph/graph.h"

namespace hone {

// While one lives, the builders on its thread work out each large fold only once.
class FoldMemory {
 public:
  FoldMemory();
  ~FoldMemory();
  FoldMemory(const FoldMemory&) = delete;
  FoldMemory& operator=(const FoldMemory&) = delete;

  // The reference's results. REQUIRES: the operator takes these inputs.
  static std::vector<Array> Fold(const Op& op, const std::vector<Array>& inputs);

 private:
  struct Entry {
    Op op;
    std::vector<Array> inputs;
    std::vector<Array> results;
  };

  std::multimap<int64_t, Entry> by_elements_;
  FoldMemory* outer_;
};

}  // namespace hone
