// Turns the nodes of one region of sizes into calls.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "src/compiler/program/kernel_table.h"
#include "src/compiler/program/routine_writer.h"
#include "src/compiler/program/task_writer.h"
#include "src/model/graph/nesting.h"

namespace hone {

class RegionWriter {
 public:
  // `room` is the model's axis of that kind, if it has one. The arguments must outlive it.
  RegionWriter(const Graph& graph, std::optional<Size> room, const TaskCalls& task_calls, int threads,
               KernelTable& kernels, ConstantPool& constants, Program& program);

  absl::Status Run();

 private:
  // region_writer.cc
  Place PlaceOf(TensorId tensor) const { return region_.PlaceOf(tensor); }
  SizeList StridesIn(TensorId tensor) const;
  // `strides` are those at `to`.
  void Copy(TensorId tensor, const Place& from, const Place& to, const SizeList& strides, const std::string& layer);
  void CopyLike(TensorId tensor, const Place& from, const Place& to, const std::string& layer);
  static Place PlaceOfSymbol(int symbol);
  // False if the node needs a kernel of its own.
  bool AddAsCopies(const Node& node, const std::string& layer);
  std::optional<Size> CutIntoImages(const Node& node, OpTypes& types, std::vector<Place>& places) const;
  void CheckIndices(const Node& node, const SizeList& axes, const std::string& layer);
  absl::Status AddOperator(const Node& node, const std::string& layer);
  absl::Status AddNode(const Node& node);
  absl::Status AddNodesOf(int body);

  // region_bodies.cc
  void SetCondition(TensorId condition, const std::string& layer);
  void ReportSizes(const Node& node, std::span<const TensorId> arriving, const std::string& layer);
  void HandOn(const Node& node, std::span<const TensorId> values, const std::string& layer);
  absl::Status AddBranch(const Node& node, const std::string& layer);
  absl::Status AddLoop(const Node& node, const std::string& layer);

  const Graph& graph_;
  const Nesting nesting_;
  KernelTable& kernels_;
  Program& program_;
  const Placement placement_;
  RoutineWriter routine_;
  const RegionParts region_;
  TaskWriter tasks_;
};

}  // namespace hone
