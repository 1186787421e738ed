// A graph for every size of its open axes.
//
// Importers and passes know only numbers. So they run once for each point of a SampleGrid, and must give graphs that
// differ in sizes alone. Each size is then read off as a polynomial. No sample has a size of 1 on an open axis, so what
// they simplify holds for any size.
#pragma once

#include <functional>

#include "src/model/graph/graph.h"
#include "src/model/graph/open_axes.h"

namespace hone {

// Why a range of sizes cannot be had. Its code is kOutOfRange, by which a caller that chose the range can fall back.
absl::Status RangeError(const Origin& origin, const std::string& cause);

class SizedGraph {
 public:
  explicit SizedGraph(Graph fixed = {}, SampleGrid grid = SampleGrid());
  // `make` gives the graph for a point of the grid, by its number.
  static absl::StatusOr<SizedGraph> Make(SampleGrid grid, const std::function<absl::StatusOr<Graph>(size_t)>& make);

  const SampleGrid& grid() const { return grid_; }
  // The first sample. The nodes that the methods below take are its own.
  const Graph& graph() const { return samples_.front(); }
  const std::vector<Graph>& samples() const { return samples_; }

  SizeList ShapeOf(TensorId tensor) const;
  Size BytesOf(TensorId tensor) const { return ProductOf(ShapeOf(tensor)) * SizeOf(graph().type(tensor).dtype); }
  // Of one of the operator's fields that may depend on sizes.
  Size Setting(const Node& node, const std::function<int64_t(const Op&)>& field) const;
  // All of those: a Slice's starts and then its shape, or a Pad's cells before and then after.
  SizeList SettingsOf(const Node& node) const;
  // Of a constant. Nothing if they are the same for all sizes.
  std::optional<SizeList> VaryingValuesOf(TensorId constant) const;

  // The graph for one size of each open axis.
  Graph At(const IntList& sizes) const;
  Op OpAt(const Node& node, const IntList& sizes) const;
  absl::StatusOr<SizedGraph> Transformed(const std::function<absl::StatusOr<Graph>(const Graph&)>& pass) const;

 private:
  using Numbers = std::function<IntList(const Graph&)>;

  // Nothing unless each sample has as many numbers, and a polynomial fits each.
  std::optional<SizeList> TryFit(const Numbers& numbers) const;
  // For numbers that Make has checked.
  SizeList Fit(const Numbers& numbers) const;
  absl::Status CheckSizesOf(size_t index) const;

  SampleGrid grid_;
  std::vector<Graph> samples_;
};

}  // namespace hone
