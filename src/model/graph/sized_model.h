// A model for all the sizes that its open axes may have.
#pragma once

#include "src/model/graph/graph.h"
#include "src/model/graph/open_axes.h"

namespace hone {

// A decoder's keys or values: an output that an op::Append makes of an input, so that it can grow where it lies.
struct Cache {
  int input = 0;
  int output = 0;
  int axis = 0;
  int kind = 0;  // The first of the caches whose types are always this one's.
  bool operator==(const Cache&) const = default;
};

struct SizedModel {
  using Side = std::vector<Port> Graph::*;  // The inputs or the outputs.

  SizedModel() = default;
  // A graph is a model with one region, whose axes are those of the graph.
  SizedModel(Graph graph);  // NOLINT(google-explicit-constructor)

  std::vector<OpenAxis> axes;
  // A graph for each combination of the axes' ranges and single sizes. Without lists of sizes, there is one.
  std::vector<Graph> regions;
  IntList usual_sizes;        // Of each axis.
  std::vector<Cache> caches;  // Optimizing finds them.

  // For what does not depend on sizes, such as names and element types.
  const Graph& graph() const { return regions.front(); }
  // The numbers of these axes, or -1.
  int room_axis() const { return AxisOfKind(OpenAxis::kRoom); }
  int capacity_axis() const { return AxisOfKind(OpenAxis::kCapacity); }

  // Gives its symbol. REQUIRES: there are fewer than kMaxOpenAxes.
  Size AddAxis(const OpenAxis& axis);
  // Adds the axis for room if a tensor of these graphs needs it.
  absl::Status AddRoomIfNeeded();
  // Sets the usual sizes, of the model and of its graphs, to sizes that they take. Those are `wanted`, or near them.
  void ChooseUsualSizes(const IntList& wanted);
  IntList PreferredSizes() const;
  // The sizes at which a decoder takes so many tokens after a past of so many, with caches that grow in place. Nothing
  // if it does not take those. REQUIRES: it has caches.
  std::optional<IntList> SizesOfStep(int64_t past, int64_t tokens) const;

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
  int AxisOfKind(OpenAxis::Kind kind) const;
  Size SymbolOf(int64_t axis) const;
};

}  // namespace hone
