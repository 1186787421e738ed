// Turns the layers of one region into calls of their tasks' kernels.
#pragma once

#include "src/compiler/program/kernel_table.h"
#include "src/compiler/program/routine_writer.h"

namespace hone {

// What the calls of a region are written from, and into.
struct RegionParts {
  const SizedGraph& sized;
  const Placement& placement;
  ConstantPool& constants;
  KernelTable& kernels;
  RoutineWriter& routine;

  // A constant goes into the pool.
  Place PlaceOf(TensorId tensor) const;
};

class TaskWriter {
 public:
  // The arguments must outlive it.
  TaskWriter(const RegionParts& region, const TaskCalls& calls, Program& program)
      : region_(region), graph_(region.sized.graph()), calls_(calls), program_(program) {}

  // For each layer in turn.
  absl::Status Add(const Node& node, const Layer& layer);

 private:
  // The tasks of one call, so far.
  struct Chain {
    Place input;
    std::vector<KernelSpec> members;
    std::vector<Place> own_operands;  // Each member's weights, and its residual or other inputs.
    CallInfo info;
  };

  absl::StatusOr<KernelSpec> SpecOf(const Node& node, const PlannedPiece& piece, const Fusion& fusion) const;
  absl::Status AddProducts(const Node& node, const Layer& layer, const std::vector<PlannedPiece>& pieces);
  absl::Status AddPiece(const Node& node, const Layer& layer, const PlannedPiece& piece, const CallPieces& share);
  Place WeightsOf(const Layer& layer, const KernelSpec& spec);
  Place InItems(TensorId tensor, const Size& items) const;
  void FinishChain(const TaskCall& last, const Place& output, const CallPieces& share);

  const RegionParts& region_;
  const Graph& graph_;
  const TaskCalls& calls_;
  Program& program_;
  Chain chain_;
  std::map<IntList, Place> weights_;  // Of the layer that is being added, by their layout.
};

}  // namespace hone
