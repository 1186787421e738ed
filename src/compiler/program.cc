#include "src/compiler/program.h"

#include <algorithm>
#include <deque>

#include "src/codegen/operators/op_kernels.h"
#include "src/codegen/tasks/fused_kernel.h"
#include "src/codegen/tasks/halo_kernel.h"
#include "src/compiler/placement.h"
#include "src/compiler/views.h"
#include "src/compiler/workspace.h"
#include "src/schedule/threads.h"
#include "src/task/extract.h"

namespace hone {
namespace {

using runtime::Operand;

// Below this many elements for each thread, waking one costs more than it saves.
constexpr int64_t kElementsWorthAThread = 48'000;
constexpr size_t kMostCompared = 16;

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

// The tasks of one call, so far.
struct Chain {
  Place input;
  std::vector<KernelSpec> members;
  std::vector<Place> own_operands;  // Each member's weights, and its residual or other inputs.
  CallInfo info;
};

// The loop that is being written.
struct OpenLoop {
  int64_t first_call = 0;
  TensorIds carried;  // As its body reads them.
};

class ProgramWriter {
 public:
  ProgramWriter(const Graph& graph, const ScheduleBook& book, const VariantOptions& options, ConstantPool& constants)
      : graph_(graph),
        book_(book),
        options_(options),
        threads_(options.threads),
        constants_(constants),
        program_{.target = options.target} {}

  absl::StatusOr<Program> Run() {
    HONE_ASSIGN_OR_RETURN(task_calls_, PlanTaskCalls(graph_, book_, options_));
    program_.first_state.resize(StateBytes(graph_));
    program_.tasks = task_calls_.tasks;
    program_.extra_weights = task_calls_.extra_weights;
    placement_ = PlaceTensors(graph_, ChooseViews(graph_, task_calls_.of_node), task_calls_.of_node);
    for (const int64_t bytes : placement_.buffer_bytes) buffers_.push_back({bytes});
    for (const Node& node : graph_.nodes) {
      HONE_RETURN_IF_ERROR(WithContext(AddNode(node), graph_.origins[node.origin].Describe()));
    }
    for (int i = 0; i < std::ssize(graph_.outputs); ++i) {
      const Port& output = graph_.outputs[i];
      CopyLike(output.tensor, PlaceOf(output.tensor), {Operand::kOutput, i}, output.name);
    }
    const WorkspacePlan plan = PlanWorkspace(buffers_);
    for (Operand& operand : program_.operands) {
      if (operand.space == Operand::kWorkspace) operand.offset += plan.offsets[std::exchange(operand.port, 0)];
    }
    for (runtime::Call& call : program_.calls) call.scratch_offset = plan.offsets[call.scratch_offset];
    program_.workspace_bytes = plan.bytes;
    return std::move(program_);
  }

 private:
  Place PlaceOf(TensorId tensor) {
    const std::optional<Place>& place = placement_.places[tensor];
    return place ? *place : Place{Operand::kConstants, 0, constants_.Add(graph_.constant(tensor)->bytes())};
  }

  int AddKernel(KernelCode code, size_t operand_count) {
    code.operand_count = static_cast<int>(operand_count);
    program_.kernels.push_back(std::move(code));
    return static_cast<int>(program_.kernels.size() - 1);
  }

  // Repeated blocks share their code. Only the last few kernels of a signature are compared, which keeps this linear.
  template <typename Kind, typename Make>
  int SharedKernel(const Kind& kind, const std::string& signature, size_t operand_count, Make make) {
    if constexpr (std::equality_comparable<Kind>) {
      std::deque<std::pair<Op, int>>& recent = op_kernels_[signature];
      for (const auto& [op, kernel] : recent) {
        if (std::get<Kind>(op) == kind) return kernel;
      }
      if (recent.size() == kMostCompared) recent.pop_back();
      return recent.emplace_front(kind, AddKernel(make(), operand_count)).second;
    } else {
      return AddKernel(make(), operand_count);
    }
  }

  // Until the workspace is planned, `port` and `scratch_offset` hold the numbers of buffers.
  void AddCall(int kernel, const std::vector<Place>& places, int64_t useful_threads, CallInfo info) {
    const KernelCode& code = program_.kernels[kernel];
    const int64_t number = std::ssize(program_.calls);
    const int64_t parts = std::clamp<int64_t>(useful_threads, 1, std::min<int64_t>(threads_, code.units));
    program_.calls.push_back({.kernel = kernel,
                              .first_operand = static_cast<int32_t>(program_.operands.size()),
                              .operand_count = static_cast<int32_t>(places.size()),
                              .parts = static_cast<int32_t>(parts),
                              .units = code.units,
                              .scratch_offset = std::ssize(buffers_),
                              .scratch_bytes = code.scratch_bytes,
                              .loop_end = static_cast<int32_t>(number + 1),
                              .turns = 1});
    buffers_.push_back({parts * code.scratch_bytes, number, number});
    for (const Place& place : places) {
      program_.operands.push_back({place.space, place.index, place.offset, place.step});
      if (place.space != Operand::kWorkspace) continue;
      buffers_[place.index].first = std::min(buffers_[place.index].first, number);
      buffers_[place.index].last = number;
    }
    program_.call_infos.push_back(std::move(info));
  }

