#include "src/model/import/sampling.h"

#include <algorithm>

#include "src/model/builder/fold_memory.h"

namespace hone {
namespace {

using Bounds = std::vector<SizeRange>;
using Trace = std::map<int, IntList>;

bool IsPrime(int64_t number) {
  for (int64_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return false;
  }
  return true;
}

// Primes, so that no two axes seem to be one, and no product of sizes seems to be another. They may lie above a range.
SampleGrid GridOfPrimes(const Bounds& bounds, int64_t from) {
  std::set<int64_t> taken;
  std::vector<IntList> sizes;
  for (const SizeRange& range : bounds) {
    if (range.is_single()) continue;
    IntList& own = sizes.emplace_back();
    for (int64_t size = std::max(from, range.least); std::ssize(own) < SampleGrid::kSizesOfARange; ++size) {
      if (IsPrime(size) && taken.insert(size).second) own.push_back(size);
    }
  }
  return SampleGrid(bounds, sizes);
}

// For a model that takes no larger sizes than the user's. Nothing if a range is too short.
std::optional<SampleGrid> GridAtTheTop(const Bounds& bounds) {
  std::set<int64_t> taken;
  std::vector<IntList> sizes;
  for (const SizeRange& range : bounds) {
    if (range.is_single()) continue;
    IntList& own = sizes.emplace_back();
    for (int64_t size = range.most; std::ssize(own) < SampleGrid::kSizesOfARange; --size) {
      if (size < std::max<int64_t>(range.least, 2)) return std::nullopt;
      if (taken.insert(size).second) own.push_back(size);
    }
  }
  return SampleGrid(bounds, sizes);
}

// Where a model is likeliest to stray from its polynomials: a size of 1 changes what a squeeze means, and the other
// ends show any minimum or maximum. The sizes next to the least show a rounding.
std::vector<IntList> PointsToCheck(const SampleGrid& grid) {
  std::vector<IntList> points = grid.Corners();
  IntList next_to_least = points.front();
  for (size_t axis = 0; axis < next_to_least.size(); ++axis)
    next_to_least[axis] += grid.bounds()[axis].is_single() ? 0 : 1;
  points.push_back(next_to_least);
  return points;
}

class RegionSampler {
 public:
  RegionSampler(const std::vector<OpenAxis>& axes, const ImportAt& import_at, SampleGrid grid)
      : axes_(axes), import_at_(import_at), grid_(std::move(grid)) {}

  absl::StatusOr<SizedGraph> Run() {
    HONE_RETURN_IF_ERROR(Survey());
    std::vector<Trace> traces;
    const auto sample = [&](size_t point) { return Import(grid_.points()[point], traces.emplace_back()); };
    HONE_ASSIGN_OR_RETURN(SizedGraph sized, SizedGraph::Make(grid_, sample));
    for (const IntList& point : PointsToCheck(grid_)) {
      Trace trace;
      HONE_RETURN_IF_ERROR(Import(point, trace).status());
      HONE_RETURN_IF_ERROR(CheckFollows(sized.graph(), traces, point, trace));
    }
    return sized;
  }

 private:
  absl::StatusOr<Graph> Import(const IntList& point, OpenValues& open) const {
    absl::StatusOr<Graph> graph = import_at_(point, &open);
    const absl::Status status = graph.ok() ? CheckAllSupported(*graph) : graph.status();
    if (status.ok()) return graph;
    return absl::OutOfRangeError(absl::StrCat("with ", DescribeSizes(axes_, point), ": ", status.message(),
                                              "\nGive a range that the model takes all of, or list the sizes, as in "
                                              "--dim NAME=128,256"));
  }

  absl::StatusOr<Graph> Import(const IntList& point, Trace& trace) const {
    OpenValues open(&steady_);
    absl::StatusOr<Graph> graph = Import(point, open);
    trace = open.trace();
    return graph;
  }

  absl::Status Survey() {
    OpenValues first;
    OpenValues last;
    HONE_RETURN_IF_ERROR(Import(grid_.points().front(), first).status());
    HONE_RETURN_IF_ERROR(Import(grid_.points().back(), last).status());
    std::ranges::set_intersection(first.surveyed(), last.surveyed(), std::inserter(steady_, steady_.end()));
    return absl::OkStatus();
  }

