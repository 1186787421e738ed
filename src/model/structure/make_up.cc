// From a structure to a model.
#include <set>

#include "src/model/structure/checks.h"
#include "src/model/structure/operators.h"
#include "src/model/structure/structure.h"
#include "src/model/structure/values.h"

namespace hone {
namespace {

using Structure = v1::ModelStructure;

constexpr int64_t kMaxConstantBytes = int64_t{4} << 30;
constexpr int kMaxOrigins = 1'000'000;

absl::Status Require(bool holds, const char* what) {
  return holds ? absl::OkStatus() : Invalid(what, " is out of range");
}

IntList ListOf(const Structure::Numbers& numbers) { return {numbers.values().begin(), numbers.values().end()}; }

absl::StatusOr<TensorType> ReadType(const Structure::Type& written) {
  HONE_RETURN_IF_ERROR(Require(written.element() >= 0 && written.element() < kDTypes, "an element type"));
  const TensorType type = {static_cast<DType>(written.element()), {written.shape().begin(), written.shape().end()}};
  HONE_RETURN_IF_ERROR(CheckLimits(type));
  return type;
}

absl::StatusOr<std::vector<SizeRange>> ReadRanges(const Structure::Numbers& written) {
  HONE_RETURN_IF_ERROR(Require(written.values_size() % 2 == 0, "a list of sizes"));
  std::vector<SizeRange> ranges;
  for (int i = 0; i < written.values_size(); i += 2) ranges.push_back({written.values(i), written.values(i + 1)});
  return ranges;
}

absl::StatusOr<std::vector<Array>> MakeUpConstants(const Structure& structure) {
  std::vector<TensorType> types;
  int64_t bytes = 0;
  for (const Structure::Constant& written : structure.constants()) {
    HONE_ASSIGN_OR_RETURN(types.emplace_back(), ReadType(written.type()));
    bytes += types.back().bytes();
  }
  HONE_RETURN_IF_ERROR(Require(bytes <= kMaxConstantBytes, "the size of the weights"));
  std::vector<Array> constants;
  for (const Structure::Constant& written : structure.constants()) {
    const size_t place = constants.size();
    if (written.has_summary()) {
      HONE_ASSIGN_OR_RETURN(constants.emplace_back(), structure::MakeUpValues(types[place], written.summary(), place));
    } else {
      HONE_RETURN_IF_ERROR(Require(std::ssize(written.exact()) == types[place].bytes(), "the length of a constant"));
      constants.push_back(Array::FromBytes(types[place], written.exact()));
    }
  }
  return constants;
}

class GraphReader {
 public:
  GraphReader(const Structure& structure, const std::vector<Array>& constants)
      : structure_(structure), constants_(constants) {}

  absl::StatusOr<Graph> Read(const Structure::Graph& written) {
    for (int origin = 0; origin < structure_.origin_count(); ++origin) graph_.origins.push_back({absl::StrCat(origin)});
    for (const Structure::Type& input : written.inputs()) {
      HONE_ASSIGN_OR_RETURN(const TensorType type, ReadType(input));
      graph_.inputs.push_back({.tensor = numbered_.emplace_back(AddTensor({.type = type}))});
    }
    for (const Structure::Node& node : written.nodes()) HONE_RETURN_IF_ERROR(AddNode(node));
    for (const int32_t output : written.outputs()) {
      HONE_ASSIGN_OR_RETURN(graph_.outputs.emplace_back().tensor, TensorNumbered(output));
    }
    HONE_RETURN_IF_ERROR(structure::CheckLoops(graph_));
    return std::move(graph_);
  }

 private:
  TensorId AddTensor(Tensor tensor) {
    graph_.tensors.push_back(std::move(tensor));
    return static_cast<TensorId>(graph_.tensors.size() - 1);
  }

  absl::StatusOr<TensorId> TensorNumbered(int32_t number) {
    HONE_RETURN_IF_ERROR(Require(number < std::ssize(numbered_) && ~number < std::ssize(constants_), "a tensor"));
    if (number >= 0) return numbered_[number];
    // Each use has a tensor of its own, so that samples number theirs alike whichever constants happen to be one.
    return AddTensor({.type = constants_[~number].type(), .constant = constants_[~number]});
  }

