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

// Turns the nodes of one region into calls.
class RegionWriter {
 public:
  RegionWriter(const SizedGraph& sized, const TaskCalls& task_calls, int threads, KernelTable& kernels,
               ConstantPool& constants, Program& program)
      : sized_(sized),
        graph_(sized.graph()),
        kernels_(kernels),
        program_(program),
        placement_(PlaceTensors(sized, ChooseViews(graph_, task_calls.of_node), task_calls.of_node)),
        routine_(program, sized.grid(), placement_.buffer_bytes, threads),
        region_{sized, placement_, constants, kernels, routine_},
        tasks_(region_, task_calls, program) {}

  absl::Status Run() {
    for (const Node& node : graph_.nodes) {
      routine_.set_origins({node.origin});
      const absl::Status added = AddNode(node);
      // A RangeError names the node itself.
      HONE_RETURN_IF_ERROR(absl::IsOutOfRange(added) ? added
                                                     : WithContext(added, graph_.origins[node.origin].Describe()));
    }
    routine_.set_origins({});
    for (int i = 0; i < std::ssize(graph_.outputs); ++i) {
      const Port& output = graph_.outputs[i];
      CopyLike(output.tensor, PlaceOf(output.tensor), {Operand::kOutput, i}, output.name);
    }
    SizeList extents;
    for (const std::vector<Port>* ports : {&graph_.inputs, &graph_.outputs}) {
      for (const Port& port : *ports) std::ranges::copy(sized_.ShapeOf(port.tensor), std::back_inserter(extents));
    }
    return routine_.Finish(extents);
  }

 private:
  Place PlaceOf(TensorId tensor) const { return region_.PlaceOf(tensor); }

  SizeList StridesIn(TensorId tensor) const {
    SizeList shape = sized_.ShapeOf(tensor);
    if (const int64_t stride = placement_.views[tensor].pixel_stride; stride != 0) shape.back() = stride;
    return StridesOf(shape);
  }

  // `strides` are those at `to`.
  void Copy(TensorId tensor, const Place& from, const Place& to, const SizeList& strides, const std::string& layer) {
    const TensorType& type = graph_.type(tensor);
    if (from == to || type.elements() == 0) return;
    const SizeList shape = sized_.ShapeOf(tensor);
    const OpTypes types = {{type}, {type}, {shape, shape}, {StridesIn(tensor), strides}, {}, sized_.grid()};
    routine_.AddCall(kernels_.OfCopy(types), {from, to}, {ProductOf(shape), kElementsWorthAThread}, {layer, "copy"});
  }

  void CopyLike(TensorId tensor, const Place& from, const Place& to, const std::string& layer) {
    Copy(tensor, from, to, StridesIn(tensor), layer);
  }

  // Each turn has the next slice of the sequence.
  Place SliceOfTurn(TensorId sequence, TensorId slice) {
    Place place = PlaceOf(sequence);
    place.step = sized_.BytesOf(slice);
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
    routine_.EndLoop(sized_.ShapeOf(end.outputs[0])[0]);
    for (size_t i = 0; i < carried_.size(); ++i)
      CopyLike(carried_[i], PlaceOf(carried_[i]), PlaceOf(end.outputs[1 + i]), layer);
  }

  // False if the node needs a kernel of its own.
  bool AddAsCopies(const Node& node, const std::string& layer) {
    const TensorId output = node.outputs[0];
    if (node.As<op::Concat>()) {
      const std::vector<Place> parts = PlacesOfParts(sized_, node, PlaceOf(output));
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
    } else {
      return placement_.is_alias[output];
    }
    return true;
  }

  // For a kernel of fixed sizes under open axes: it is called for each index of the first axis. Gives their number.
  absl::StatusOr<Size> CutIntoItems(const Node& node, OpTypes& types, std::vector<Place>& places) const {
    const auto refuse = [&](const char* cause) { return RangeError(graph_.origins[node.origin], cause); };
    if (node.As<op::NonMaxSuppression>()) return refuse("it lists the boxes of all images together");
    const Size items = types.shapes[0].front();
    for (size_t i = 0; i < places.size(); ++i) {
      SizeList& shape = types.shapes[i];
      const bool is_weights = node.As<op::Conv>() && (i == 1 || i == 2);
      if (is_weights && AreKnown(shape)) continue;
      const bool starts_with_items = !is_weights && shape.front() == items && types.in[0].rank() > 1;
      if (starts_with_items) shape.front() = 1;
      if (!starts_with_items || !AreKnown(shape)) return refuse("only its batch can be open");
      TensorType& type = i < types.in.size() ? types.in[i] : types.out[i - types.in.size()];
      type.shape.front() = 1;
      places[i].item_bytes = types.strides[i].front().known_value() * SizeOf(type.dtype);
    }
    return items;
  }