  // The graph at such a point is simplified in its own way, so it is the file's nodes that are compared.
  absl::Status CheckFollows(const Graph& graph, std::vector<Trace>& traces, const IntList& point, Trace& trace) const {
    for (int origin = 0; origin < std::ssize(graph.origins); ++origin) {
      std::vector<IntList> lists(traces.size());
      std::ranges::transform(traces, lists.begin(), [&](Trace& sampled) { return sampled[origin]; });
      const std::optional<SizeList> fitted = grid_.FitEach(lists);
      if (fitted && ValuesAt(*fitted, point) == trace[origin]) continue;
      return RangeError(graph.origins[origin], fitted ? "it works in another way with " + DescribeSizes(axes_, point)
                                                      : "its sizes are no sums and products of the open ones");
    }
    return absl::OkStatus();
  }

  const std::vector<OpenAxis>& axes_;
  const ImportAt& import_at_;
  SampleGrid grid_;
  MoveResults steady_;
};

absl::StatusOr<SizedGraph> SampleRegion(const std::vector<OpenAxis>& axes, const ImportAt& import_at,
                                        const Bounds& bounds) {
  const auto ranges = std::ssize(bounds) - std::ranges::count_if(bounds, &SizeRange::is_single);
  if (ranges > kMaxRanges) return SizesError("at most ", kMaxRanges, " axes can have a range; list or fix the others");
  if (ranges == 0) {
    const SampleGrid grid(bounds);
    absl::StatusOr<Graph> graph = import_at(grid.points().front(), /*open=*/nullptr);
    const absl::Status status = graph.ok() ? CheckAllSupported(*graph) : graph.status();
    HONE_RETURN_IF_ERROR(WithContext(status, "with " + DescribeSizes(axes, grid.points().front())));
    return SizedGraph(*std::move(graph), grid);
  }
  // Passes fuse rows of 16 and more. The second grid is for a model that has a size of its own among the first's.
  constexpr int64_t kFirstPrime = 17;
  constexpr int64_t kLaterPrime = 67;
  absl::StatusOr<SizedGraph> first = RegionSampler(axes, import_at, GridOfPrimes(bounds, kFirstPrime)).Run();
  if (first.ok()) return first;
  absl::StatusOr<SizedGraph> later = RegionSampler(axes, import_at, GridOfPrimes(bounds, kLaterPrime)).Run();
  const std::optional<SampleGrid> inside = GridAtTheTop(bounds);
  if (!later.ok() && inside) later = RegionSampler(axes, import_at, *inside).Run();
  return later.ok() || inside ? later : first;
}

}  // namespace

absl::StatusOr<SizedModel> SampleModel(const std::vector<OpenAxis>& axes, const ImportAt& import_at) {
  std::vector<Bounds> regions = {{}};
  for (const OpenAxis& axis : axes) {
    if (regions.size() * axis.sizes.size() > kMaxRegions)
      return SizesError("the lists of sizes have more than ", kMaxRegions,
                        " combinations; use a range, or shorter lists");
    for (const Bounds& bounds : std::exchange(regions, {})) {
      for (const SizeRange& range : axis.sizes) regions.emplace_back(bounds).push_back(range);
    }
  }
  const FoldMemory memory;
  SizedModel model;
  model.axes = axes;
  for (const Bounds& bounds : regions) {
    HONE_ASSIGN_OR_RETURN(SizedGraph region, SampleRegion(axes, import_at, bounds));
    model.regions.push_back(std::move(region));
    const Graph& last = model.regions.back().graph();
    for (size_t i = 0; i < last.outputs.size(); ++i) {
      if (last.type(last.outputs[i].tensor).rank() == model.graph().type(model.graph().outputs[i].tensor).rank())
        continue;
      return SizesError("output '", last.outputs[i].name,
                        "' has more axes at some of the sizes than at others. Build a library for each");
    }
    if (StateBytes(last) != StateBytes(model.graph()))
      return SizesError("the model's state grows with an open axis. Build a library for each size");
  }
  return model;
}

}  // namespace hone
