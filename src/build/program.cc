#include "src/build/program.h"

#include <algorithm>

#include "src/build/placement.h"
#include "src/build/workspace.h"
#include "src/codegen/conv_kernel.h"
#include "src/codegen/op_kernels.h"
#include "src/schedule/estimate.h"
#include "src/task/extract.h"

namespace hone {
namespace {

using runtime::Operand;

// Below this many elements for each thread, waking one costs more than it saves.
constexpr int64_t kElementsWorthAThread = 48'000;

class ProgramWriter {
 public:
  ProgramWriter(const Graph& graph, const Target& target, int threads, const ScheduleBook& book,
                ConstantPool& constants)
      : graph_(graph),
        threads_(threads),
        book_(book),
        constants_(constants),
        program_{.target = target} {}

  absl::StatusOr<Program> Run() {
    for (const Node& node : graph_.nodes) {
      HONE_RETURN_IF_ERROR(WithContext(ChooseSchedule(node), graph_.origins[node.origin].Describe()));
    }
    placement_ = PlaceTensors(graph_, [&](const Node& node) { return plans_.contains(&node) && WritesOnce(plans_.at(&node)); });
    for (const int64_t bytes : placement_.buffer_bytes) buffers_.push_back({bytes});
    for (const Node& node : graph_.nodes) {
      HONE_RETURN_IF_ERROR(WithContext(AddNode(node), graph_.origins[node.origin].Describe()));
    }
    for (int i = 0; i < std::ssize(graph_.outputs); ++i) {
      const Port& output = graph_.outputs[i];
      CopyUnlessThere(output.tensor, {Operand::kOutput, i}, Strides(graph_.type(output.tensor).shape), output.name);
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

  // Until the workspace is planned, `port` and `scratch_offset` hold the numbers of buffers.
  void AddCall(int kernel, const std::vector<Place>& places, int64_t useful_threads, StepInfo info) {
    const KernelCode& code = program_.kernels[kernel];
    const int64_t step = std::ssize(program_.calls);
    const int64_t parts = std::clamp<int64_t>(useful_threads, 1, std::min<int64_t>(threads_, code.units));
    program_.calls.push_back({.kernel = kernel,
                              .first_operand = static_cast<int32_t>(program_.operands.size()),
                              .operand_count = static_cast<int32_t>(places.size()),
                              .parts = static_cast<int32_t>(parts),
                              .units = code.units,
                              .scratch_offset = std::ssize(buffers_),
                              .scratch_bytes = code.scratch_bytes});
    buffers_.push_back({parts * code.scratch_bytes, step, step});
    for (const Place& place : places) {
      program_.operands.push_back({place.space, place.index, place.offset});
      if (place.space != Operand::kWorkspace) continue;
      buffers_[place.index].first = std::min(buffers_[place.index].first, step);
      buffers_[place.index].last = step;
    }
    program_.steps.push_back(std::move(info));
  }

  void CopyUnlessThere(TensorId tensor, const Place& place, const Shape& strides, const std::string& layer) {
    const TensorType& type = graph_.type(tensor);
    if (placement_.places[tensor] == place || type.elements() == 0) return;
    AddCall(AddKernel(MakeCopyKernel(type, strides), 2), {PlaceOf(tensor), place},
            type.elements() / kElementsWorthAThread, {layer, "copy"});
  }

  absl::Status ChooseSchedule(const Node& node) {
    const std::optional<Layer> layer = LayerOf(graph_, node);
    if (!layer) return absl::OkStatus();
    const Task task = TaskOf(*layer);
    const auto [known, is_new] = task_numbers_.emplace(Key(task), program_.tasks.size());
    if (is_new) {
      HONE_ASSIGN_OR_RETURN(const Choice choice, book_.Choose(task, program_.target, threads_));
      program_.tasks.push_back({task, 0, choice});
    }
    TaskChoice& chosen = program_.tasks[known->second];
    ++chosen.count;
    HONE_ASSIGN_OR_RETURN(plans_[&node], MakePlan(task, *program_.target.isa, chosen.choice.schedule));
    return absl::OkStatus();
  }

  absl::Status AddTask(const Node& node, const Layer& layer) {
    const Task task = TaskOf(layer);
    HONE_ASSIGN_OR_RETURN(const KernelSpec spec, SpecifyKernel(layer, *program_.target.isa, ScheduleOf(plans_.at(&node)),
                                                               placement_.pixel_strides[node.outputs[0]]));
    std::vector<Place> places = {PlaceOf(node.inputs[0]),
                                 {Operand::kConstants, 0, constants_.Add(PackWeights(layer, spec))},
                                 PlaceOf(node.outputs[0])};
    if (task.residual_type() != Task::NONE) places.push_back(PlaceOf(node.inputs[3]));
    const auto [kernel, is_new_kernel] = kernel_numbers_.emplace(spec.Identity(), 0);
    if (is_new_kernel) kernel->second = AddKernel(MakeKernel(spec), places.size());
    AddCall(kernel->second, places, UsefulThreads(task, threads_),
            {graph_.origins[node.origin].name, Key(task), IsFloat(task) ? 0 : Macs(task)});
    return absl::OkStatus();
  }

  absl::Status AddNode(const Node& node) {
    const std::string& name = graph_.origins[node.origin].name;
    if (const std::optional<Layer> layer = LayerOf(graph_, node)) return AddTask(node, *layer);
    if (node.As<op::Reshape>()) return absl::OkStatus();
    if (node.As<op::Concat>()) {
      const std::vector<Place> parts = PlacesOfParts(graph_, node, PlaceOf(node.outputs[0]));
      for (size_t i = 0; i < parts.size(); ++i)
        CopyUnlessThere(node.inputs[i], parts[i], Strides(graph_.type(node.outputs[0]).shape), name);
      return absl::OkStatus();
    }
    const OpTypes types = {graph_.types(node.inputs), graph_.types(node.outputs)};
    const std::optional<KernelCode> code = std::visit(
        [&](const auto& kind) -> std::optional<KernelCode> {
          if constexpr (requires { MakeOpKernel(kind, types); }) return MakeOpKernel(kind, types);
          return std::nullopt;
        },
        node.op);
    const auto* conv = node.As<op::Conv>();
    if (!code || (conv != nullptr && conv->integer))
      return Unsupported("its weights are too large to be worked out when the model is built");
    std::vector<Place> places;
    for (const TensorIds* tensors : {&node.inputs, &node.outputs}) {
      for (const TensorId tensor : *tensors) places.push_back(PlaceOf(tensor));
    }
    const int64_t elements = std::max(types.in[0].elements(), types.out[0].elements());
    AddCall(AddKernel(*code, places.size()), places, elements / kElementsWorthAThread, {name, Name(node.op)});
    return absl::OkStatus();
  }

  const Graph& graph_;
  int threads_;
  const ScheduleBook& book_;
  ConstantPool& constants_;
  Placement placement_;
  Program program_;
  std::vector<Lifetime> buffers_;
  std::map<std::string, size_t> task_numbers_;
  std::map<const Node*, Plan> plans_;
  std::map<std::string, int> kernel_numbers_;
};

}  // namespace

int64_t ConstantPool::Add(absl::string_view bytes) {
  const size_t hash = std::hash<std::string_view>()({bytes.data(), bytes.size()});
  for (auto [entry, end] = offsets_by_hash_.equal_range(hash); entry != end; ++entry) {
    if (absl::string_view(bytes_).substr(entry->second, bytes.size()) == bytes) return entry->second;
  }
  const int64_t offset = RoundUp(std::ssize(bytes_), kAlignment);
  bytes_.resize(offset);
  bytes_.append(bytes.data(), bytes.size());
  offsets_by_hash_.emplace(hash, offset);
  return offset;
}

absl::StatusOr<Program> MakeProgram(const Graph& graph, const Target& target, int threads, const ScheduleBook& book,
                                    ConstantPool& constants) {
  return ProgramWriter(graph, target, threads, book, constants).Run();
}

}  // namespace hone
