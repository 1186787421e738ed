#include "src/kernels/task/layer_work.h"

#include "src/kernels/task/extract.h"
#include "src/kernels/task/products.h"

namespace hone {
namespace {

// A schedule for a few rows has a tile of a few rows, which would read the weights again and again for many. One for
// many rows costs a few rows little. So open rows are tuned as at least so many, and served by a task of half that.
constexpr int64_t kFewestOpenRows = 32;

enum Extent : uint8_t { kBatch, kHeight, kWidth, kTop, kBottom, kLeft, kRight, kDepth, kKeys, kColumns };

// The extent that counts the rows of a matrix, if the task has one.
std::optional<Extent> RowsOf(const Task& task) {
  if (IsProducts(task)) return kHeight;
  return task.op() == Task::DENSE ? std::optional(kWidth) : std::nullopt;
}

int64_t UsualRows(const Size& rows, Substitution& usually) {
  if (rows.known()) return std::max<int64_t>(rows.known_value(), 1);
  return std::max({usually(rows).known_value(), std::min(kFewestOpenRows, rows.most()), int64_t{1}});
}

LayerWork WorkOfConv(Layer layer, Substitution& usually) {
  op::Conv& conv = layer.conv;
  const SizeList image = ImageShape(conv, layer.input_types[0].shape);
  const auto [rows, columns] = conv.window;
  LayerWork work = {.has_open_extents = HasOpenImages(conv, layer.input_types[0].shape),
                    .extents = {image[0], image[1], image[2], rows.pad_before, rows.pad_after, columns.pad_before,
                                columns.pad_after}};
  SizeList usual = Substituted(image, usually);
  if (!work.has_open_extents && (!image[0].known() || image[0] == 0)) {
    work.images = image[0];
    usual[0] = 1;
  }
  usual[0] = Greater(usual[0], 1);
  if (conv.dense) usual[2] = UsualRows(image[2], usually);
  // The usual sizes need not be ones that the graph takes, but the task must be valid.
  for (int axis = 0; axis < 2; ++axis) {
    SizedWindowAxis& w = conv.window[axis];
    const bool may_pad = w.may_pad();
    w.pad_before = KeptBetween(usually(w.pad_before), 0, kMaxWindow);
    w.pad_after = KeptBetween(usually(w.pad_after), 0, kMaxWindow);
    if (may_pad && !w.may_pad()) w.pad_after = 1;  // A plan that expects no padding could not deal with any.
    usual[axis + 1] = Greater(Greater(usual[axis + 1], w.extent() - w.pad_before - w.pad_after), 1);
  }
  layer.input_types[0].shape = conv.input_layout == Layout::kNchw ? Permuted(usual, {0, 3, 1, 2}) : usual;
  work.task = TaskOf(layer);
  return work;
}

LayerWork WorkOfProducts(const op::Products& products, Substitution& usually) {
  const op::Products::Product& first = products.products.front();
  LayerWork work = {.has_open_extents = !HasKnownSettings(products),
                    .extents = {Product(products.batch), products.rows, 1, 0, 0, 0, 0, first.depth,
                                products.is_attention() ? first.columns : 0, products.products.back().columns}};
  const auto usual = [&](const Size& size, int64_t least) {
    return size.known() ? size : Greater(usually(size), least);
  };
  op::Products typical = products;
  typical.batch = {usual(Product(products.batch), 1)};
  typical.rows = UsualRows(products.rows, usually);
  for (op::Products::Product& product : typical.products) {
    product.depth = usual(product.depth, 2);
    product.columns = usual(product.columns, 2);  // Attention needs more than one key.
  }
  work.task = TaskOf(typical);
  return work;
}

// The tasks of one layer, in the regions of listed sizes or in several branches, keep to the layout of the smallest
// that has enough pixels to stand for many.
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

IntList ExtentsOf(const Task& task) {
  const Task::Axis& h = task.height();
  const Task::Axis& w = task.width();
  IntList extents = {task.batch(), h.size(), w.size(), h.pad_before(), h.pad_after(), w.pad_before(), w.pad_after()};
  if (IsProducts(task)) extents.insert(extents.end(), {task.input_channels(), task.keys(), task.output_channels()});
  return extents;
}

Task TaskAtAnySize(const Layer& layer) {
  Substitution ones = SubstitutingValues(IntList(kMaxSymbols, 1));
  return WorkOfConv(layer, ones).task;
}

Size MacsOf(const Layer& layer) {
  if (layer.products) {
    Size of_row = 0;
    for (const op::Products::Product& product : layer.products->products) of_row += product.depth * product.columns;
    return Product(layer.products->batch) * layer.products->rows * of_row;
  }
  const SizeList image = ImageShape(layer.conv, layer.input_types[0].shape);
  return image[0] * layer.conv.window[0].Outputs(image[1]) * layer.conv.window[1].Outputs(image[2]) *
         layer.weights.size();
}

std::string SizelessKey(const Task& task) {
  Task sizeless = WithImages(task, {1, 1, 1});
  for (Task::Axis* axis : {sizeless.mutable_height(), sizeless.mutable_width()}) {
    axis->clear_pad_before();
    axis->clear_pad_after();
  }
  if (IsProducts(task)) {
    sizeless.set_input_channels(1);
    sizeless.set_output_channels(1);
    sizeless.set_keys(std::min<int64_t>(task.keys(), 1));
  }
  return "any/" + Key(sizeless);
}

std::string SizelessKeyOf(const std::string& key) {
  const absl::StatusOr<Task> task = ParseKey(key);
  return task.ok() ? SizelessKey(*task) : "";
}

bool LayerWork::IsServedBy(const Task& other) const {
  if (SizelessKey(other) != SizelessKey(task)) return false;
  if (SharesWeights(task) && !std::ranges::equal(task.packed_as(), other.packed_as())) return false;
  if ((IsPadded(task.height()) && !IsPadded(other.height())) || (IsPadded(task.width()) && !IsPadded(other.width())))
    return false;
  const IntList own = ExtentsOf(task);
  const IntList theirs = ExtentsOf(other);
  if (const std::optional<Extent> rows = RowsOf(task);
      rows && theirs[*rows] < std::min(own[*rows], kFewestOpenRows / 2))
    return false;
  return std::ranges::all_of(Iota(std::ssize(own)),
                             [&](int64_t i) { return !extents[i].known() || own[i] == theirs[i]; });
}

std::vector<RegionWork> WorkOfLayers(const SizedModel& model) {
  std::vector<RegionWork> regions(model.regions.size());
  std::map<std::pair<int, Shape>, std::vector<Task*>> tasks_of_weights;  // By the user's node, and the weights' shape.
  for (size_t region = 0; region < regions.size(); ++region) {
    const Graph& graph = model.regions[region];
    Substitution usually = SubstitutingValues(graph.sizes.usual);
    std::map<std::pair<Shape, std::string_view>, int> first_origins;  // By the weights of layers in bodies.
    for (const Node& node : graph.nodes) {
      const std::optional<Layer> layer = LayerOf(graph, node);
      if (!layer) continue;
      LayerWork& work = regions[region][&node] =
          layer->products ? WorkOfProducts(*layer->products, usually) : WorkOfConv(*layer, usually);
      // A depthwise layer's few weights are not worth a restriction.
      if (layer->products || work.task.op() == Task::DEPTHWISE) continue;
      const Array& weights = layer->weights;
      int origin = node.origin;
      if (node.body != 0 && !layer->weights_arrive)
        origin = first_origins.try_emplace({weights.shape(), {weights.data(), weights.bytes().size()}}, origin)
                     .first->second;
      if (regions.size() > 1 || node.body != 0) tasks_of_weights[{origin, weights.shape()}].push_back(&work.task);
    }
  }
  for (const auto& [weights, tasks] : tasks_of_weights) ShareWeights(tasks);
  return regions;
}

}  // namespace hone
