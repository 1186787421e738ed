#include "src/compiler/choices/task_calls.h"

#include "src/compiler/choices/row_fusion.h"
#include "src/compiler/choices/tuned_sizes.h"
#include "src/compiler/choices/weight_room.h"
#include "src/kernels/families/defaults.h"
#include "src/kernels/families/families.h"
#include "src/kernels/task/extract.h"
#include "src/model/graph/nesting.h"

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
  for (const PlanPtr& plan : DefaultOfEachAlgorithm(WithOwnWeights(task), *options.target.isa, options.threads)) {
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

class CallPlanner {
 public:
  CallPlanner(const ScheduleBook& book, const VariantOptions& options)
      : book_(book), options_(options), calls_{.extra_weights = {.room = options.weight_room}} {}

  absl::Status AddRegion(const Graph& graph, const RegionWork& work) {
    layers_.clear();
    model_bytes_ = 0;
    const std::vector<int64_t> turns = CountTurns(graph);
    const std::map<const Node*, Task> tuned = FindTunedSizes(work, book_, options_.target, options_.threads);
    for (const Node& node : graph.nodes) {
      const std::optional<Layer> layer = LayerOf(graph, node);
      if (!layer) continue;
      const Origin& origin = graph.origins[node.origin];
      const LayerWork& own = work.at(&node);
      const Task& as_tuned = tuned.contains(&node) ? tuned.at(&node) : own.task;
      const absl::Status added =
          AddLayer(*layer, own, as_tuned, turns[&node - graph.nodes.data()], calls_.of_node[&node]);
      HONE_RETURN_IF_ERROR(WithContext(added, origin.Describe()));
    }
    ShareRoom();
    FuseByRows(graph, *options_.target.isa, options_.threads, calls_.of_node);
    return absl::OkStatus();
  }

  TaskCalls Take() { return std::move(calls_); }

 private:
  absl::StatusOr<const Choice*> ChoiceFor(const Task& task) {
    const auto [entry, is_new] = choices_.try_emplace(Key(task));
    if (is_new) {
      HONE_ASSIGN_OR_RETURN(entry->second, book_.Choose(task, options_.target, options_.threads));
    }
    return &entry->second;
  }

  // Gives its place in TaskCalls::tasks.
  size_t ListUse(const Task& task, const Choice& choice, const ValueClass& values, int64_t turns) {
    const auto [known, is_new] = task_numbers_.emplace(Key(task), calls_.tasks.size());
    if (is_new)
      calls_.tasks.push_back({.task = task, .choice = choice, .misses_tiles = MissesTiles(task, choice, options_)});
    TaskChoice& listed = calls_.tasks[known->second];
    listed.count += turns;
    if (choice.record && choice.record->values && !choice.record->values->GivesTheCodeOf(values)) ++listed.unlike_trial;
    return known->second;
  }

  // A kernel for one image has that image's task, whatever batch its schedule was tuned for.
  absl::StatusOr<Choice> ChoiceWithLoan(const Task& own, const Task& as_tuned) {
    HONE_ASSIGN_OR_RETURN(const Choice* exact, ChoiceFor(own));
    if (exact->record && !exact->record->lent_by_threads) return *exact;
    HONE_ASSIGN_OR_RETURN(const Choice* lent, ChoiceFor(as_tuned));
    const absl::StatusOr<PlanPtr> plan = MakePlan(own, *options_.target.isa, lent->schedule());
    const bool is_better = lent->record && (!exact->record || !lent->record->lent_by_threads);
    return is_better && plan.ok() ? Choice{lent->source, *plan, lent->record} : *exact;
  }

  absl::Status AddLayer(const Layer& layer, const LayerWork& work, const Task& as_tuned, int64_t turns,
                        TaskCall& call) {
    call.values = ValuesOf(layer);
    call.images = work.images;
    call.has_open_extents = work.has_open_extents;
    call.task = work.has_open_extents ? as_tuned : work.task;
    HONE_ASSIGN_OR_RETURN(const Choice choice, ChoiceWithLoan(call.task, as_tuned));
    call.plan = choice.plan;
    call.choice = ListUse(call.task, choice, call.values, turns);
    if (choice.record) call.between = choice.record->between;
    if (work.is_open()) {
      calls_.tasks[call.choice].is_open = true;
      call.between.clear_threads();  // They were chosen for one amount of work.
    }
    layers_.push_back(&call);
    model_bytes_ += std::ssize(layer.weights.bytes()) + call.plan->ExtraWeightBytes(call.task);
    return absl::OkStatus();
  }

  // Each region has all the room, since they share the weights that take it.
  void ShareRoom() {
    std::map<size_t, std::vector<WeightOption>> options_of_task;
    std::vector<std::vector<WeightOption>> options_of_layer;
    for (const TaskCall* call : layers_) {
      const auto [entry, is_new] = options_of_task.try_emplace(call->choice);
      if (is_new) entry->second = WeightOptionsOf(calls_.tasks[call->choice], model_bytes_, options_);
      options_of_layer.push_back(entry->second);
    }
    const std::vector<size_t> picks = ShareWeightRoom(options_of_layer, options_.weight_room);
    ExtraWeights extra;
    for (size_t i = 0; i < layers_.size(); ++i) {
      TaskCall& call = *layers_[i];
      const WeightOption& taken = options_of_layer[i][picks[i]];
      call.plan = taken.plan;
      extra.wanted += options_of_layer[i].front().extra_bytes;
      extra.taken += taken.extra_bytes;
      if (picks[i] == 0) continue;
      ++calls_.tasks[call.choice].without_room[taken.plan->algorithm()];
      call.task = WithOwnWeights(call.task);
    }
    calls_.extra_weights.wanted = std::max(calls_.extra_weights.wanted, extra.wanted);
    calls_.extra_weights.taken = std::max(calls_.extra_weights.taken, extra.taken);
  }

  const ScheduleBook& book_;
  const VariantOptions& options_;
  TaskCalls calls_;
  std::map<std::string, Choice> choices_;
  std::map<std::string, size_t> task_numbers_;
  // Of the region that is being added.
  std::vector<TaskCall*> layers_;  // In order.
  int64_t model_bytes_ = 0;
};

}  // namespace

absl::StatusOr<TaskCalls> PlanTaskCalls(const SizedModel& model, const ScheduleBook& book,
                                        const VariantOptions& options) {
  const std::vector<RegionWork> work = WorkOfLayers(model);
  CallPlanner planner(book, options);
  for (size_t region = 0; region < work.size(); ++region)
    HONE_RETURN_IF_ERROR(planner.AddRegion(model.regions[region], work[region]));
  return planner.Take();
}

}  // namespace hone
