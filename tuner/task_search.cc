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
// Among values with this many trials, the model chooses.
constexpr int64_t kFamiliar = 3;
// Less than this may be noise.
constexpr double kRealGain = 0.985;

}  // namespace

TaskSearch::TaskSearch(const Task& task, const Isa& isa, int threads, const v1::Machine& machine,
                       const Schedule& default_schedule)
    : space_(task, isa), featurizer_(task, isa, threads, machine, default_schedule), centre_(default_schedule) {
  tried_[default_schedule.SerializeAsString()] = {default_schedule, 1};
}

void TaskSearch::Observe(const Schedule& schedule, std::optional<double> relative) {
  if (!tried_.insert_or_assign(schedule.SerializeAsString(), Tried{schedule, relative}).second) return;
  ++tried_since_gain_;
  for (int field = 1; field <= Schedule::descriptor()->field_count(); ++field)
    ++value_trials_[{field, GetKnob(schedule, field)}];
  if (!relative || *relative > lowest_ * kRealGain) return;
  lowest_ = *relative;
  centre_ = schedule;
  tried_since_gain_ = 0;
}

int64_t TaskSearch::Familiarity(const Schedule& schedule) const {
  int64_t fewest = INT64_MAX;
  for (int field = 1; field <= Schedule::descriptor()->field_count(); ++field) {
    const auto found = value_trials_.find({field, GetKnob(schedule, field)});
    fewest = std::min(fewest, found == value_trials_.end() ? 0 : found->second);
  }
  return fewest;
}

std::vector<Schedule> TaskSearch::Leaders(size_t count) const {
  std::vector<const Tried*> timed;
  for (const auto& [key, tried] : tried_) {
    if (tried.relative) timed.push_back(&tried);
  }
  count = std::min(count, timed.size());
  std::ranges::partial_sort(timed, timed.begin() + static_cast<int64_t>(count), {}, &Tried::relative);
  std::vector<Schedule> leaders;
  for (size_t i = 0; i < count; ++i) leaders.push_back(timed[i]->schedule);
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
    if (IsNew(key) && pooled.insert(std::move(key)).second) pool.push_back(*schedule);
  };
  const std::vector<Schedule> parents = Leaders(kParents);
  size_t neighbours = 0;  // Of the centre; they come first in the pool.
  if (strategy == Strategy::kModel && !parents.empty()) {
    for (const Schedule& neighbour : space_.Neighbours(centre_)) offer(neighbour);
    neighbours = pool.size();
    for (const Schedule& neighbour : space_.Neighbours(parents.front())) offer(neighbour);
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
    // Once gains dry up, every other pick is a neighbour of the centre with a value that has seldom been tried: a model
    // that is wrong about it would never learn so.
    const bool descend = !explore && tried_since_gain_ >= kDescendAfter && proposals.size() % 2 == 1;
    if (descend) {
      pick = std::ranges::min_element(ranking, {}, [&](const auto& entry) {
        return entry.second < neighbours ? std::min(Familiarity(pool[entry.second]), kFamiliar) : kFamiliar + 1;
      });
    }
    proposals.push_back(
        {pool[pick->second], model.trained() && !explore ? std::optional(predictions[pick->second]) : std::nullopt});
    ranking.erase(pick);
  }
  return proposals;
}

}  // namespace hone
