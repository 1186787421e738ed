#include "src/compiler/program/region_writer.h"

#include <algorithm>

#include "src/compiler/placement/views.h"
#include "src/kernels/task/extract.h"

namespace hone {
namespace {

using runtime::Operand;

// Below this many elements for each thread, waking one costs more than it saves.
constexpr int64_t kElementsWorthAThread = 48'000;

// In units of a plain move.
int64_t WorkForEachElement(const Op& op) {
  constexpr size_t kOperationsInAMove = 8;
  size_t operations = 0;
  if (const auto* map = std::get_if<op::Map>(&op)) operations = map->formula.size();
  if (const auto* rows = std::get_if<op::Rows>(&op)) {
    for (const op::Rows::Step& step : rows->steps) operations += step.reduce ? kOperationsInAMove : step.formula.size();
  }
  return static_cast<int64_t>(1 + operations / kOperationsInAMove);
}

bool AreAlwaysInRange(const Array& indices, const SizeList& axes) {
  for (int64_t i = 0; i < indices.size(); ++i) {
    const int64_t size = axes[i % axes.size()].least();
    if (indices.IntAt(i) < -size || indices.IntAt(i) >= size) return false;
  }
  return true;
}

}  // namespace

RegionWriter::RegionWriter(const Graph& graph, std::optional<Size> room, const TaskCalls& task_calls, int threads,
                           KernelTable& kernels, ConstantPool& constants, Program& program)
    : graph_(graph),
      nesting_(graph),
      kernels_(kernels),
      program_(program),
      placement_(PlaceTensors(graph, ChooseViews(graph, task_calls.of_node), task_calls.of_node)),
      routine_(program, graph, constants, placement_, room, threads),
      region_{graph, placement_, constants, kernels, routine_},
      tasks_(region_, task_calls, program) {}

absl::Status RegionWriter::Run() {
  HONE_RETURN_IF_ERROR(AddNodesOf(/*body=*/0));
  routine_.set_origins({});
  for (int i = 0; i < std::ssize(graph_.outputs); ++i) {
    const Port& output = graph_.outputs[i];
    CopyLike(output.tensor, PlaceOf(output.tensor), {Operand::kOutput, i}, output.name);
  }
  return routine_.Finish();
}

SizeList RegionWriter::StridesIn(TensorId tensor) const {
  SizeList shape = graph_.type(tensor).shape;
  if (const int64_t stride = placement_.views[tensor].pixel_stride; stride != 0) shape.back() = stride;
  return Strides(shape);
}

void RegionWriter::Copy(TensorId tensor, const Place& from, const Place& to, const SizeList& strides,
                        const std::string& layer) {
  const TensorType& type = graph_.type(tensor);
  if (from == to || type.is_empty()) return;
  routine_.AddCall(kernels_.OfCopy({{type}, {type}, {StridesIn(tensor), strides}}), {from, to},
                   {type.elements(), kElementsWorthAThread}, {layer, "copy"}, {OneUnlessEmpty(type.shape)});
}

void RegionWriter::CopyLike(TensorId tensor, const Place& from, const Place& to, const std::string& layer) {
  if (from != to) routine_.CheckRoomAt(to, placement_.spans[tensor]);
  Copy(tensor, from, to, StridesIn(tensor), layer);
}

Place RegionWriter::PlaceOfSymbol(int symbol) {
  const size_t offset = offsetof(runtime::Report, defined) + (symbol - kMaxOpenAxes) * sizeof(int64_t);
  return {Operand::kReport, 0, static_cast<int64_t>(offset)};
}

bool RegionWriter::AddAsCopies(const Node& node, const std::string& layer) {
  const TensorId output = node.outputs[0];
  if (node.As<op::Concat>()) {
    const std::vector<Place> parts = PlacesOfParts(graph_, node, PlaceOf(output));
    for (size_t i = 0; i < parts.size(); ++i)
      Copy(node.inputs[i], PlaceOf(node.inputs[i]), parts[i], StridesIn(output), layer);
  } else if (const auto* read = node.As<op::ReadState>()) {
    CopyLike(output, {Operand::kState, 0, read->offset}, PlaceOf(output), layer);
    std::ranges::copy(graph_.constant(node.inputs[0])->bytes(), program_.first_state.begin() + read->offset);
  } else if (const auto* write = node.As<op::WriteState>()) {
    CopyLike(output, PlaceOf(node.inputs[0]), {Operand::kState, 0, write->offset}, layer);
  } else if (const auto* define = node.As<op::DefineSize>()) {
    CopyLike(output, PlaceOf(output), PlaceOfSymbol(define->symbol), layer);
    routine_.AddChecks(nesting_.DueAfter(node), {define->symbol});
  } else if (const auto* observe = node.As<op::Observe>()) {
    routine_.AddCall(runtime::kNoKernel, {PlaceOf(output)}, {},
                     {.layer = layer, .kernel = Name(node.op), .observed = {{observe->label, graph_.type(output)}}});
  } else {
    return placement_.is_alias[output];
  }
  return true;
}

// Where only the batch is open, a kernel for one image has fixed sizes, and can take turns with the layers around it.
std::optional<Size> RegionWriter::CutIntoImages(const Node& node, OpTypes& types, std::vector<Place>& places) const {
  if (!IsOneOf<op::Pool, op::Resize>(node.op) || !HasKnownSettings(node.op)) return std::nullopt;
  const SizeList input = types.shape(0);
  if (input.front().known() || !input.Part(1, std::ssize(input)).known()) return std::nullopt;
  for (size_t i = 0; i < places.size(); ++i) {
    TensorType& type = i == 0 ? types.in[0] : types.out[0];
    type.shape.front() = 1;
    places[i].image_bytes = types.strides[i].front().known_value() * SizeOf(type.dtype);
  }
  return input.front();
}

void RegionWriter::CheckIndices(const Node& node, const SizeList& axes, const std::string& layer) {
  const TensorType& type = graph_.type(node.inputs[1]);
  const Array* known = graph_.constant(node.inputs[1]);
  if (type.is_empty() || (known != nullptr && AreAlwaysInRange(*known, axes))) return;
  routine_.AddCall(kernels_.OfIndexCheck(type, axes), {PlaceOf(node.inputs[1]), {Operand::kReport}}, {},
                   {layer, kIndexCheckKernel}, {OneUnlessEmpty(type.shape)});
  routine_.ReportBadIndexAt(graph_.origins[node.origin]);
}

absl::Status RegionWriter::AddOperator(const Node& node, const std::string& layer) {
  OpTypes types = {.in = graph_.types(node.inputs), .out = graph_.types(node.outputs)};
  CallPieces pieces = {.count = 0};
  for (const TensorType& output : types.out) pieces.count = Greater(pieces.count, OneUnlessEmpty(output.shape));
  if (const SizeList axes = types.in.size() < 2 ? SizeList() : IndexedAxes(node.op, types.shape(0), types.shape(1));
      !axes.empty()) {
    CheckIndices(node, axes, layer);
    // Timing goes on after a bad index, and an empty axis has no cell to read in its place.
    pieces.count = Lesser(pieces.count, OneUnlessEmpty(axes));
  }
  if (pieces.count == 0) return absl::OkStatus();
  const Size elements =
      node.As<op::Append>() ? types.in[1].elements() : Greater(Product(types.shape(0)), types.out[0].elements());
  const CallWork work = {elements * WorkForEachElement(node.op), kElementsWorthAThread};
  if (node.As<op::Gather>()) {
    HONE_ASSIGN_OR_RETURN(const bool is_tied, tasks_.AddIfTiedLookup(node, work, pieces));
    if (is_tied) return absl::OkStatus();
  }

  std::vector<Place> places;
  for (const TensorIds* tensors : {&node.inputs, &node.outputs}) {
    for (const TensorId tensor : *tensors) {
      places.push_back(PlaceOf(tensor));
      types.strides.push_back(StridesIn(tensor));
    }
  }
  const bool checks_starts = node.As<op::Append>() && node.inputs.size() > 2;
  if (node.As<op::Noise>()) program_.draws_noise = true;
  if (node.As<op::Noise>() || checks_starts) {
    types.out.emplace_back();
    places.push_back({Operand::kReport});
  }
  if (const std::optional<Size> images = CutIntoImages(node, types, places)) pieces = {*images, /*are_images=*/true};
  const std::optional<int> kernel = kernels_.OfOperator(node.op, types);
  if (!kernel) return Unsupported("its weights are too large to be worked out when the model is built");
  routine_.AddCall(*kernel, places, work, {layer, Name(node.op)}, pieces);
  if (checks_starts) routine_.ReportFailureAt(graph_.origins[node.origin], op::Append::kBadStart);
  return absl::OkStatus();
}

absl::Status RegionWriter::AddNode(const Node& node) {
  const std::string& name = graph_.origins[node.origin].name;
  routine_.set_origins({node.origin});
  if (node.As<op::If>()) return AddBranch(node, name);
  if (node.As<op::Loop>()) return AddLoop(node, name);
  for (const TensorId output : node.outputs) {
    if (!placement_.is_alias[output] && !node.As<op::WriteState>())
      routine_.CheckRoomAt(PlaceOf(output), placement_.spans[output]);
  }
  if (const std::optional<Layer> layer = LayerOf(graph_, node)) return tasks_.Add(node, *layer);
  return AddAsCopies(node, name) ? absl::OkStatus() : AddOperator(node, name);
}

absl::Status RegionWriter::AddNodesOf(int body) {
  for (const Node* node : nesting_.NodesIn(body))
    HONE_RETURN_IF_ERROR(WithContext(AddNode(*node), graph_.origins[node->origin].Describe()));
  return absl::OkStatus();
}

}  // namespace hone
