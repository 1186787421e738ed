// Turns the layers of one region into calls of their tasks' kernels.
#pragma once

#include "src/compiler/program/kernel_table.h"
#include "src/compiler/program/routine_writer.h"

namespace hone {

// What the calls of a region are written from, and into.
struct RegionParts {
  const Graph& graph;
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
      : region_(region), graph_(region.graph), calls_(calls), program_(program) {}

  // For each layer in turn.
  absl::Status Add(const Node& node, const Layer& layer);
  // False unless the node looks rows up in a table that a layer has as its weights. REQUIRES: it is an op::Gather.
  absl::StatusOr<bool> AddIfTiedLookup(const Node& node, const CallWork& work, const CallPieces& pieces);

 private:
  // The tasks of one call, so far.
  struct Chain {
    Place input;
    std::vector<KernelSpec> members;
    std::vector<Place> own_operands;  // Each member's weights, and its residual or other inputs.
    CallInfo info;
  };

  absl::StatusOr<KernelSpec> SpecOf(const Node& node, const Layer& layer) const;
  void AddProducts(const Node& node, const Layer& layer, const KernelSpec& spec);
  void PrepareInputView(const Node& node, const KernelSpec& spec, const Place& input, const Place& weights);
  void AddToChain(const Node& node, const Layer& layer, const KernelSpec& spec);
  Place InImages(TensorId tensor, const TaskCall& call) const;
  CallPieces PiecesOf(const Node& node) const;
  void FinishChain(const Node& last);

  const RegionParts& region_;
  const Graph& graph_;
  const TaskCalls& calls_;
  Program& program_;
  Chain chain_;
};

}  // namespace hone
