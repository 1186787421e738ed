#include "src/compiler/placement/placement.h"

#include <numeric>

#include "src/compiler/placement/strided_tensors.h"

namespace hone {
namespace {

using runtime::Operand;

Size BytesBefore(const Graph& graph, const Node& slice) {
  const SizeList strides = Strides(graph.type(slice.inputs[0]).shape);
  const SizeList& starts = slice.As<op::Slice>()->starts;
  return std::inner_product(strides.begin(), strides.end(), starts.begin(), Size()) *
         SizeOf(graph.type(slice.inputs[0]).dtype);
}

// A pixel stride is a number, so an open axis cannot be the channels.
bool HaveFixedChannels(const Graph& graph, TensorId part, TensorId whole) {
  return graph.type(part).shape.back().known() && graph.type(whole).shape.back().known();
}

class Placer {
 public:
  Placer(const Graph& graph, const std::map<TensorId, ViewedImages>& viewed,
         const std::map<const Node*, TaskCall>& calls)
      : graph_(graph),
        viewed_(viewed),
        calls_(calls),
        read_in_strides_(FindTensorsReadInStrides(graph_, calls)),
        placement_{std::vector<std::optional<Place>>(graph_.tensors.size()), std::vector<View>(graph_.tensors.size()),
                   std::vector<bool>(graph_.tensors.size())},
        owner_(graph_.tensors.size()),
        part_starts_(graph_.tensors.size()) {
    std::iota(owner_.begin(), owner_.end(), 0);
    for (const auto& [tensor, images] : viewed) placement_.views[tensor] = images.view;
    for (const Node& node : graph_.nodes) {
      const bool is_strided = SlicesChannels(graph_, node) && read_in_strides_[node.outputs[0]] &&
                              HaveFixedChannels(graph, node.outputs[0], node.inputs[0]);
      if (SharesItsInput(graph_, node) || is_strided) placement_.is_alias[node.outputs[0]] = true;
    }
  }

  Placement Run() {
    FindOwners();
    for (int i = 0; i < std::ssize(graph_.inputs); ++i) Offer(graph_.inputs[i].tensor, {Operand::kInput, i});
    for (int i = 0; i < std::ssize(graph_.outputs); ++i) {
      // Whether the caller's buffer has room is known only once the output's own size is.
      const TensorId output = graph_.outputs[i].tensor;
      if (owner_[output] == output || !graph_.type(output).shape.depends_on_data())
        Offer(output, {Operand::kOutput, i});
    }
    // Backwards, so that a concat has its place before its parts look for theirs.
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      if (IsAlias(*node) || node->As<op::WriteState>()) continue;
      for (const TensorId output : node->outputs) OfferBuffer(output);
      if (node->As<op::If>()) OfferPlacesToResults(*node);
      if (node->As<op::Loop>()) PlaceParameters(*node);
      // A part may be computed before a kernel has defined the size of the whole, or of the parts before it.
      if (node->As<op::Concat>() && !DependsOnData(*node)) OfferPlacesToParts(*node);
    }
    FollowOwners();
    for (TensorId tensor = 0; tensor < std::ssize(graph_.tensors); ++tensor)
      placement_.spans.push_back(BytesOf(tensor));
    return std::move(placement_);
  }

 private:
  bool IsAlias(const Node& node) const { return !node.outputs.empty() && placement_.is_alias[node.outputs[0]]; }

  bool IsMadeIn(TensorId tensor, int body) const {
    return graph_.producer(tensor) != nullptr && graph_.tensors[tensor].body == body;
  }

  bool DependsOnData(const Node& node) const {
    const auto depends = [&](TensorId tensor) { return graph_.type(tensor).shape.depends_on_data(); };
    return std::ranges::any_of(node.inputs, depends) || std::ranges::any_of(node.outputs, depends);
  }

  Size BytesOf(TensorId tensor) const {
    const int64_t element_bytes = SizeOf(graph_.type(tensor).dtype);
    if (viewed_.contains(tensor))
      return calls_.at(graph_.producer(tensor)).images * (viewed_.at(tensor).elements() * element_bytes);
    SizeList shape = graph_.type(tensor).shape;
    if (const int64_t stride = placement_.views[tensor].pixel_stride; stride != 0) shape.back() = stride;
    return Product(shape) * element_bytes;
  }

