// The types and sizes of what goes into bodies and comes out of them.
#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "src/model/graph/ops.h"

namespace hone {

// Branches and loops that lie in each other. Files may have kMaxFileNesting, and importers add loops of their own.
inline constexpr int kMaxFileNesting = 24;
inline constexpr int kMaxBodyNesting = kMaxFileNesting + 2;

// Null unless the operator has bodies.
const op::Junction* JunctionOf(const Op& op);
size_t CountBodies(const Op& op);

// The value that each symbol of the junction takes when these values arrive. REQUIRES: they have its ranks.
SizeList DefinedBy(const op::Junction& junction, std::span<const TensorType> arriving);

// For InferTypes. They add what must hold where the node lies.
absl::StatusOr<std::vector<TensorType>> InferBranch(const op::If& branch, const std::vector<TensorType>& inputs,
                                                    Needs& needs);
absl::StatusOr<std::vector<TensorType>> InferLoop(const op::Loop& loop, const std::vector<TensorType>& inputs,
                                                  Needs& needs);

// Adds what must hold inside one of the node's bodies. REQUIRES: InferTypes has passed.
absl::Status CheckResultsOfBody(const Op& op, size_t body, const std::vector<TensorType>& inputs, Needs& needs);

}  // namespace hone
