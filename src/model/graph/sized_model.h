// A model for all the sizes that its open axes may have.
#pragma once

#include "src/model/graph/graph.h"
#include "src/model/graph/open_axes.h"

namespace hone {

struct SizedModel {
  using Side = std::vector<Port> Graph::*;  // The inputs or the outputs.

  SizedModel() = default;
  // A graph is a model with one region, whose axes are those of the graph.
  SizedModel(Graph graph);  // NOLINT(google-explicit-constructor)

  std::vector<OpenAxis> axes;
  // A graph for each combination of the axes' ranges and single sizes. Without lists of sizes, there is one.
  std::vector<Graph> regions;
  IntList usual_sizes;  // Of each axis.

  // For what does not depend on sizes, such as names and element types.
  const Graph& graph() const { return regions.front(); }
  // The number of the axis of kind kRoom, or -1.
  int room_axis() const;

  // Adds that axis if a tensor of these graphs needs it.
  absl::Status AddRoomIfNeeded();
  // Sets the usual sizes, of the model and of its graphs, to sizes that they take. Those are `wanted`, or near them.
  void ChooseUsualSizes(const IntList& wanted);
  IntList PreferredSizes() const;

  // REQUIRES: the axes allow the sizes.
  const Graph& RegionAt(const IntList& sizes) const;
  // Sizes that depend on data stay symbols.
  std::vector<TensorType> TypesAt(Side side, const IntList& sizes) const;

  // For each axis of an input or an output, its size, unless that follows no one formula in all regions.
  std::vector<std::optional<Size>> ShapeOfPort(Side side, size_t index) const;
  // As the caller may give it.
  SizeList ShapeOfInput(size_t index) const;
  // From the inputs' shapes. Fails if those disagree with each other, or with the model. The room is the usual one.
  absl::StatusOr<IntList> SizesOfInputs(const std::vector<Shape>& shapes) const;

  absl::StatusOr<SizedModel> Transformed(const std::function<absl::StatusOr<Graph>(const Graph&)>& pass) const;

 private:
  Size SymbolOf(int64_t axis) const;
};

}  // namespace hone
