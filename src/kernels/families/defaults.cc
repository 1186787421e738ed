#include "src/kernels/families/defaults.h"

#include <map>

#include "src/kernels/families/shared_weights.h"
#include "src/kernels/schedule/threads.h"

namespace hone {

std::vector<PlanPtr> DefaultOfEachAlgorithm(const Task& task, const Isa& isa, int threads) {
  struct Pick {
    double cycles;
    PlanPtr plan;
  };
  std::map<std::string, Pick> by_algorithm;
  for (const auto& [number, family] : FamiliesFor(task, isa)) {
    std::vector<Schedule> candidates = family->default_candidates(task, isa, UsefulThreads(task, threads));
    for (Schedule& candidate : candidates) candidate.set_algorithm(number);
    // Its blocks are for another size, so it serves only where no rule of thumb gives that layout.
    const auto is_legal = [&](const Schedule& one) { return PlanThatSharesWeights(task, isa, one) != nullptr; };
    if (const PlanPtr shared = PlanOfSharedWeights(task, isa); shared && std::ranges::none_of(candidates, is_legal))
      candidates = {shared->schedule};
    for (const Schedule& candidate : candidates) {
      const PlanPtr plan = PlanThatSharesWeights(task, isa, candidate);
      if (plan == nullptr) continue;
      const Pick pick = {plan->EstimateCost(task, threads).cycles() * family->margin, plan};
      // A tie goes to the later one, whose tile is larger.
      Pick& best = by_algorithm.try_emplace(pick.plan->algorithm(), pick).first->second;
      if (pick.cycles <= best.cycles) best = pick;
    }
  }

  std::vector<PlanPtr> plans;
  plans.reserve(by_algorithm.size());
  for (const auto& [algorithm, pick] : by_algorithm) plans.push_back(pick.plan);
  std::ranges::stable_sort(plans, {}, [&](const PlanPtr& plan) { return by_algorithm.at(plan->algorithm()).cycles; });
  return plans;
}

absl::StatusOr<std::vector<Schedule>> DefaultSchedules(const Task& task, const Isa& isa, int threads) {
  std::vector<Schedule> schedules;
  for (const PlanPtr& plan : DefaultOfEachAlgorithm(task, isa, threads)) schedules.push_back(plan->schedule);
  if (schedules.empty()) return Invalid("task ", Key(task), " is too large: its scratch memory would exceed 2 GiB");
  return schedules;
}

absl::StatusOr<Schedule> DefaultSchedule(const Task& task, const Isa& isa, int threads) {
  HONE_ASSIGN_OR_RETURN(const std::vector<Schedule> schedules, DefaultSchedules(task, isa, threads));
  return schedules.front();
}

}  // namespace hone
