#include "src/kernels/task/pieces.h"

#include "src/kernels/task/extract.h"
#include "src/kernels/task/products.h"

namespace hone {
namespace {

// In output pixels. Each piece reads all the weights again, which a few rows cannot hide. So large weights get a piece
// for every remainder up to 16, and no work ends in a string of tiny ones.
struct PieceSizes {
  IntList pixels;
  IntList tuned;  // Of those. If it is empty, all are.
};

PieceSizes PieceSizesFor(const Layer& layer) {
  constexpr int64_t kSmallWeights = 64 << 10;
  constexpr int64_t kWeightsThatBindImages = 256 << 10;
  const int64_t weight_bytes = layer.weights.type().bytes();
  if (!layer.conv.dense && layer.conv.unrolled_axis == 0) return {{weight_bytes < kWeightsThatBindImages ? 1 : 196, 1}};
  if (weight_bytes < kSmallWeights) return {{128, 32, 8, 2, 1}, {128, 8, 1}};
  return {{512, 128, 64, 32, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1}, {128, 32, 8, 1}};
}

absl::StatusOr<LayerWork> CutLayer(const SizedGraph& sized, const Node& node, const Layer& layer) {
  const Task whole = TaskOf(layer);
  const SizeList output = sized.ShapeOf(node.outputs[0]);
  if (AreKnown(output) && AreKnown(sized.ShapeOf(node.inputs[0]))) return LayerWork{.pieces = {{whole}}};

  // The axis of the task's images along which the work is cut, and the cells of that which give no further output.
  const int64_t axis = layer.conv.dense ? 2 : layer.conv.unrolled_axis;
  const int64_t overlap = axis == 0 ? 0 : layer.conv.window[axis - 1].extent() - 1;
  const Size extent = layer.conv.dense ? ProductOf(output, 0, std::ssize(output) - 1) : output[axis];
  const int64_t item_extent = extent.CommonFactor();
  const auto task_of = [&](int64_t items) {
    Shape images = ImagesOf(whole);
    images[axis] = items * item_extent + overlap;
    return WithImages(whole, images);
  };
  if (extent.known())
    return RangeError(sized.graph().origins[node.origin], "its images change with the size, and its batch does not");

  LayerWork work = {.items = extent.DividedBy(item_extent).value_or(extent)};
  const int64_t item_pixels = OutputPixels(task_of(1));
  const int64_t most_items = sized.grid().MostOf(work.items);
  // A few images are enough to spread the cost of their weights.
  constexpr int64_t kMostImages = 8;
  const PieceSizes sizes = PieceSizesFor(layer);
  for (const int64_t pixels : sizes.pixels) {
    const int64_t items = std::clamp<int64_t>(pixels / item_pixels, 1, axis == 0 ? kMostImages : INT64_MAX);
    if (items > most_items) continue;
    if (work.pieces.empty() || work.pieces.back().items != items) work.pieces.push_back({task_of(items), items, false});
    if (sizes.tuned.empty() || std::ranges::count(sizes.tuned, pixels) > 0) work.pieces.back().is_tuned = true;
  }
  return work;
}

LayerWork PlanProducts(const SizedGraph& sized, const Node& node) {
  const auto setting = [&](const std::function<int64_t(const op::Products&)>& field) {
    return sized.Setting(node, [&](const Op& op) { return field(std::get<op::Products>(op)); });
  };
  const Size depth = setting([](const op::Products& products) { return products.products[0].depth; });
  const Size columns = setting([](const op::Products& products) { return products.products[0].columns; });
  LayerWork work = {.items = setting(&op::Products::rows) * depth * columns};
  // What is tuned has the least batch, and these lengths.
  int64_t items_of_shorter = 0;
  for (const int64_t length : {128, 512}) {
    IntList sizes;
    for (const SizeRange& range : sized.grid().bounds()) {
      const bool is_length = work.items.DependsOn(static_cast<int>(sizes.size()));
      sizes.push_back(is_length ? std::clamp(length, range.least, range.most) : range.least);
    }
    if (work.items.At(sizes) <= items_of_shorter) break;
    const Task task = TaskOf(std::get<op::Products>(sized.OpAt(node, sizes)));
    work.pieces.insert(work.pieces.begin(), {task, items_of_shorter + 1});
    items_of_shorter = work.items.At(sizes);
  }
  return work;
}

// The pieces of one layer, in all regions, keep to the layout of the smallest that has enough pixels to stand for many.
void ShareWeights(const std::vector<Task*>& tasks) {
  constexpr int64_t kEnoughPixels = 32;
  const auto is_like_first = [&](const Task* task) { return ImagesOf(*task) == ImagesOf(*tasks.front()); };
  if (std::ranges::all_of(tasks, is_like_first)) return;
  const Shape owner = ImagesOf(*std::ranges::min(tasks, {}, [](const Task* task) {
    const int64_t pixels = OutputPixels(*task);
    return std::pair(pixels < kEnoughPixels, std::abs(pixels - kEnoughPixels));
  }));
  for (Task* task : tasks) {
    if (Validate(WithImages(*task, owner)).ok()) task->mutable_packed_as()->Add(owner.begin(), owner.end());
  }
}

}  // namespace

absl::StatusOr<std::vector<RegionWork>> CutIntoPieces(const SizedModel& model) {
  std::vector<RegionWork> regions(model.regions.size());
  std::map<std::pair<int, Shape>, std::vector<Task*>> tasks_of_weights;  // By the user's node, and the weights' shape.
  for (size_t region = 0; region < regions.size(); ++region) {
    const SizedGraph& sized = model.regions[region];
    for (const Node& node : sized.graph().nodes) {
      const std::optional<Layer> layer = LayerOf(sized.graph(), node);
      if (!layer) continue;
      LayerWork& work = regions[region][&node];
      HONE_ASSIGN_OR_RETURN(work, layer->products ? PlanProducts(sized, node) : CutLayer(sized, node, *layer));
      // A depthwise layer's few weights are not worth a restriction.
      if (model.axes.empty() || layer->products || work.pieces[0].task.op() == Task::DEPTHWISE) continue;
      for (Piece& piece : work.pieces) tasks_of_weights[{node.origin, layer->weights.shape()}].push_back(&piece.task);
    }
  }
  for (const auto& [weights, tasks] : tasks_of_weights) ShareWeights(tasks);
  return regions;
}

}  // namespace hone
