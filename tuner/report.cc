#include "tuner/report.h"

namespace hone {

void AddTuningTasks(const std::vector<TaskUses>& uses, const Target& target, int threads,
                    std::vector<TuningTask>& all) {
  std::map<std::string, size_t> index_of;
  for (size_t i = 0; i < all.size(); ++i) {
    if (all[i].target.name == target.name && all[i].threads == threads) index_of[Key(all[i].task)] = i;
  }
  for (const TaskUses& task : uses) {
    const auto [entry, added] = index_of.try_emplace(task.key, all.size());
    if (added) all.push_back({task.task, target, 0, threads, task.values});
    all[entry->second].count += task.count();
  }
}

void SetOutliers(const OutliersOfTasks& measured, std::vector<TuningTask>& tasks) {
  for (TuningTask& task : tasks) {
    const auto found = measured.find(Key(task.task));
    if (found != measured.end() && task.target.isa->short_multiply != nullptr) task.values.outliers = found->second;
  }
}

double TuningReport::Total(double BestRecord::* time) const {
  double total = 0;
  for (const TaskReport& task : tasks)
    total += task.best ? (*task.best).*time * static_cast<double>(task.task.count) : 0;
  return total;
}

double TuningReport::SpreadOfTotal() const {
  double spread_us = 0;
  for (const TaskReport& task : tasks)
    spread_us += task.best ? task.best->spread * task.best->best_us * static_cast<double>(task.task.count) : 0;
  return spread_us > 0 ? spread_us / Total(&BestRecord::best_us) : 0;
}

absl::Status TuningReport::CheckDefaults() const {
  for (const TaskReport& task : tasks) {
    if (!task.failure.empty()) return DefaultFailed(Key(task.task.task), task.task.target.name, task.failure);
  }
  return absl::OkStatus();
}

absl::Status DefaultFailed(const std::string& key, const std::string& target, const std::string& failure) {
  return absl::InternalError(absl::StrCat("the default schedule of ", key, " for ", target, " failed (", failure,
                                          "). This is a bug in hone: please report it with this message"));
}

}  // namespace hone
