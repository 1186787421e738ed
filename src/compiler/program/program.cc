#include "src/compiler/program/program.h"

#include <algorithm>

#include "src/compiler/placement/views.h"
#include "src/compiler/program/kernel_table.h"
#include "src/compiler/program/routine_writer.h"
#include "src/compiler/program/task_writer.h"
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

// Turns the nodes of one region into calls.
class RegionWriter {
 public:
  RegionWriter(const Graph& graph, std::optional<Size> room, const TaskCalls& task_calls, int threads,
               KernelTable& kernels, ConstantPool& constants, Program& program)
      : graph_(graph),
        kernels_(kernels),
        program_(program),
        placement_(PlaceTensors(graph, ChooseViews(graph, task_calls.of_node), task_calls.of_node)),
        routine_(program, graph, constants, placement_.buffer_bytes, room, threads),
        region_{graph, placement_, constants, kernels, routine_},
        tasks_(region_, task_calls, program) {}

  absl::Status Run() {
    for (const Node& node : graph_.nodes) {
      routine_.set_origins({node.origin});
      HONE_RETURN_IF_ERROR(WithContext(AddNode(node), graph_.origins[node.origin].Describe()));
    }
    routine_.set_origins({});
    for (int i = 0; i < std::ssize(graph_.outputs); ++i) {
      const Port& output = graph_.outputs[i];
      CopyLike(output.tensor, PlaceOf(output.tensor), {Operand::kOutput, i}, output.name);
    }
    return routine_.Finish();
  }

 private:
  Place PlaceOf(TensorId tensor) const { return region_.PlaceOf(tensor); }

  SizeList StridesIn(TensorId tensor) const {
    SizeList shape = graph_.type(tensor).shape;
    if (const int64_t stride = placement_.views[tensor].pixel_stride; stride != 0) shape.back() = stride;
    return Strides(shape);
  }

  // `strides` are those at `to`.
  void Copy(TensorId tensor, const Place& from, const Place& to, const SizeList& strides, const std::string& layer) {
    const TensorType& type = graph_.type(tensor);
    if (from == to || type.is_empty()) return;
    routine_.AddCall(kernels_.OfCopy({{type}, {type}, {StridesIn(tensor), strides}}), {from, to},
                     {type.elements(), kElementsWorthAThread}, {layer, "copy"}, {OneUnlessEmpty(type.shape)});
  }

  void CopyLike(TensorId tensor, const Place& from, const Place& to, const std::string& layer) {
    Copy(tensor, from, to, StridesIn(tensor), layer);
  }

  // Each turn has the next slice of the sequence.
  Place SliceOfTurn(TensorId sequence, TensorId slice) {
    Place place = PlaceOf(sequence);
    place.step = graph_.type(slice).bytes();
    return place;
  }

  void StartLoop(const Node& start, const std::string& layer) {
    const auto sequences = static_cast<size_t>(start.As<op::LoopStart>()->sequences);
    for (size_t i = sequences; i < start.inputs.size(); ++i)
      CopyLike(start.outputs[i], PlaceOf(start.inputs[i]), PlaceOf(start.outputs[i]), layer);
    carried_ = {start.outputs.begin() + static_cast<int64_t>(sequences), start.outputs.end()};
    routine_.StartLoop();
    for (size_t i = 0; i < sequences; ++i)
      CopyLike(start.outputs[i], SliceOfTurn(start.inputs[i], start.outputs[i]), PlaceOf(start.outputs[i]), layer);
  }

  void EndLoop(const Node& end, const std::string& layer) {
    CopyLike(end.inputs[1], PlaceOf(end.inputs[1]), SliceOfTurn(end.outputs[0], end.inputs[1]), layer);
    for (size_t i = 0; i < carried_.size(); ++i)
      CopyLike(carried_[i], PlaceOf(end.inputs[2 + i]), PlaceOf(carried_[i]), layer);
    routine_.EndLoop(end.As<op::LoopEnd>()->turns);
    for (size_t i = 0; i < carried_.size(); ++i)
      CopyLike(carried_[i], PlaceOf(carried_[i]), PlaceOf(end.outputs[1 + i]), layer);
  }

  // False if the node needs a kernel of its own.
  bool AddAsCopies(const Node& node, const std::string& layer) {
    const TensorId output = node.outputs[0];
    if (node.As<op::Concat>()) {
      const std::vector<Place> parts = PlacesOfParts(graph_, node, PlaceOf(output));
      for (size_t i = 0; i < parts.size(); ++i)
        Copy(node.inputs[i], PlaceOf(node.inputs[i]), parts[i], StridesIn(output), layer);
    } else if (node.As<op::LoopStart>()) {
      StartLoop(node, layer);
    } else if (node.As<op::LoopEnd>()) {
      EndLoop(node, layer);
    } else if (const auto* read = node.As<op::ReadState>()) {
      CopyLike(output, {Operand::kState, 0, read->offset}, PlaceOf(output), layer);
      std::ranges::copy(graph_.constant(node.inputs[0])->bytes(), program_.first_state.begin() + read->offset);
    } else if (const auto* write = node.As<op::WriteState>()) {
      CopyLike(output, PlaceOf(node.inputs[0]), {Operand::kState, 0, write->offset}, layer);
    } else if (const auto* define = node.As<op::DefineSize>()) {
      const int earlier = define->symbol - kMaxOpenAxes;
      const auto offset = static_cast<int64_t>(offsetof(runtime::Report, defined) + earlier * sizeof(int64_t));
      CopyLike(output, PlaceOf(output), {Operand::kReport, 0, offset}, layer);
      routine_.BeginStage(earlier + 1);
    } else {
      return placement_.is_alias[output];
    }
    return true;
  }

