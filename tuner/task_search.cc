#include "tuner/task_search.h"

#include <algorithm>
#include <numeric>

namespace hone {
namespace {

constexpr size_t kParents = 4;
constexpr int kMutations = 160;
constexpr int kMutationsOfARival = 30;
constexpr int kRandomPoints = 60;
// Random points are drawn until this many in a row were known, before the space counts as exhausted.
constexpr int kMostDraws = 300;
constexpr size_t kBorrowedWinners = 3;
// The surrogate's work grows with the cube of this. What is slower than these is left to the cost model.
constexpr size_t kMostForSurrogate = 100;

// Less than this may be noise.
constexpr double kRealGain = 0.985;
// By trials without a real gain: when picks start to ignore the models now and then, so that those can find out where
// they are wrong; when every other pick is a step of descent; and when the search ends.
constexpr int64_t kExploreAfter = 12;
constexpr int64_t kDescendAfter = 24;
constexpr int64_t kPatience = 64;
constexpr uint64_t kExplorationOdds = 8;

// An algorithm's default may be this much slower than its best. The hope halves with its first so many trials.
constexpr double kMostToGain = 0.4;
constexpr double kTrialsThatHalveIt = 8;
// While there are rivals, one pick in so many is theirs, whatever the models say.
constexpr int64_t kRivalsTurn = 4;

}  // namespace

// Distinct schedules that have not been tried, each with the first reason for which it was offered.
class TaskSearch::Candidates {
 public:
  enum class Source : uint8_t { kDefault, kSameTask, kNearCentre, kNearRival, kOther };

  explicit Candidates(const TaskSearch& search) : search_(search) {}

  void Offer(const std::optional<Schedule>& schedule, Source source = Source::kOther) {
    if (!schedule) return;
    std::string key = schedule->SerializeAsString();
    if (!search_.IsNew(key) || !keys_.insert(std::move(key)).second) return;
    schedules_.push_back(*schedule);
    sources_.push_back(source);
  }
  void FillAtRandom(size_t count, std::mt19937_64& random) {
    for (int draw = 0; draw < kMostDraws && size() < count; ++draw) Offer(search_.space_.Random(random));
  }

  size_t size() const { return schedules_.size(); }
  const std::vector<Schedule>& schedules() const { return schedules_; }
  // Those of `indices` with this source.
  std::vector<size_t> From(Source source, std::vector<size_t> indices) const {
    std::erase_if(indices, [&](size_t i) { return sources_[i] != source; });
    return indices;
  }