  absl::Status AddOperator(const Node& node, const std::string& layer) {
    OpTypes types = {.in = graph_.types(node.inputs), .out = graph_.types(node.outputs), .grid = sized_.grid()};
    types.settings =
        node.As<op::Unfolded>() ? sized_.VaryingValuesOf(node.inputs[0]).value_or(SizeList()) : sized_.SettingsOf(node);
    std::vector<Place> places;
    for (const TensorIds* tensors : {&node.inputs, &node.outputs}) {
      for (const TensorId tensor : *tensors) {
        places.push_back(PlaceOf(tensor));
        types.shapes.push_back(sized_.ShapeOf(tensor));
        types.strides.push_back(StridesIn(tensor));
      }
    }
    CallPieces pieces;
    if (types.is_open() && !TakesOpenSizes(node.op)) {
      HONE_ASSIGN_OR_RETURN(const Size items, CutIntoItems(node, types, places));
      pieces = {.count = routine_.numbers().Of(items), .images = items};
    }
    const std::optional<int> kernel = kernels_.OfOperator(node.op, types);
    if (!kernel) return Unsupported("its weights are too large to be worked out when the model is built");
    const size_t larger = types.in[0].elements() >= types.out[0].elements() ? 0 : types.in.size();
    const Size work = ProductOf(types.shapes[larger]) * WorkForEachElement(node.op);
    routine_.AddCall(*kernel, places, {work, kElementsWorthAThread}, {layer, Name(node.op)}, pieces);
    return absl::OkStatus();
  }

  absl::Status AddNode(const Node& node) {
    const std::string& name = graph_.origins[node.origin].name;
    if (const std::optional<Layer> layer = LayerOf(graph_, node)) return tasks_.Add(node, *layer);
    return AddAsCopies(node, name) ? absl::OkStatus() : AddOperator(node, name);
  }

  const SizedGraph& sized_;
  const Graph& graph_;
  KernelTable& kernels_;
  Program& program_;
  const Placement placement_;
  RoutineWriter routine_;
  const RegionParts region_;
  TaskWriter tasks_;
  TensorIds carried_;  // By the loop that is being written, as its body reads them.
};

const runtime::Routine& RoutineAt(const Program& program, const IntList& sizes) {
  const auto routine = std::ranges::find_if(program.routines, [&](const runtime::Routine& candidate) {
    return std::ranges::all_of(Iota(std::ssize(sizes)), [&](int64_t axis) {
      return SizeRange{candidate.least[axis], candidate.most[axis]}.Holds(sizes[axis]);
    });
  });
  HONE_CHECK(routine != program.routines.end());
  return *routine;
}

}  // namespace

absl::StatusOr<Program> MakeProgram(const SizedModel& model, const TaskCalls& task_calls, const VariantOptions& options,
                                    ConstantPool& constants) {
  HONE_CHECK(CheckAllSupported(model.graph()).ok());
  Program program = {.target = options.target,
                     .first_state = std::string(StateBytes(model.graph()), 0),
                     .tasks = task_calls.tasks,
                     .extra_weights = task_calls.extra_weights};
  KernelTable kernels(program.kernels);
  for (const SizedGraph& region : model.regions)
    HONE_RETURN_IF_ERROR(RegionWriter(region, task_calls, options.threads, kernels, constants, program).Run());
  return program;
}

std::vector<MadeCall> CallsAt(const Program& program, const IntList& sizes) {
  const runtime::Routine& routine = RoutineAt(program, sizes);
  const runtime::Values values(sizes.data(), std::ssize(sizes), program.steps.data() + routine.first_step,
                               routine.step_count);
  std::vector<MadeCall> made;
  for (int64_t index = routine.first_call; index < routine.call_end; ++index) {
    const int64_t times = values.Of(program.calls[index].pieces) * values.Of(program.calls[index].turns);
    if (times > 0) made.push_back({index, program.call_infos[index], times * program.call_infos[index].macs.At(sizes)});
  }
  return made;
}

}  // namespace hone
