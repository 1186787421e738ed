#include "src/model/graph/sized_model.h"

#include <algorithm>

namespace hone {
namespace {

constexpr SizeRange kAnyRoom = {0, int64_t{1} << 36};

bool TakesSizes(const Graph& region, const IntList& sizes) {
  return std::ranges::equal(region.sizes.axes, sizes,
                            [](const Size& axis, int64_t size) { return axis.range().Holds(size); });
}

}  // namespace

SizedModel::SizedModel(Graph graph) {
  for (const Size& axis : graph.sizes.axes) {
    usual_sizes.push_back(graph.sizes.usual[axes.size()]);
    axes.push_back({ToString(axis), {axis.range()}});
  }
  regions.push_back(std::move(graph));
}

int SizedModel::AxisOfKind(OpenAxis::Kind kind) const {
  const auto found = std::ranges::find(axes, kind, &OpenAxis::kind);
  return found == axes.end() ? -1 : static_cast<int>(found - axes.begin());
}

Size SizedModel::SymbolOf(int64_t axis) const {
  const OpenAxis& open = axes[axis];
  return Size::Symbol(static_cast<int>(axis), {open.sizes.front().least, open.sizes.back().most}, open.name);
}

Size SizedModel::AddAxis(const OpenAxis& axis) {
  HONE_CHECK(std::ssize(axes) < kMaxOpenAxes);
  axes.push_back(axis);
  usual_sizes.push_back(axis.PreferredSize());
  const Size symbol = SymbolOf(std::ssize(axes) - 1);
  for (Graph& region : regions) region.sizes.axes.push_back(symbol);
  return symbol;
}

absl::Status SizedModel::AddRoomIfNeeded() {
  const auto has_no_bound = [](const Tensor& tensor) {
    return tensor.type.shape.depends_on_data() && tensor.type.bytes().most() > kMaxTensorBytes;
  };
  const auto needs_room = [&](const Graph& region) { return std::ranges::any_of(region.tensors, has_no_bound); };
  if (room_axis() >= 0 || std::ranges::none_of(regions, needs_room)) return absl::OkStatus();
  if (std::ssize(axes) == kMaxOpenAxes) return SizesError("too many axes are open. ", kFixTheSizes);
  AddAxis({"room", {kAnyRoom}, OpenAxis::kRoom});
  return absl::OkStatus();
}

IntList SizedModel::PreferredSizes() const {
  IntList sizes(axes.size());
  std::ranges::transform(axes, sizes.begin(), &OpenAxis::PreferredSize);
  return sizes;
}

const Graph& SizedModel::RegionAt(const IntList& sizes) const {
  const auto found = std::ranges::find_if(regions, [&](const Graph& region) { return TakesSizes(region, sizes); });
  HONE_CHECK(found != regions.end());
  return *found;
}

std::vector<TensorType> SizedModel::TypesAt(Side side, const IntList& sizes) const {
  const Graph& region = RegionAt(sizes);
  Substitution at_sizes = SubstitutingValues(sizes);
  std::vector<TensorType> types;
  for (const Port& port : region.*side)
    types.push_back({region.type(port.tensor).dtype, Substituted(region.type(port.tensor).shape, at_sizes)});
  return types;
}

std::vector<std::optional<Size>> SizedModel::ShapeOfPort(Side side, size_t index) const {
  if (side == &Graph::inputs) {
    const SizeList shape = ShapeOfInput(index);
    return {shape.begin(), shape.end()};
  }
  std::map<int, Size> whole_axes;
  for (int axis = 0; axis < std::ssize(axes); ++axis) whole_axes[axis] = SymbolOf(axis);
  if (capacity_axis() >= 0) whole_axes[capacity_axis()] = 0;
  // A region's own size, over symbols with their whole ranges, so that those of two regions can be compared.
  Substitution widened = Substituting(whole_axes);
  const auto size_in = [&](const Graph& region, size_t axis) {
    return widened(region.type((region.*side)[index].tensor).shape[axis]);
  };
  const auto holds_everywhere = [&](const Size& candidate, size_t axis) {
    return std::ranges::all_of(regions, [&](const Graph& region) {
      std::map<int, Size> fixed;
      for (int open = 0; open < std::ssize(axes); ++open) {
        if (region.sizes.axes[open].known()) fixed[open] = region.sizes.axes[open];
      }
      return Substituting(fixed)(candidate) == size_in(region, axis);
    });
  };
  std::vector<std::optional<Size>> shape(graph().type((graph().*side)[index].tensor).rank());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    SizeList candidates = {size_in(regions.back(), axis)};
    for (const auto& [number, symbol] : whole_axes) candidates.push_back(symbol);
    const auto found = std::ranges::find_if(candidates, [&](const Size& size) { return holds_everywhere(size, axis); });
    if (found != candidates.end()) shape[axis] = *found;
  }
  return shape;
}

SizeList SizedModel::ShapeOfInput(size_t index) const {
  const Port& input = graph().inputs[index];
  SizeList shape = graph().type(input.tensor).shape;
  for (size_t axis = 0; axis < input.open_axes.size(); ++axis) {
    if (input.open_axes[axis] >= 0) shape[axis] = SymbolOf(input.open_axes[axis]);
  }
  return shape;
}

absl::StatusOr<IntList> SizedModel::SizesOfInputs(const std::vector<Shape>& shapes) const {
  HONE_CHECK(shapes.size() == graph().inputs.size());
  IntList sizes = usual_sizes;
  std::vector<const Port*> givers(axes.size());
  for (size_t input = 0; input < shapes.size(); ++input) {
    const Port& port = graph().inputs[input];
    const SizeList wanted = ShapeOfInput(input);
    const std::string both_sides =
        absl::StrCat("input '", port.name, "' is ", ToString(wanted), ", and the array is ", ToString(shapes[input]));
    if (shapes[input].size() != wanted.size()) return Invalid(both_sides);
    for (size_t axis = 0; axis < wanted.size(); ++axis) {
      const int64_t given = shapes[input][axis];
      if (wanted[axis].known()) {
        if (wanted[axis] != given) return Invalid(both_sides);
        continue;
      }
      const int64_t open = port.open_axes[axis];
      if (!axes[open].Allows(given))
        return Invalid(both_sides, ", but ", axes[open].name, " may be ", SizesText(axes[open].sizes));
      if (givers[open] != nullptr && sizes[open] != given)
        return Invalid(both_sides, ", but ", axes[open].name, " is ", sizes[open], " already, in input '",
                       givers[open]->name, "'");
      sizes[open] = given;
      givers[open] = &port;
    }
  }
  HONE_RETURN_IF_ERROR(CheckRequirements(RegionAt(sizes), sizes));
  return sizes;
}

absl::StatusOr<SizedModel> SizedModel::Transformed(
    const std::function<absl::StatusOr<Graph>(const Graph&)>& pass) const {
  SizedModel result;
  result.axes = axes;
  result.usual_sizes = usual_sizes;
  result.caches = caches;
  for (const Graph& region : regions) {
    HONE_ASSIGN_OR_RETURN(result.regions.emplace_back(), pass(region));
  }
  return result;
}

}  // namespace hone
