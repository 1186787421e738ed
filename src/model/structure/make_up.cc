// From a structure to a model.
#include <set>

#include "src/model/structure/graph_reader.h"
#include "src/model/structure/sizes.h"
#include "src/model/structure/structure.h"
#include "src/model/structure/values.h"

namespace hone {
namespace {

using structure::RequireInRange;
using Structure = v1::ModelStructure;

constexpr int64_t kMaxConstantBytes = int64_t{4} << 30;
constexpr int kMaxOrigins = 1'000'000;

absl::StatusOr<TensorType> ReadType(const Structure::Type& written) {
  HONE_RETURN_IF_ERROR(RequireInRange(v1::Operator::ElementType_IsValid(written.element()), "an element type"));
  const TensorType type = {static_cast<DType>(written.element()), {written.shape().begin(), written.shape().end()}};
  HONE_RETURN_IF_ERROR(CheckLimits(type));
  return type;
}

std::vector<SizeRange> ReadRanges(const google::protobuf::RepeatedPtrField<v1::SizeRange>& written) {
  std::vector<SizeRange> ranges(written.size());
  std::ranges::transform(written, ranges.begin(), structure::ReadRange);
  return ranges;
}

absl::StatusOr<std::vector<Array>> MakeUpConstants(const Structure& structure) {
  std::vector<TensorType> types;
  int64_t bytes = 0;
  for (const Structure::Constant& written : structure.constants()) {
    HONE_ASSIGN_OR_RETURN(types.emplace_back(), ReadType(written.type()));
    bytes += types.back().bytes().known_value();
  }
  HONE_RETURN_IF_ERROR(RequireInRange(bytes <= kMaxConstantBytes, "the size of the weights"));
  std::vector<Array> constants;
  for (const Structure::Constant& written : structure.constants()) {
    const size_t place = constants.size();
    if (written.has_summary()) {
      HONE_ASSIGN_OR_RETURN(constants.emplace_back(), structure::MakeUpValues(types[place], written.summary(), place));
    } else {
      HONE_RETURN_IF_ERROR(
          RequireInRange(std::ssize(written.exact()) == types[place].bytes(), "the length of a constant"));
      constants.push_back(Array::FromBytes(types[place], written.exact()));
    }
  }
  return constants;
}

// There is one graph for each combination of the axes' ranges, and all have the same ports.
absl::Status CheckRegions(const Structure& structure, const std::vector<OpenAxis>& axes, int64_t combinations) {
  const auto is_of = [](const SizeRange& range, const OpenAxis& axis) {
    return std::ranges::count(axis.sizes, range) > 0;
  };
  const auto is_alike = [](const Structure::Input& a, const Structure::Input& b) {
    return a.element() == b.element() && std::ranges::equal(a.open_axes(), b.open_axes());
  };
  std::set<std::vector<SizeRange>> regions;
  for (const Structure::Graph& graph : structure.graphs()) {
    const Structure::Graph& first = structure.graphs(0);
    const auto [ranges, is_new] = regions.insert(ReadRanges(graph.axes()));
    HONE_RETURN_IF_ERROR(RequireInRange(is_new && std::ranges::equal(*ranges, axes, is_of), "a region"));
    HONE_RETURN_IF_ERROR(RequireInRange(
        std::ranges::equal(graph.inputs(), first.inputs(), is_alike) && graph.outputs_size() == first.outputs_size(),
        "the number of inputs or outputs"));
  }
  return RequireInRange(std::ssize(regions) == combinations, "a region");
}

}  // namespace

absl::StatusOr<SizedModel> MakeUpModel(const v1::ModelStructure& structure) {
  HONE_RETURN_IF_ERROR(RequireInRange(structure.origin_count() <= kMaxOrigins &&
                                          structure.open_axes_size() <= kMaxOpenAxes &&
                                          std::cmp_less_equal(structure.ByteSizeLong(), kMaxStructureBytes),
                                      "the size of the structure"));
  SizedModel model;
  IntList usual;
  int64_t combinations = 1;
  for (const Structure::Axis& axis : structure.open_axes()) {
    HONE_RETURN_IF_ERROR(
        RequireInRange(axis.sizes_size() > 0 && (combinations *= axis.sizes_size()) <= kMaxRegions, "a list of sizes"));
    HONE_ASSIGN_OR_RETURN(const AxisSizes sizes, MakeAxisSizes(ReadRanges(axis.sizes())));
    model.axes.push_back({absl::StrCat("size", model.axes.size()), sizes});
    HONE_RETURN_IF_ERROR(RequireInRange(model.axes.back().Allows(axis.usual()), "a usual size"));
    usual.push_back(axis.usual());
  }
  HONE_RETURN_IF_ERROR(CheckRegions(structure, model.axes, combinations));

  HONE_ASSIGN_OR_RETURN(const std::vector<Array> constants, MakeUpConstants(structure));
  for (const Structure::Graph& graph : structure.graphs()) {
    HONE_ASSIGN_OR_RETURN(model.regions.emplace_back(),
                          structure::ReadGraph(graph, constants, std::max(structure.origin_count(), 1)));
  }
  model.ChooseUsualSizes(usual);
  HONE_RETURN_IF_ERROR(model.AddRoomIfNeeded());
  return model;
}

}  // namespace hone
