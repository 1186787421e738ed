#include "src/compiler/task_calls.h"

#include "src/compiler/row_fusion.h"
#include "src/compiler/weight_room.h"
#include "src/families/defaults.h"
#include "src/task/extract.h"

namespace hone {
namespace {

// The plan that the model wants, then the default of each algorithm whose weights are smaller.
std::vector<WeightOption> WeightOptionsOf(TaskChoice& chosen, int64_t model_bytes, const VariantOptions& options) {
  const Task& task = chosen.task;
  const auto option_for = [&](const PlanPtr& plan) {
    return WeightOption{plan, plan->ExtraWeightBytes(task), plan->EstimateCost(task, options.threads).cycles()};
  };
  WeightOption wanted = option_for(chosen.choice.plan);
  if (wanted.extra_bytes == 0) return {wanted};
  const std::vector<PlanPtr> defaults = DefaultOfEachAlgorithm(task, *options.target.isa, options.threads);
  const std::optional<BestRecord>& record = chosen.choice.record;
  if (record && !record->stale() && record->default_us > 0 && !defaults.empty()) {
    // What was measured is better known than what is estimated.
    const WeightOption usual = option_for(defaults[0]);
    wanted.cycles = usual.cycles * record->best_us / record->default_us;
    if (!PaysInModel(wanted, usual, model_bytes)) {
      wanted = usual;
      chosen.for_the_cache = usual.plan->algorithm();
    }
  }
  std::vector<WeightOption> result = {wanted};
  for (const PlanPtr& plan : defaults) {
    if (plan->ExtraWeightBytes(task) < wanted.extra_bytes) result.push_back(option_for(plan));
  }
  return result;
}

bool MissesTiles(const Task& task, const Choice& choice, const VariantOptions& options) {
  const std::optional<BestRecord>& record = choice.record;
  if (!record || !options.target.isa->has_tiles() || choice.plan->dot.multiply.on_tiles) return false;
  if (!MissedTiles(*record)) return false;
  const std::vector<PlanPtr> defaults = DefaultOfEachAlgorithm(task, *options.target.isa, options.threads);
  return !defaults.empty() && defaults[0]->dot.multiply.on_tiles;
}

}  // namespace

absl::StatusOr<TaskCalls> PlanTaskCalls(const Graph& graph, const ScheduleBook& book, const VariantOptions& options) {
  TaskCalls calls = {.extra_weights = {.room = options.weight_room}};
  std::map<std::string, size_t> task_numbers;
  std::vector<TaskCall*> layers;  // In order.
  int64_t model_bytes = 0;
  const std::vector<int64_t> turns = CountTurns(graph);
  for (const Node& node : graph.nodes) {
    const std::optional<Layer> layer = LayerOf(graph, node);
    if (!layer) continue;
    TaskCall& call = calls.of_node[&node] = {TaskOf(*layer), ValuesOf(*layer)};
    const auto [known, is_new] = task_numbers.emplace(Key(call.task), calls.tasks.size());
    if (is_new) {
      const absl::StatusOr<Choice> choice = book.Choose(call.task, options.target, options.threads);
      HONE_RETURN_IF_ERROR(WithContext(choice.status(), graph.origins[node.origin].Describe()));
      calls.tasks.push_back({call.task, 0, *choice, MissesTiles(call.task, *choice, options)});
    }
    call.choice = known->second;
    calls.tasks[call.choice].count += turns[&node - graph.nodes.data()];
    calls.tasks[call.choice].is_new_kind &=
        HasFloatWeights(call.task) || IsProducts(call.task) || graph.origins[node.origin].was_float_task;
    layers.push_back(&call);
    model_bytes +=
        std::ssize(layer->weights.bytes()) + calls.tasks[call.choice].choice.plan->ExtraWeightBytes(call.task);
  }

  std::vector<std::vector<WeightOption>> options_of_task;
  std::vector<std::vector<WeightOption>> options_of_layer;
  for (TaskChoice& chosen : calls.tasks) options_of_task.push_back(WeightOptionsOf(chosen, model_bytes, options));
  for (const TaskCall* call : layers) options_of_layer.push_back(options_of_task[call->choice]);
  const std::vector<size_t> picks = ShareWeightRoom(options_of_layer, options.weight_room);
  for (size_t i = 0; i < layers.size(); ++i) {
    TaskCall* call = layers[i];
    TaskChoice& chosen = calls.tasks[call->choice];
    const WeightOption& taken = options_of_layer[i][picks[i]];
    call->plan = taken.plan;
    calls.extra_weights.wanted += options_of_layer[i].front().extra_bytes;
    calls.extra_weights.taken += taken.extra_bytes;
    if (picks[i] != 0) ++chosen.without_room[taken.plan->algorithm()];
    const std::optional<BestRecord>& record = chosen.choice.record;
    if (record && record->values && *record->values != call->values) ++chosen.unlike_trial;
  }
  FuseByRows(graph, *options.target.isa, options.threads, calls.of_node);
  return calls;
}

}  // namespace hone
