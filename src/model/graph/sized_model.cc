#include "src/model/graph/sized_model.h"

#include <algorithm>

namespace hone {

SizedModel::SizedModel(Graph fixed) {
  for (const Port& input : fixed.inputs) input_axes.emplace_back(fixed.type(input.tensor).rank(), -1);
  regions.emplace_back(std::move(fixed));
}

std::vector<std::string> SizedModel::AxisNames() const {
  std::vector<std::string> names(axes.size());
  std::ranges::transform(axes, names.begin(), &OpenAxis::name);
  return names;
}

IntList SizedModel::UsualSizes() const {
  IntList sizes(axes.size());
  std::ranges::transform(axes, sizes.begin(), &OpenAxis::UsualSize);
  return sizes;
}

const SizedGraph& SizedModel::RegionAt(const IntList& sizes) const {
  const auto found = std::ranges::find_if(regions, [&](const SizedGraph& region) {
    return std::ranges::equal(region.grid().bounds(), sizes,
                              [](const SizeRange& range, int64_t size) { return range.Holds(size); });
  });
  HONE_CHECK(found != regions.end());
  return *found;
}

std::vector<TensorType> SizedModel::TypesAt(Side side, const IntList& sizes) const {
  const SizedGraph& region = RegionAt(sizes);
  std::vector<TensorType> types;
  for (const Port& port : region.graph().*side)
    types.push_back({region.graph().type(port.tensor).dtype, ValuesAt(region.ShapeOf(port.tensor), sizes)});
  return types;
}

std::vector<std::optional<Size>> SizedModel::ShapeOfPort(Side side, size_t index) const {
  const auto shape_in = [&](const SizedGraph& region) { return region.ShapeOf((region.graph().*side)[index].tensor); };
  const auto holds_everywhere = [&](const Size& candidate, size_t axis) {
    return std::ranges::all_of(regions, [&](const SizedGraph& region) {
      const Size own = shape_in(region)[axis];
      return std::ranges::all_of(region.grid().points(),
                                 [&](const IntList& point) { return own.At(point) == candidate.At(point); });
    });
  };
  std::vector<std::optional<Size>> shape(graph().type((graph().*side)[index].tensor).rank());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    SizeList candidates = {shape_in(regions.back())[axis]};
    for (int open = 0; open < std::ssize(axes); ++open) candidates.push_back(Size::OfAxis(open));
    const auto found = std::ranges::find_if(candidates, [&](const Size& size) { return holds_everywhere(size, axis); });
    if (found != candidates.end()) shape[axis] = *found;
  }
  return shape;
}

SizeList SizedModel::ShapeOfInput(size_t index) const {
  SizeList shape = ToSizes(graph().type(graph().inputs[index].tensor).shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (input_axes[index][axis] >= 0) shape[axis] = Size::OfAxis(static_cast<int>(input_axes[index][axis]));
  }
  return shape;
}

absl::StatusOr<IntList> SizedModel::SizesOfInputs(const std::vector<Shape>& shapes) const {
  HONE_CHECK(shapes.size() == input_axes.size());
  IntList sizes(axes.size());
  for (size_t input = 0; input < shapes.size(); ++input) {
    const SizeList wanted = ShapeOfInput(input);
    const std::string both_sides =
        absl::StrCat("input '", graph().inputs[input].name, "' is ", ToText(wanted, AxisNames()), ", and the array is ",
                     ToString(shapes[input]));
    if (shapes[input].size() != wanted.size()) return Invalid(both_sides);
    for (size_t axis = 0; axis < wanted.size(); ++axis) {
      const int64_t open = input_axes[input][axis];
      const int64_t given = shapes[input][axis];
      if (open < 0 && wanted[axis] != given) return Invalid(both_sides);
      if (open < 0) continue;
      if (!axes[open].Allows(given))
        return Invalid(both_sides, ", but ", axes[open].name, " may be ", SizesText(axes[open].sizes));
      if (sizes[open] != 0 && sizes[open] != given)
        return Invalid(both_sides, ", but ", axes[open].name, " is ", sizes[open], " already");
      sizes[open] = given;
    }
  }
  return sizes;
}

absl::StatusOr<SizedModel> SizedModel::Transformed(
    const std::function<absl::StatusOr<SizedGraph>(const SizedGraph&)>& pass) const {
  SizedModel result;
  result.axes = axes;
  result.input_axes = input_axes;
  for (const SizedGraph& region : regions) {
    HONE_ASSIGN_OR_RETURN(result.regions.emplace_back(), pass(region));
  }
  return result;
}

}  // namespace hone
