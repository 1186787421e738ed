#include "tuner/task_search.h"

#include <algorithm>
#include <set>

namespace hone {
namespace {

constexpr size_t kParents = 4;
constexpr int kMutations = 160;
constexpr int kRandomPoints = 60;
// Random points are drawn until this many in a row were known, before the space counts as exhausted.
constexpr int kPatience = 300;
// One proposal in this many ignores the model, so that the model can find out where it is wrong.
constexpr uint64_t kExplorationOdds = 8;
constexpr int64_t kDescendAfter = 8;
// Less than this may be noise.
constexpr double kRealGain = 0.985;

}  // namespace

TaskSearch::TaskSearch(const Task& task, const Isa& isa, int threads, const v1::Machine& machine,
                       const Schedule& default_schedule)
    : space_(task, isa), featurizer_(task, isa, threads, machine, default_schedule) {
  tried_[default_schedule.SerializeAsString()] = {default_schedule, 1};
}

void TaskSearch::Observe(const Schedule& schedule, std::optional<double> relative) {
  if (!tried_.insert_or_assign(schedule.SerializeAsString(), Tried{schedule, relative}).second) return;
  ++tried_since_gain_;
  if (!relative || *relative > lowest_ * kRealGain) return;
  lowest_ = *relative;
  tried_since_gain_ = 0;
}

std::vector<Schedule> TaskSearch::Leaders(size_t count) const {
  std::vector<const Tried*> timed;
  for (const auto& [key, tried] : tried_) {
    if (tried.relative) timed.push_back(&tried);
  }
  std::ranges::stable_sort(timed, {}, &Tried::relative);
  std::vector<Schedule> leaders;
  for (size_t i = 0; i < std::min(count, timed.size()); ++i) leaders.push_back(timed[i]->schedule);
  return leaders;
}

absl::StatusOr<std::vector<Proposal>> TaskSearch::Propose(size_t count, Strategy strategy, const CostModel& model,
                                                          const std::vector<Schedule>& hints,
                                                          std::mt19937_64& random) const {
  std::vector<Schedule> pool;
  std::set<std::string> pooled;
  const auto offer = [&](const std::optional<Schedule>& schedule) {
    if (!schedule) return;
    std::string key = schedule->SerializeAsString();
    if (!tried_.contains(key) && pooled.insert(std::move(key)).second) pool.push_back(*schedule);
  };
  const std::vector<Schedule> parents = Leaders(kParents);
  size_t neighbours = 0;  // Of the leader; they come first in the pool.
  if (strategy == Strategy::kModel && !parents.empty()) {
    for (const Schedule& neighbour : space_.Neighbours(parents.front())) offer(neighbour);
    neighbours = pool.size();
    for (int i = 0; i < kMutations; ++i) offer(space_.Mutate(parents[random() % parents.size()], random));
    for (const Schedule& hint : hints) offer(space_.Normalize(hint));
    for (int i = 0; i < kRandomPoints; ++i) offer(space_.Random(random));
  }
  for (int attempt = 0; attempt < kPatience && pool.size() < count; ++attempt) offer(space_.Random(random));

  std::vector<Proposal> proposals;
  if (strategy == Strategy::kRandom) {
    for (const Schedule& schedule : pool) proposals.push_back({schedule});
    return proposals;
  }
  std::vector<Features> features(pool.size());
  std::ranges::transform(pool, features.begin(),
                         [&](const Schedule& schedule) { return featurizer_.Describe(schedule); });
  HONE_ASSIGN_OR_RETURN(const std::vector<double> predictions, model.Predict(features));
  // A little noise keeps a batch from being near copies that the model cannot tell apart.
  std::vector<std::pair<double, size_t>> ranking;
  ranking.reserve(pool.size());
  std::normal_distribution<double> noise(1, 0.015);
  for (size_t i = 0; i < pool.size(); ++i) ranking.emplace_back(predictions[i] * noise(random), i);
  std::ranges::sort(ranking);
  while (proposals.size() < count && !ranking.empty()) {
    const bool explore = random() % kExplorationOdds == 0;
    auto pick = ranking.begin() + (explore ? static_cast<int64_t>(random() % ranking.size()) : 0);
    // Once gains dry up, every other pick is a neighbour of the leader: a model that is wrong about them would never
    // learn it.
    if (!explore && tried_since_gain_ >= kDescendAfter && proposals.size() % 2 == 1) {
      const auto neighbour =
          std::ranges::find_if(ranking, [&](const auto& entry) { return entry.second < neighbours; });
      if (neighbour != ranking.end()) pick = neighbour;
    }
    proposals.push_back(
        {pool[pick->second], model.trained() && !explore ? std::optional(predictions[pick->second]) : std::nullopt});
    ranking.erase(pick);
  }
  return proposals;
}

}  // namespace hone
