// A model for all the sizes that its open axes may have.
#pragma once

#include "src/model/graph/sized_graph.h"

namespace hone {

// It has a region for each combination of its axes' ranges and single sizes.
struct SizedModel {
  using Side = std::vector<Port> Graph::*;  // The inputs or the outputs.

  SizedModel() = default;
  SizedModel(Graph fixed);  // NOLINT(google-explicit-constructor): a graph is a model without open axes.

  std::vector<OpenAxis> axes;
  std::vector<SizedGraph> regions;
  // For each axis of each input, the number of the open axis that it is, or -1.
  std::vector<IntList> input_axes;

  // For what does not depend on sizes, such as names and element types.
  const Graph& graph() const { return regions.front().graph(); }
  std::vector<std::string> AxisNames() const;
  IntList UsualSizes() const;
  // REQUIRES: the axes allow the sizes.
  const SizedGraph& RegionAt(const IntList& sizes) const;
  std::vector<TensorType> TypesAt(Side side, const IntList& sizes) const;
  // For each axis of an input or an output, its size, unless that follows no one formula in all regions.
  std::vector<std::optional<Size>> ShapeOfPort(Side side, size_t index) const;
  SizeList ShapeOfInput(size_t index) const;
  // From the inputs' shapes. Fails if those disagree with each other, or with the model.
  absl::StatusOr<IntList> SizesOfInputs(const std::vector<Shape>& shapes) const;

  absl::StatusOr<SizedModel> Transformed(
      const std::function<absl::StatusOr<SizedGraph>(const SizedGraph&)>& pass) const;
};

}  // namespace hone