  Shape StridesOf(TensorId tensor) const {
    Shape shape = graph_.type(tensor).shape;
    if (!shape.empty()) shape.back() = std::max(shape.back(), placement_.views[tensor].pixel_stride);
    return Strides(shape);
  }

  // `strides` are those at `to`.
  void Copy(TensorId tensor, const Place& from, const Place& to, const Shape& strides, const std::string& layer) {
    const TensorType& type = graph_.type(tensor);
    if (from == to || type.elements() == 0) return;
    const OpTypes types = {{type}, {type}, {StridesOf(tensor), strides}};
    const auto [kernel, is_new] = copy_kernels_.emplace(ToString(types), 0);
    if (is_new) kernel->second = AddKernel(MakeCopyKernel(types), 2);
    AddCall(kernel->second, {from, to}, type.elements() / kElementsWorthAThread, {layer, "copy"});
  }

  void CopyLike(TensorId tensor, const Place& from, const Place& to, const std::string& layer) {
    Copy(tensor, from, to, StridesOf(tensor), layer);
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
    loop_ = {std::ssize(program_.calls),
             {start.outputs.begin() + static_cast<int64_t>(sequences), start.outputs.end()}};
    for (size_t i = 0; i < sequences; ++i)
      CopyLike(start.outputs[i], SliceOfTurn(start.inputs[i], start.outputs[i]), PlaceOf(start.outputs[i]), layer);
  }

  void EndLoop(const Node& end, const std::string& layer) {
    CopyLike(end.inputs[1], PlaceOf(end.inputs[1]), SliceOfTurn(end.outputs[0], end.inputs[1]), layer);
    const TensorIds& carried = loop_.carried;
    for (size_t i = 0; i < carried.size(); ++i)
      CopyLike(carried[i], PlaceOf(end.inputs[2 + i]), PlaceOf(carried[i]), layer);

    const int64_t calls = std::ssize(program_.calls);
    for (int64_t number = loop_.first_call; number < calls; ++number) {
      runtime::Call& call = program_.calls[number];
      call.loop_end = static_cast<int32_t>(calls);
      call.turns = static_cast<int32_t>(end.As<op::LoopEnd>()->turns);
      program_.call_infos[number].macs *= call.turns;
      // The next turn may need what this call read or wrote.
      for (const Operand& operand : std::span(program_.operands).subspan(call.first_operand, call.operand_count)) {
        if (operand.space != Operand::kWorkspace) continue;
        buffers_[operand.port].first = std::min(buffers_[operand.port].first, loop_.first_call);
        buffers_[operand.port].last = calls - 1;
      }
    }
    for (size_t i = 0; i < carried.size(); ++i)
      CopyLike(carried[i], PlaceOf(carried[i]), PlaceOf(end.outputs[1 + i]), layer);
  }

