#include "src/compiler/placement/views.h"

namespace hone {
namespace {

struct Readers {
  std::vector<const TaskCall*> of_input;
  std::vector<const TaskCall*> of_residual;
};

// A dense layer sees the same pixels as one row, and would not find the halos between the rows.
bool SeesSameImages(const ViewedImages& a, const ViewedImages& b) {
  return a.channels == b.channels &&
         (!a.view.has_halo() || std::tie(a.batch, a.height, a.width) == std::tie(b.batch, b.height, b.width));
}

bool AllAccept(const TaskCall& writer, const Readers& readers, const View& view) {
  const ViewedImages images = OutputIn(writer.task, view);
  // Between the members of a fused kernel there is only a band of rows.
  if (view.has_halo() && (!writer.plan->WritesAroundHalos() || writer.joins_next)) return false;
  const auto takes_input = [&](const TaskCall* reader) {
    return reader->IsInStepWith(writer) && reader->task.input_layout() == Task::NHWC && reader->plan->ReadsAnyView() &&
           SeesSameImages(images, InputIn(reader->task, view));
  };
  const auto takes_residual = [&](const TaskCall* reader) {
    return reader->IsInStepWith(writer) && (!view.has_halo() || reader->plan->WritesAroundHalos()) &&
           SeesSameImages(images, OutputIn(reader->task, view));
  };
  return std::ranges::all_of(readers.of_input, takes_input) && std::ranges::all_of(readers.of_residual, takes_residual);
}

View BestView(const TaskCall& writer, const Readers& readers) {
  const auto readers_served = [&](const View& view) {
    return std::ranges::count_if(readers.of_input, [&](const TaskCall* reader) {
      return reader->between.copy_input() == 0 && reader->plan->ReadsInPlace(reader->task, view);
    });
  };
  View best;
  for (const TaskCall* reader : readers.of_input) {
    const std::optional<View> wanted = reader->plan->WantedInputView(reader->task);
    if (wanted && readers_served(*wanted) > readers_served(best) && AllAccept(writer, readers, *wanted)) best = *wanted;
  }
  return best;
}

}  // namespace

std::map<TensorId, ViewedImages> ChooseViews(const Graph& graph, const std::map<const Node*, TaskCall>& calls) {
  std::map<TensorId, Readers> readers;
  for (const Node& node : graph.nodes) {
    const auto call = calls.find(&node);
    if (call == calls.end()) continue;
    readers[node.inputs[0]].of_input.push_back(&call->second);
    if (call->second.task.residual_type() != Task::NONE)
      readers[node.inputs[op::Conv::kResidualInput]].of_residual.push_back(&call->second);
  }

  const std::vector<int> uses = CountUses(graph);
  std::map<TensorId, ViewedImages> viewed;
  for (const Node& node : graph.nodes) {
    if (!calls.contains(&node)) continue;
    const TaskCall& writer = calls.at(&node);
    const TensorId tensor = node.outputs[0];
    const Readers& tasks = readers[tensor];
    const bool only_tasks_read = std::ssize(tasks.of_input) + std::ssize(tasks.of_residual) == uses[tensor];
    if (!only_tasks_read || writer.has_open_extents || IsProducts(writer.task) ||
        writer.task.output_layout() != Task::NHWC)
      continue;
    const ViewedImages images = OutputIn(writer.task, BestView(writer, tasks));
    if (!images.is_dense()) viewed.emplace(tensor, images);
  }
  return viewed;
}

}  // namespace hone