  // Where only the batch is open, a kernel for one image has fixed sizes, and can take turns with the layers around it.
  std::optional<Size> CutIntoImages(const Node& node, OpTypes& types, std::vector<Place>& places) const {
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

  void CheckIndices(const Node& node, const SizeList& axes, const std::string& layer) {
    const TensorType& type = graph_.type(node.inputs[1]);
    const Array* known = graph_.constant(node.inputs[1]);
    if (type.is_empty() || (known != nullptr && AreAlwaysInRange(*known, axes))) return;
    routine_.AddCall(kernels_.OfIndexCheck(type, axes), {PlaceOf(node.inputs[1]), {Operand::kReport}}, {},
                     {layer, kIndexCheckKernel}, {OneUnlessEmpty(type.shape)});
    routine_.ReportBadIndexAt(graph_.origins[node.origin]);
  }

  absl::Status AddOperator(const Node& node, const std::string& layer) {
    OpTypes types = {.in = graph_.types(node.inputs), .out = graph_.types(node.outputs)};
    std::vector<Place> places;
    for (const TensorIds* tensors : {&node.inputs, &node.outputs}) {
      for (const TensorId tensor : *tensors) {
        places.push_back(PlaceOf(tensor));
        types.strides.push_back(StridesIn(tensor));
      }
    }
    CallPieces pieces = {.count = 0};
    for (const TensorType& output : types.out) pieces.count = Greater(pieces.count, OneUnlessEmpty(output.shape));
    if (const SizeList axes = types.in.size() < 2 ? SizeList() : IndexedAxes(node.op, types.shape(0), types.shape(1));
        !axes.empty()) {
      CheckIndices(node, axes, layer);
      // Timing goes on after a bad index, and an empty axis has no cell to read in its place.
      pieces.count = Lesser(pieces.count, OneUnlessEmpty(axes));
    }
    if (pieces.count == 0) return absl::OkStatus();
    if (const std::optional<Size> images = CutIntoImages(node, types, places)) pieces = {*images, /*are_images=*/true};
    const std::optional<int> kernel = kernels_.OfOperator(node.op, types);
    if (!kernel) return Unsupported("its weights are too large to be worked out when the model is built");
    const Size elements = Greater(Product(types.shape(0)), types.out[0].elements());
    routine_.AddCall(*kernel, places, {elements * WorkForEachElement(node.op), kElementsWorthAThread},
                     {layer, Name(node.op)}, pieces);
    return absl::OkStatus();
  }

  absl::Status AddNode(const Node& node) {
    const std::string& name = graph_.origins[node.origin].name;
    if (const std::optional<Layer> layer = LayerOf(graph_, node)) return tasks_.Add(node, *layer);
    return AddAsCopies(node, name) ? absl::OkStatus() : AddOperator(node, name);
  }

  const Graph& graph_;
  KernelTable& kernels_;
  Program& program_;
  const Placement placement_;
  RoutineWriter routine_;
  const RegionParts region_;
  TaskWriter tasks_;
  TensorIds carried_;  // By the loop that is being written, as its body reads them.
};

}  // namespace

absl::StatusOr<Program> MakeProgram(const SizedModel& model, const TaskCalls& task_calls, const VariantOptions& options,
                                    ConstantPool& constants) {
  HONE_CHECK(CheckAllSupported(model.graph()).ok());
  Program program = {.target = options.target,
                     .first_state = std::string(StateBytes(model.graph()), 0),
                     .tasks = task_calls.tasks,
                     .extra_weights = task_calls.extra_weights};
  KernelTable kernels(program.kernels);
  for (const Graph& region : model.regions) {
    const std::optional<Size> room = model.room_axis() < 0 ? std::nullopt : std::optional(region.sizes.axes.back());
    HONE_RETURN_IF_ERROR(RegionWriter(region, room, task_calls, options.threads, kernels, constants, program).Run());
  }
  return program;
}

std::vector<MadeCall> CallsAt(const Program& program, const SizedModel& model, const IntList& sizes) {
  const Graph& region = model.RegionAt(sizes);
  const runtime::Routine& routine = program.routines[&region - model.regions.data()];
  IntList symbols = region.sizes.usual;
  std::ranges::copy(sizes, symbols.begin());
  IntList storage(kMaxSymbols + routine.step_count);
  const runtime::Values values(storage.data(), symbols.data(), std::ssize(symbols),
                               program.steps.data() + routine.first_step, routine.step_count);
  Substitution value_of = SubstitutingValues(symbols);
  std::vector<MadeCall> made;
  for (int64_t index = routine.first_call; index < routine.call_end; ++index) {
    const int64_t times = values.Of(program.calls[index].pieces) * values.Of(program.calls[index].turns);
    if (times > 0)
      made.push_back(
          {index, program.call_infos[index], times * value_of(program.call_infos[index].macs).known_value()});
  }
  return made;
}

}  // namespace hone