  // For each tensor, the last node that reads it, or null if its bytes may be needed later under another name.
  std::vector<const Node*> LastReaders() const {
    std::vector<const Node*> readers(graph_.tensors.size());
    for (const Node& node : graph_.nodes) {
      for (const TensorId input : node.inputs) readers[input] = IsMadeIn(input, node.body) ? &node : nullptr;
    }
    for (const Node& node : graph_.nodes) {
      if (!IsAlias(node) && !node.As<op::Concat>()) continue;
      for (const TensorId input : node.inputs) readers[input] = nullptr;
      readers[node.outputs[0]] = nullptr;
    }
    for (const Port& output : graph_.outputs) readers[output.tensor] = nullptr;
    return readers;
  }

  bool MayOverwriteResidual(const Node& node, const std::vector<const Node*>& last_readers) const {
    const auto found = calls_.find(&node);
    if (found == calls_.end()) return false;
    const TaskCall& call = found->second;
    if (call.task.residual_type() == Task::NONE || call.task.output_layout() != Task::NHWC) return false;
    const TensorId residual = node.inputs[op::Conv::kResidualInput];
    // A later band of a fused kernel may still read the residual as the chain's input.
    return last_readers[residual] == &node && residual != node.inputs[0] && call.plan->WritesOnce() &&
           placement_.views[residual] == placement_.views[node.outputs[0]] && !call.joins_previous && !call.joins_next;
  }

  void FindOwners() {
    const std::vector<const Node*> last_readers = LastReaders();
    for (const Node& node : graph_.nodes) {
      if (MayOverwriteResidual(node, last_readers))
        owner_[node.outputs[0]] = owner_[node.inputs[op::Conv::kResidualInput]];
      if (!IsAlias(node)) continue;
      owner_[node.outputs[0]] = owner_[node.inputs[0]];
      std::optional<Size>& start = part_starts_[node.outputs[0]] = part_starts_[node.inputs[0]];
      if (node.As<op::Slice>()) start = start.value_or(0) + BytesBefore(graph_, node);
    }
  }

  // True if the tensor takes it.
  bool Offer(TensorId tensor, const Place& place) {
    std::optional<Place>& own = placement_.places[owner_[tensor]];
    const bool free = !own && !part_starts_[tensor] && graph_.constant(owner_[tensor]) == nullptr;
    if (free) own = place;
    return free;
  }

  void OfferBuffer(TensorId tensor) {
    if (Offer(tensor, {Operand::kWorkspace, static_cast<int>(placement_.buffer_bytes.size())}))
      placement_.buffer_bytes.push_back(BytesOf(tensor));
  }

  static bool HasSizeOf(const op::Junction& junction, const TensorType& type) {
    return std::ranges::find_first_of(type.shape, junction.defines) != type.shape.end();
  }

  void OfferPlacesToResults(const Node& branch) {
    const size_t count = branch.outputs.size();
    for (size_t i = 0; i < 2 * count; ++i) {
      const TensorId result = branch.inputs[1 + i];
      const TensorId output = branch.outputs[i % count];
      const Place place = placement_.places[output].value_or(Place());
      // In the workspace, where a buffer lies may follow from a size that is defined only when the branch has run.
      const bool is_ready =
          place.space == Operand::kOutput || !HasSizeOf(branch.As<op::If>()->results, graph_.type(output));
      const bool has_its_size = owner_[result] == result || !graph_.type(result).shape.depends_on_data();
      if (is_ready && has_its_size && IsMadeIn(owner_[result], branch.bodies[i / count].number)) Offer(result, place);
    }
  }

  // A carried value that only gains rows at its end grows where it lies.
  void PlaceParameters(const Node& node) {
    const op::Loop& loop = *node.As<op::Loop>();
    const Body& body = node.bodies[0];
    for (const TensorId parameter : body.parameters) OfferBuffer(parameter);
    for (size_t i = 0; i < loop.carried.types.size(); ++i) {
      if (!HasSizeOf(loop.carried, loop.carried.types[i])) continue;
      const TensorId parameter = body.parameters[loop.slices.size() + i];
      const Place place = placement_.places[parameter].value_or(Place());
      placement_.growing_buffers.insert(place.index);
      if (part_starts_[node.inputs[loop.first_next() + i]]) continue;
      const TensorId next = owner_[node.inputs[loop.first_next() + i]];
      const Node* maker = graph_.producer(next);
      if (!IsMadeIn(next, body.number) || !maker->As<op::Concat>()) continue;
      const TensorId start = maker->inputs[0];
      if (Product(graph_.type(next).shape, 0, maker->As<op::Concat>()->axis) == 1 && owner_[start] == parameter &&
          !part_starts_[start])
        Offer(next, place);
    }
  }

