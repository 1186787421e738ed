// Chooses the sizes at which a model is tuned and timed, where the user gives none or the graph does not take those.
#include <algorithm>

#include "src/model/graph/sized_model.h"

namespace hone {
namespace {

// For a count that depends on data, such as that of a detector's boxes.
constexpr int64_t kUsualCount = 64;

// Each axis as the graph has it in its inputs, which may be within a narrower range, or follow from other axes.
SizeList AxesAsUsed(const Graph& region) {
  SizeList used = region.sizes.axes;
  for (const Port& input : region.inputs) {
    for (size_t axis = 0; axis < input.open_axes.size(); ++axis) {
      if (input.open_axes[axis] >= 0) used[input.open_axes[axis]] = region.type(input.tensor).shape[axis];
    }
  }
  return used;
}

IntList BroughtIntoRange(const SizeList& used, IntList sizes) {
  for (size_t axis = 0; axis < used.size(); ++axis)
    sizes[axis] = std::clamp(sizes[axis], used[axis].least(), used[axis].most());
  Substitution at_sizes = SubstitutingValues(sizes);
  return Substituted(used, at_sizes).known_values();
}

// A graph may also need multiples, as a network does whose levels are added. So other sizes are tried, nearest first.
IntList SizesThatWork(const Graph& region, const std::vector<OpenAxis>& axes, const IntList& wanted) {
  constexpr int64_t kMostDistance = 128;
  const SizeList used = AxesAsUsed(region);
  for (const bool moves_batch : {false, true}) {
    for (int64_t attempt = 0; attempt <= 2 * kMostDistance; ++attempt) {
      IntList sizes = wanted;
      for (size_t axis = 0; axis < axes.size(); ++axis) {
        if (axes[axis].kind == OpenAxis::kRoom || (axes[axis].kind == OpenAxis::kBatch && !moves_batch)) continue;
        sizes[axis] =
            std::max<int64_t>(sizes[axis] + (attempt % 2 == 0 ? -attempt / 2 : attempt / 2 + 1), attempt == 0 ? 0 : 1);
      }
      sizes = BroughtIntoRange(used, sizes);
      if (region.sizes.FirstUnmet(sizes) == nullptr) return sizes;
    }
  }
  return BroughtIntoRange(used, wanted);
}

}  // namespace

std::optional<IntList> SizedModel::SizesOfStep(int64_t past, int64_t tokens) const {
  HONE_CHECK(!caches.empty());
  const Cache& cache = caches.front();
  for (const Graph& region : regions) {
    const Node& node = *region.producer(region.outputs[cache.output].tensor);
    const Size& added = region.type(node.inputs[1]).shape[cache.axis];
    const op::Append& append = *node.As<op::Append>();
    IntList sizes = usual_sizes;
    // A length that no input of floats has is that of a mask of the whole text, unless it is that of the tokens.
    for (int axis = 0; axis < std::ssize(axes); ++axis) {
      const auto is_of_floats = [&](const Port& input) {
        return IsFloatingPoint(region.type(input.tensor).dtype) && std::ranges::count(input.open_axes, axis) > 0;
      };
      if (axes[axis].kind == OpenAxis::kLength && std::ranges::none_of(region.inputs, is_of_floats))
        sizes[axis] = past + tokens;
    }
    if (added.symbol() != nullptr && !added.depends_on_data()) sizes[added.last_symbol()] = tokens;
    sizes[region.inputs[cache.input].open_axes[cache.axis]] = past;
    sizes = BroughtIntoRange(AxesAsUsed(region), sizes);
    sizes[capacity_axis()] = past + tokens;
    if (added.depends_on_data()) continue;
    Substitution at_sizes = SubstitutingValues(sizes);
    const bool is_that_step =
        at_sizes(append.filled) == past && at_sizes(added) == tokens && at_sizes(append.end) == past + tokens;
    const auto allows = [](const Size& axis, int64_t size) { return axis.range().Holds(size); };
    if (is_that_step && std::ranges::equal(region.sizes.axes, sizes, allows) &&
        region.sizes.FirstUnmet(sizes) == nullptr)
      return sizes;
  }
  return std::nullopt;
}

void SizedModel::ChooseUsualSizes(const IntList& wanted) {
  HONE_CHECK(wanted.size() == axes.size());
  for (Graph& region : regions) {
    OpenSizes& sizes = region.sizes;
    std::ranges::copy(SizesThatWork(region, axes, wanted), sizes.usual.begin());
    for (size_t i = 0; i < sizes.defined.size(); ++i)
      sizes.usual[kMaxOpenAxes + i] = std::clamp(kUsualCount, sizes.defined[i].least(), sizes.defined[i].most());
  }
  usual_sizes = wanted;
  for (size_t axis = 0; axis < axes.size(); ++axis) usual_sizes[axis] = axes[axis].Nearest(wanted[axis]);
  const Graph& region = RegionAt(usual_sizes);
  for (size_t axis = 0; axis < axes.size(); ++axis) usual_sizes[axis] = axes[axis].Nearest(region.sizes.usual[axis]);
}

}  // namespace hone
