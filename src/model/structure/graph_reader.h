// Reads one graph of a structure, and trusts nothing in it.
#pragma once

#include "hone/v1/structure.pb.h"
#include "src/model/graph/graph.h"

namespace hone::structure {

inline absl::Status RequireInRange(bool holds, const char* what) {
  return holds ? absl::OkStatus() : Invalid(what, " is out of range");
}

// The graph's requirements are found anew, by InferTypes. REQUIRES: the ranges of its axes are valid.
absl::StatusOr<Graph> ReadGraph(const v1::ModelStructure::Graph& written, const std::vector<Array>& constants,
                                int origin_count);

}  // namespace hone::structure
