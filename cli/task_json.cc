#include "cli/task_json.h"

#include "nlohmann/json.hpp"

namespace hone::cli {

Json TaskJson(const Task& task, int64_t count) {
  return {{"key", Key(task)}, {"op", OpName(task)}, {"count", count}, {"macs", Macs(task)}};
}

Json ChoiceJson(const TaskChoice& task, const Target& target) {
  Json entry = TaskJson(task.task, task.count);
  entry.update({{"cpu", target.name},
                {"source", task.choice.source_name()},
                {"schedule", ToString(task.choice.schedule())},
                {"algorithm", task.choice.plan->algorithm()},
                {"without_room", task.without_room},
                {"for_the_cache", task.for_the_cache ? Json(*task.for_the_cache) : Json()},
                {"unlike_trial", task.unlike_trial},
                {"without_view", task.without_view}});
  if (const std::optional<BestRecord>& record = task.choice.record) {
    entry.update({{"measured_on", record->measured_on},
                  {"tuned_threads", record->lent_by_threads.value_or(record->slot.threads)},
                  {"best_us", record->best_us},
                  {"default_us", record->default_us},
                  {"between", ToString(record->between)},
                  {"stale", task.choice.stale()}});
  }
  return entry;
}

}  // namespace hone::cli
