#include "src/kernels/families/shared_weights.h"

#include <map>
#include <mutex>

#include "src/kernels/families/defaults.h"

namespace hone {
namespace {

PlanPtr FindPlan(const Task& task, const Isa& isa) {
  const std::vector<PlanPtr> defaults = DefaultOfEachAlgorithm(WeightsOwner(task), isa, /*threads=*/1);
  if (defaults.empty() || !defaults[0]->WeightLayout()) return nullptr;
  PlanPtr own = MakePlan(WithOwnWeights(task), isa, defaults[0]->schedule).value_or(nullptr);
  return own != nullptr && own->WeightLayout() == defaults[0]->WeightLayout() ? own : nullptr;
}

}  // namespace

// A search asks for each of thousands of schedules.
PlanPtr PlanOfSharedWeights(const Task& task, const Isa& isa) {
  if (!SharesWeights(task)) return nullptr;
  static std::mutex mutex;
  static auto& known = *new std::map<std::pair<std::string, const Isa*>, PlanPtr>;
  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] = known.try_emplace({Key(task), &isa});
  if (is_new) entry->second = FindPlan(task, isa);
  return entry->second;
}

PlanPtr PlanThatSharesWeights(const Task& task, const Isa& isa, const Schedule& schedule) {
  PlanPtr plan = MakePlan(task, isa, schedule).value_or(nullptr);
  const PlanPtr shared = PlanOfSharedWeights(task, isa);
  if (plan == nullptr || shared == nullptr) return plan;
  const bool is_alike =
      plan->schedule.algorithm() == shared->schedule.algorithm() && plan->WeightLayout() == shared->WeightLayout();
  return is_alike ? plan : nullptr;
}

}  // namespace hone