  absl::Status AddNode(const Structure::Node& written) {
    HONE_RETURN_IF_ERROR(Require(written.op() >= 0 && written.op() < structure_.operators_size(), "an operator"));
    HONE_RETURN_IF_ERROR(Require(written.origin() >= 0 && written.origin() < structure_.origin_count(), "an origin"));
    Node node = {.origin = written.origin()};
    HONE_ASSIGN_OR_RETURN(node.op, structure::ReadOperator(structure_.operators(written.op())));
    for (const int32_t input : written.inputs()) {
      HONE_ASSIGN_OR_RETURN(node.inputs.emplace_back(), TensorNumbered(input));
    }
    HONE_RETURN_IF_ERROR(structure::CheckOperator(node.op, graph_.types(node.inputs)));
    if (IsOneOf<op::Unfolded, op::ReadState>(node.op))
      HONE_RETURN_IF_ERROR(Require(graph_.constant(node.inputs[0]) != nullptr, "what must be a constant"));
    HONE_ASSIGN_OR_RETURN(const std::vector<TensorType> types, InferTypes(node.op, graph_.types(node.inputs)));
    const auto producer = static_cast<int>(graph_.nodes.size());
    for (const TensorType& type : types)
      node.outputs.push_back(numbered_.emplace_back(AddTensor({.type = type, .producer = producer})));
    graph_.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  const Structure& structure_;
  const std::vector<Array>& constants_;
  Graph graph_;
  TensorIds numbered_;
};

absl::StatusOr<SampleGrid> ReadGrid(const Structure::Region& region, const std::vector<OpenAxis>& axes) {
  HONE_ASSIGN_OR_RETURN(const std::vector<SizeRange> bounds, ReadRanges(region.bounds()));
  const auto is_of = [](const SizeRange& range, const OpenAxis& axis) {
    return std::ranges::count(axis.sizes, range) > 0;
  };
  HONE_RETURN_IF_ERROR(Require(std::ranges::equal(bounds, axes, is_of), "a region"));
  const int64_t ranges = std::ssize(bounds) - std::ranges::count_if(bounds, &SizeRange::is_single);
  HONE_RETURN_IF_ERROR(Require(ranges <= kMaxRanges && ranges == region.sampled_size(), "the number of ranges"));
  std::vector<IntList> sampled;
  for (const Structure::Numbers& sizes : region.sampled()) {
    const std::set<int64_t> distinct(sizes.values().begin(), sizes.values().end());
    HONE_RETURN_IF_ERROR(Require(sizes.values_size() == SampleGrid::kSizesOfARange &&
                                     std::ssize(distinct) == sizes.values_size() && *distinct.begin() > 0 &&
                                     *distinct.rbegin() <= 2 * kMaxSizeInRange,
                                 "a sampled size"));
    sampled.push_back(ListOf(sizes));
  }
  return SampleGrid(bounds, sampled);
}

// Of a sample, whose inputs must have the sizes of its point.
absl::Status CheckPorts(const Graph& graph, const SizedModel& model, const IntList& point, int outputs) {
  HONE_RETURN_IF_ERROR(Require(graph.inputs.size() == model.input_axes.size() && std::ssize(graph.outputs) == outputs,
                               "the number of inputs or outputs"));
  const auto fits = [&](int64_t axis, int64_t size) {
    return axis == -1 || (axis >= 0 && axis < std::ssize(point) && point[axis] == size);
  };
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    HONE_RETURN_IF_ERROR(
        Require(std::ranges::equal(model.input_axes[i], graph.type(graph.inputs[i].tensor).shape, fits),
                "the shape of an input"));
  }
  return absl::OkStatus();
}

absl::StatusOr<SizedGraph> ReadRegion(const Structure& structure, const Structure::Region& region,
                                      const std::vector<Array>& constants, const SizedModel& model) {
  HONE_ASSIGN_OR_RETURN(const SampleGrid grid, ReadGrid(region, model.axes));
  const auto is_like_first = [&](const Structure::Graph& sample) {
    return sample.nodes_size() == region.samples(0).nodes_size();
  };
  HONE_RETURN_IF_ERROR(Require(
      region.samples_size() == std::ssize(grid.points()) && std::ranges::all_of(region.samples(), is_like_first),
      "the number of samples or of their nodes"));
  return SizedGraph::Make(grid, [&](size_t point) -> absl::StatusOr<Graph> {
    HONE_ASSIGN_OR_RETURN(Graph graph, GraphReader(structure, constants).Read(region.samples(static_cast<int>(point))));
    HONE_RETURN_IF_ERROR(
        CheckPorts(graph, model, grid.points()[point], structure.regions(0).samples(0).outputs_size()));
    graph.is_sample = grid.has_ranges();
    return graph;
  });
}

}  // namespace

absl::StatusOr<SizedModel> MakeUpModel(const v1::ModelStructure& structure) {
  HONE_RETURN_IF_ERROR(Require(structure.origin_count() <= kMaxOrigins && structure.axes_size() <= kMaxOpenAxes &&
                                   std::cmp_less_equal(structure.ByteSizeLong(), kMaxStructureBytes),
                               "the size of the structure"));
  SizedModel model;
  int64_t regions = 1;
  for (const Structure::Axis& axis : structure.axes()) {
    HONE_ASSIGN_OR_RETURN(AxisSizes sizes, ReadRanges(axis.ranges()));
    HONE_RETURN_IF_ERROR(Require(!sizes.empty() && (regions *= std::ssize(sizes)) <= kMaxRegions, "a list of sizes"));
    HONE_ASSIGN_OR_RETURN(sizes, MakeAxisSizes(sizes));
    model.axes.push_back({absl::StrCat("axis", model.axes.size()), sizes, axis.is_batch()});
  }
  std::set<IntList> bounds;
  for (const Structure::Region& region : structure.regions()) bounds.insert(ListOf(region.bounds()));
  HONE_RETURN_IF_ERROR(Require(regions == structure.regions_size() && regions == std::ssize(bounds), "a region"));
  for (const Structure::Numbers& axes : structure.input_axes()) model.input_axes.push_back(ListOf(axes));

  HONE_ASSIGN_OR_RETURN(const std::vector<Array> constants, MakeUpConstants(structure));
  for (const Structure::Region& region : structure.regions()) {
    HONE_ASSIGN_OR_RETURN(model.regions.emplace_back(), ReadRegion(structure, region, constants, model));
  }
  return model;
}

}  // namespace hone