 private:
  const TaskSearch& search_;
  std::set<std::string> keys_;
  std::vector<Schedule> schedules_;
  std::vector<Source> sources_;
};

TaskSearch::TaskSearch(Space space, Featurizer featurizer, std::vector<Schedule> defaults)
    : space_(std::move(space)),
      featurizer_(std::move(featurizer)),
      defaults_(std::move(defaults)),
      centre_(defaults_.at(0)) {
  tried_[centre_.SerializeAsString()] = {featurizer_.Describe(centre_), 1};
  for (const Schedule& schedule : defaults_)
    least_multiply_time_ = std::min(least_multiply_time_, featurizer_.Describe(schedule).multiply_time);
}

void TaskSearch::Observe(const Schedule& schedule, std::optional<double> relative) {
  const auto [entry, is_new] = tried_.try_emplace(schedule.SerializeAsString());
  entry->second.relative = relative;
  if (!is_new) return;
  entry->second.described = featurizer_.Describe(schedule);
  ++tried_since_gain_;
  if (!relative || *relative > lowest_ * kRealGain) return;
  lowest_ = *relative;
  centre_ = schedule;
  tried_since_gain_ = 0;
}

bool TaskSearch::converged() const { return tried_since_gain_ + reserved() >= kPatience; }

std::vector<const TaskSearch::Tried*> TaskSearch::Ranked() const {
  std::vector<const Tried*> ranked;
  ranked.reserve(tried_.size());
  for (const auto& [key, tried] : tried_) ranked.push_back(&tried);
  std::ranges::stable_sort(ranked, {}, [](const Tried* tried) { return tried->relative.value_or(INFINITY); });
  return ranked;
}

std::vector<Schedule> TaskSearch::Leaders(size_t count) const {
  std::vector<Schedule> leaders;
  for (const Tried* tried : Ranked()) {
    if (tried->relative && leaders.size() < count) leaders.push_back(tried->described.schedule);
  }
  return leaders;
}

std::vector<Schedule> TaskSearch::Rivals() const {
  const std::vector<const Tried*> ranked = Ranked();
  std::map<std::string, double> trials;
  for (const Tried* tried : ranked) ++trials[tried->described.algorithm];
  const double fastest = ranked.front()->relative.value_or(1);
  std::set<std::string> seen = {ranked.front()->described.algorithm};
  std::vector<Schedule> rivals;
  for (const Tried* leader : ranked) {
    const std::string& algorithm = leader->described.algorithm;
    if (!leader->relative || !seen.insert(algorithm).second) continue;
    const double hope = kMostToGain * kTrialsThatHalveIt / (kTrialsThatHalveIt + trials[algorithm]);
    if (*leader->relative < fastest * (1 + hope)) rivals.push_back(leader->described.schedule);
  }
  return rivals;
}

absl::StatusOr<std::unique_ptr<Surrogate>> TaskSearch::Fit(const std::vector<Schedule>& candidates,
                                                           const CostModel& model) const {
  // The default comes first, and the other algorithms' defaults are kept however slow, or they would seem unknown.
  std::vector<const Tried*> known;
  for (const Schedule& schedule : defaults_) {
    if (const auto found = tried_.find(schedule.SerializeAsString()); found != tried_.end())
      known.push_back(&found->second);
  }
  for (const Tried* tried : Ranked()) {
    if (known.size() < kMostForSurrogate && std::ranges::count(known, tried) == 0) known.push_back(tried);
  }

  std::vector<Surrogate::Point> points;
  std::vector<double> times;
  for (const Tried* tried : known) {
    points.push_back({tried->described});
    times.push_back(CostModel::TimeToLearn(tried->relative));
  }
  for (const Schedule& schedule : candidates) points.push_back({featurizer_.Describe(schedule)});
  std::vector<Features> features(points.size());
  std::ranges::transform(points, features.begin(),
                         [](const Surrogate::Point& point) { return point.described.features; });
  HONE_ASSIGN_OR_RETURN(const std::vector<double> predictions, model.Predict(features));
  for (size_t i = 0; i < points.size(); ++i) points[i].predicted = predictions[i];
  return std::make_unique<Surrogate>(std::span(points).first(known.size()), times,
                                     std::span(points).subspan(known.size()));
}

TaskSearch::Candidates TaskSearch::Gather(size_t count, const Hints& hints, std::mt19937_64& random) const {
  using enum Candidates::Source;
  Candidates candidates(*this);
  for (const Schedule& schedule : defaults_) candidates.Offer(schedule, kDefault);
  for (size_t i = 0; i < std::min(hints.same_task.size(), kBorrowedWinners); ++i)
    candidates.Offer(space_.Normalize(hints.same_task[i]), kSameTask);
  for (const Schedule& neighbour : space_.Neighbours(centre_)) candidates.Offer(neighbour, kNearCentre);

  const std::vector<Schedule> parents = Leaders(kParents);
  for (const Schedule& neighbour : space_.Neighbours(parents.front())) candidates.Offer(neighbour);
  for (const Schedule& rival : Rivals()) {
    const std::string algorithm = space_.AlgorithmOf(rival);
    std::vector<Schedule> near = space_.Neighbours(rival);
    for (int i = 0; i < kMutationsOfARival; ++i) near.push_back(space_.Mutate(rival, random).value_or(rival));
    for (const Schedule& schedule : near) {
      if (space_.AlgorithmOf(schedule) == algorithm) candidates.Offer(schedule, kNearRival);
    }
  }
  for (int i = 0; i < kMutations; ++i) candidates.Offer(space_.Mutate(parents[random() % parents.size()], random));
  for (const Schedule& hint : hints.other_tasks) candidates.Offer(space_.Normalize(hint));
  for (int i = 0; i < kRandomPoints; ++i) candidates.Offer(space_.Random(random));
  candidates.FillAtRandom(count, random);
  return candidates;
}

absl::StatusOr<std::vector<Proposal>> TaskSearch::Propose(size_t count, Strategy strategy, const CostModel& model,
                                                          const Hints& hints, std::mt19937_64& random) const {
  using enum Candidates::Source;
  std::vector<Proposal> proposals;
  if (strategy == Strategy::kRandom) {
    Candidates drawn(*this);
    drawn.FillAtRandom(count, random);
    for (const Schedule& schedule : drawn.schedules()) proposals.push_back({schedule});
    return proposals;
  }
  const Candidates candidates = Gather(count, hints, random);
  if (candidates.size() == 0) return proposals;

  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<Surrogate> surrogate, Fit(candidates.schedules(), model));
  std::vector<size_t> left(candidates.size());
  std::iota(left.begin(), left.end(), 0);
  while (proposals.size() < count && !left.empty()) {
    const int64_t without_gain = tried_since_gain_ + std::ssize(proposals);
    const int64_t number = tried() + reserved() + std::ssize(proposals);
    // The first of these that has any is picked from.
    std::vector<size_t> field = candidates.From(kDefault, left);
    if (field.empty()) field = candidates.From(kSameTask, left);
    const bool explore = field.empty() && without_gain >= kExploreAfter && random() % kExplorationOdds == 0;
    if (explore) field = {left[random() % left.size()]};
    if (field.empty() && without_gain >= kDescendAfter && without_gain % 2 == 1)
      field = candidates.From(kNearCentre, left);
    if (field.empty() && number % kRivalsTurn == kRivalsTurn - 1) field = candidates.From(kNearRival, left);
    if (field.empty()) field = left;

    const size_t pick = *std::ranges::max_element(field, {}, [&](size_t i) { return surrogate->Worth(i); });
    Proposal& proposal = proposals.emplace_back(Proposal{candidates.schedules()[pick]});
    if (model.trained() && !explore) proposal.predicted = surrogate->Time(pick);
    surrogate->Take(pick);
    std::erase(left, pick);
  }
  return proposals;
}

}  // namespace hone