  void OfferPlacesToParts(const Node& concat) {
    const int64_t axis = concat.As<op::Concat>()->axis;
    const SizeList& shape = graph_.type(concat.outputs[0]).shape;
    const std::vector<Place> places =
        PlacesOfParts(graph_, concat, placement_.places[concat.outputs[0]].value_or(Place()));
    for (size_t i = 0; i < places.size(); ++i) {
      const TensorId part = concat.inputs[i];
      if (!IsMadeIn(owner_[part], concat.body)) continue;
      if (Product(shape, 0, axis) == 1) {
        Offer(part, places[i]);
        continue;
      }
      const Node* writer = graph_.producer(part);
      const bool may_be_strided = axis == std::ssize(shape) - 1 && owner_[part] == part && read_in_strides_[part] &&
                                  HaveFixedChannels(graph_, part, concat.outputs[0]) && writer != nullptr &&
                                  WritesInStrides(graph_, *writer, calls_);
      if (may_be_strided && Offer(part, places[i])) placement_.views[part].pixel_stride = shape.back().known_value();
    }
  }

  void FollowOwners() {
    for (TensorId tensor = 0; tensor < std::ssize(owner_); ++tensor) {
      const TensorId owner = owner_[tensor];
      std::optional<Place>& place = placement_.places[tensor] = placement_.places[owner];
      if (graph_.constant(owner) != nullptr) place = {Operand::kConstants, owner};
      if (place) place->offset = place->offset + part_starts_[tensor].value_or(0);
    }
    for (const Node& node : graph_.nodes) {
      if (!IsAlias(node) || !node.As<op::Slice>() || SharesItsInput(graph_, node)) continue;
      const TensorId whole = node.inputs[0];
      placement_.views[node.outputs[0]].pixel_stride =
          std::max(placement_.views[whole].pixel_stride, graph_.type(whole).shape.back().known_value());
    }
  }

  const Graph& graph_;
  const std::map<TensorId, ViewedImages>& viewed_;
  const std::map<const Node*, TaskCall>& calls_;
  const std::vector<bool> read_in_strides_;
  Placement placement_;
  TensorIds owner_;  // The tensor whose bytes each one takes.
  // Where in those bytes a tensor starts, if it is only a part of them.
  std::vector<std::optional<Size>> part_starts_;
};

}  // namespace

bool SharesItsInput(const Graph& graph, const Node& node) {
  const auto* slice = node.As<op::Slice>();
  if (slice == nullptr) return IsOneOf<op::Reshape, op::DefineSize, op::Observe>(node.op);
  if (graph.constant(node.inputs[0]) != nullptr || slice->steps != Shape(slice->steps.size(), 1)) return false;
  // One run: every axis after the first that has several cells is whole.
  const SizeList& whole = graph.type(node.inputs[0]).shape;
  const auto first = std::ranges::find_if(slice->shape, [](const Size& size) { return size.most() > 1; });
  return first == slice->shape.end() ||
         std::equal(first + 1, slice->shape.end(), whole.begin() + (first - slice->shape.begin()) + 1);
}

std::vector<Place> PlacesOfParts(const Graph& graph, const Node& concat, Place whole) {
  std::vector<Place> places;
  for (const TensorId part : concat.inputs) {
    places.push_back(whole);
    whole.offset =
        whole.offset + Product(graph.type(part).shape, concat.As<op::Concat>()->axis) * SizeOf(graph.type(part).dtype);
  }
  return places;
}

Placement PlaceTensors(const Graph& graph, const std::map<TensorId, ViewedImages>& viewed,
                       const std::map<const Node*, TaskCall>& calls) {
  return Placer(graph, viewed, calls).Run();
}

}  // namespace hone