  // False if the node needs a kernel of its own.
  bool AddAsCopies(const Node& node, const std::string& layer) {
    const TensorId output = node.outputs[0];
    if (node.As<op::Concat>()) {
      const std::vector<Place> parts = PlacesOfParts(graph_, node, PlaceOf(output));
      for (size_t i = 0; i < parts.size(); ++i)
        Copy(node.inputs[i], PlaceOf(node.inputs[i]), parts[i], StridesOf(output), layer);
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

  void FillHalo(const ViewedImages& images, const std::vector<Place>& input_and_weights, const std::string& layer) {
    const auto [kernel, is_new] = halo_kernels_.emplace(images, 0);
    if (is_new) kernel->second = AddKernel(MakeHaloKernel(images), input_and_weights.size());
    AddCall(kernel->second, input_and_weights, /*useful_threads=*/1, {layer, "halo"});
  }

  absl::Status AddTask(const Node& node, const Layer& layer) {
    const TaskCall& call = task_calls_.of_node.at(&node);
    const bool has_residual = call.task.residual_type() != Task::NONE;
    const Views views = {.input = placement_.views[node.inputs[0]],
                         .output = placement_.views[node.outputs[0]],
                         .residual = has_residual ? placement_.views[node.inputs[3]] : View()};
    HONE_ASSIGN_OR_RETURN(const KernelSpec spec, KernelSpec::Make(call.task, *program_.target.isa, call.plan->schedule,
                                                                  call.values, views, Fusion::Of(layer)));
    const Place input = PlaceOf(node.inputs[0]);
    const Place weights = layer.products ? PlaceOf(node.inputs[1])
                                         : Place{Operand::kConstants, 0, constants_.Add(PackWeights(layer, spec))};
    if (call.plan->ReadsInPlace(call.task, views.input)) {
      if (PaddingOf(call.task) != Halo()) FillHalo(spec.input(), {input, weights}, graph_.origins[node.origin].name);
    } else if (call.plan->WantedInputView(call.task)) {
      ++program_.tasks[call.choice].without_view;
    }

    if (!call.joins_previous) chain_ = {.input = input};
    chain_.members.push_back(spec);
    chain_.own_operands.push_back(weights);
    // A bias is among the packed weights.
    for (const TensorId later : std::span(node.inputs).subspan(layer.products ? 2 : 3))
      chain_.own_operands.push_back(PlaceOf(later));
    const char* separator = call.joins_previous ? " + " : "";
    absl::StrAppend(&chain_.info.layer, separator, graph_.origins[node.origin].name);
    absl::StrAppend(&chain_.info.kernel, separator, Key(call.task));
    absl::StrAppend(&chain_.info.algorithm, separator, call.plan->algorithm());
    chain_.info.tasks.push_back(Key(call.task));
    chain_.info.macs += IsFloat(call.task) ? 0 : Macs(call.task);
    if (!call.joins_next) FinishChain(PlaceOf(node.outputs[0]));
    return absl::OkStatus();
  }

  void FinishChain(const Place& output) {
    const std::vector<KernelSpec>& members = chain_.members;
    const bool fused = members.size() > 1;
    std::vector<Place> places = {chain_.input};
    places.insert(places.end(), chain_.own_operands.begin(), chain_.own_operands.end());
    places.insert(places.begin() + (fused ? kFusedOutput : int{kConvOutput}), output);

    std::vector<KernelIdentity> identity(members.size());
    std::ranges::transform(members, identity.begin(), &KernelSpec::identity);
    const auto [kernel, is_new] = task_kernels_.emplace(identity, 0);
    if (is_new)
      kernel->second = AddKernel(fused ? MakeFusedKernel(members, threads_) : MakeKernel(members[0]), places.size());
    AddCall(kernel->second, places, fused ? threads_ : UsefulThreads(members[0].task(), threads_), chain_.info);
  }

  absl::Status AddNode(const Node& node) {
    const std::string& name = graph_.origins[node.origin].name;
    if (const std::optional<Layer> layer = LayerOf(graph_, node)) return AddTask(node, *layer);
    if (AddAsCopies(node, name)) return absl::OkStatus();
    OpTypes types = {graph_.types(node.inputs), graph_.types(node.outputs)};
    std::vector<Place> places;
    for (const TensorIds* tensors : {&node.inputs, &node.outputs}) {
      for (const TensorId tensor : *tensors) {
        places.push_back(PlaceOf(tensor));
        types.strides.push_back(StridesOf(tensor));
      }
    }
    const std::string signature = absl::StrCat(Name(node.op), " ", ToString(types));
    const auto find_kernel = [&](const auto& kind) -> std::optional<int> {
      if constexpr (requires { MakeOpKernel(kind, types); })
        return SharedKernel(kind, signature, places.size(), [&] { return MakeOpKernel(kind, types); });
      return std::nullopt;
    };
    const auto* conv = node.As<op::Conv>();
    const std::optional<int> kernel =
        conv != nullptr && conv->integer ? std::nullopt : std::visit(find_kernel, node.op);
    if (!kernel) return Unsupported("its weights are too large to be worked out when the model is built");
    const int64_t elements = std::max(types.in[0].elements(), types.out[0].elements());
    AddCall(*kernel, places, elements * WorkForEachElement(node.op) / kElementsWorthAThread, {name, Name(node.op)});
    return absl::OkStatus();
  }

  const Graph& graph_;
  const ScheduleBook& book_;
  const VariantOptions& options_;
  int threads_;
  ConstantPool& constants_;
  Placement placement_;
  Program program_;
  std::vector<Lifetime> buffers_;
  TaskCalls task_calls_;
  Chain chain_;
  OpenLoop loop_;
  // The numbers of the kernels so far, by what decides their code.
  std::map<std::vector<KernelIdentity>, int> task_kernels_;
  std::map<std::string, int> copy_kernels_;
  std::map<ViewedImages, int> halo_kernels_;
  std::map<std::string, std::deque<std::pair<Op, int>>> op_kernels_;
};

}  // namespace

absl::StatusOr<Program> MakeProgram(const Graph& graph, const ScheduleBook& book, const VariantOptions& options,
                                    ConstantPool& constants) {
  HONE_CHECK(CheckAllSupported(graph).ok());
  return ProgramWriter(graph, book, options, constants).Run();
}

}  // namespace hone
