#include "tuner/campaign.h"

#include <algorithm>

namespace hone {
namespace {

// Candidates for one task at a time. Proposing costs the same for few as for many, so many workers get more.
constexpr size_t kSmallestBatch = 2;
constexpr size_t kLargestBatch = 64;

// Shares of the time.
constexpr double kMostForRetiming = 0.15;
constexpr double kMostForLearning = 0.2;
// From the log and the job together. Each is planned and scored for every proposal.
constexpr size_t kMostHints = 120;
// Final retimings that found the machine disturbed are repeated for this long, while the budget lasts.
constexpr absl::Duration kMostForDisturbedFinals = absl::Seconds(15);
constexpr absl::Duration kLeastLeftToWait = absl::Milliseconds(1500);

}  // namespace

Campaign::Campaign(Workbench& bench, CampaignOptions options)
    : bench_(bench), options_(std::move(options)), random_(options_.seed), report_{.peaks = options_.peaks} {}

Campaign::~Campaign() {
  for (const auto& [ticket, started] : out_) started.first->tuner->Abandon(started.second);
}

absl::StatusOr<std::unique_ptr<Campaign>> Campaign::Open(Workbench& bench, const std::vector<TuningTask>& tasks,
                                                         CampaignOptions options) {
  std::unique_ptr<Campaign> campaign(new Campaign(bench, std::move(options)));
  for (const TuningTask& task : tasks) campaign->report_.tasks.push_back({task});
  for (TaskReport& report : campaign->report_.tasks) {
    HONE_ASSIGN_OR_RETURN(std::shared_ptr<TaskTuner> tuner, bench.TunerFor(report.task));
    campaign->entries_.push_back({std::move(tuner), &report});
  }
  std::ranges::stable_sort(campaign->entries_, std::greater(),
                           [](const Entry& entry) { return Macs(entry.report->task.task) * entry.report->task.count; });
  return campaign;
}

// Microseconds that the models can be expected to gain for each second spent on the task.
double Campaign::Promise(const Entry& entry, const Allowance& allowance) const {
  const TaskTuner& tuner = *entry.tuner;
  const TuningTask& task = entry.report->task;
  const TaskSearch& search = tuner.search();
  if (tuner.best() == nullptr || !tuner.failure().empty() || entry.exhausted) return 0;
  const int64_t without_gain = search.tried_since_gain() + search.reserved();
  if (!allowance.trials && search.converged()) return 0;
  const double at_peak_us = static_cast<double>(Macs(task.task)) * search.least_multiply_time() /
                            options_.peaks.at(task.target.name) / task.threads * 1e6;
  const double headroom = std::max(tuner.best()->best_us - at_peak_us, 0.1 * tuner.best()->best_us);
  const auto staleness = static_cast<double>(8 + search.tried() + search.reserved() + 2 * without_gain);
  return static_cast<double>(task.count) * headroom / (staleness * std::sqrt(staleness)) / tuner.seconds_per_trial();
}

absl::Duration Campaign::SearchTimeLeft(const Allowance& allowance) const {
  double seconds = 0;
  for (const Entry& entry : entries_)
    seconds += entry.tuner->needs_final_retiming() ? 3.5 * entry.tuner->seconds_per_trial() : 0;
  return allowance.budget - allowance.spent -
         std::min(absl::Seconds(seconds) / allowance.workers, allowance.budget * kMostForRetiming);
}

absl::Status Campaign::Propose(Entry& entry, size_t count, const Allowance& allowance) {
  const TuningTask& task = entry.report->task;
  if (options_.strategy == Strategy::kModel)
    HONE_RETURN_IF_ERROR(bench_.LearnFromLog(task.target, task.threads, allowance.budget * kMostForLearning));
  Hints hints = bench_.HintsFor(task);
  for (const Entry& other : entries_) {
    if (hints.other_tasks.size() >= kMostHints) break;
    const TuningTask& other_task = other.report->task;
    if (other.tuner->best() == nullptr || other_task.target.isa != task.target.isa) continue;
    const Schedule& winner = other.tuner->best()->schedule;
    if (entry.tuner->search().space().knobs().contains(winner.algorithm())) hints.other_tasks.push_back(winner);
  }
  HONE_ASSIGN_OR_RETURN(const std::vector<Proposal> proposals,
                        entry.tuner->search().Propose(count, options_.strategy, bench_.model(), hints, random_));
  entry.exhausted = proposals.empty();
  for (const Proposal& proposal : proposals) proposals_.emplace_back(&entry, proposal);
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Campaign::Started>> Campaign::StartCandidate(size_t wanted, const Allowance& allowance) {
  const auto is_timed = [](const Entry& entry) {
    return entry.tuner->best() != nullptr || !entry.tuner->failure().empty();
  };
  while (report_.ending == TuningReport::kRunning) {
    if (allowance.trials && candidates() >= *allowance.trials) {
      if (candidates_out_ == 0) report_.ending = TuningReport::kOutOfTrials;
      break;
    }
    const auto promise = [&](const Entry& entry) { return Promise(entry, allowance); };
    const auto next = proposals_.empty() ? std::ranges::max_element(entries_, {}, promise) : entries_.end();
    const bool nothing_promising = proposals_.empty() && (next == entries_.end() || promise(*next) == 0);
    if (nothing_promising && out_.empty() && std::ranges::all_of(entries_, is_timed)) {
      report_.ending = TuningReport::kNothingToGain;
    } else if (SearchTimeLeft(allowance) <= absl::ZeroDuration()) {
      report_.ending = TuningReport::kOutOfTime;
    } else if (nothing_promising) {
      break;
    } else if (proposals_.empty()) {
      const size_t batch = std::max<size_t>(wanted, allowance.workers / 4);
      HONE_RETURN_IF_ERROR(Propose(*next, std::clamp(batch, kSmallestBatch, kLargestBatch), allowance));
    } else {
      const auto [entry, proposal] = proposals_.front();
      proposals_.pop_front();
      // Another job may have got there first.
      if (!entry->tuner->failure().empty() || !entry->tuner->search().IsNew(proposal.schedule)) continue;
      ++candidates_out_;
      return Started(entry, entry->tuner->StartCandidate(proposal));
    }
  }
  return std::nullopt;
}

bool Campaign::may_wait_for_quiet() const {
  return time_left_ > kLeastLeftToWait && spent_on_disturbed_finals_ < kMostForDisturbedFinals;
}

absl::Status Campaign::StartRetimings(bool final, size_t count, std::vector<Started>& started) {
  for (Entry& entry : entries_) {
    TaskTuner& tuner = *entry.tuner;
    const bool due = final ? tuner.needs_final_retiming() && tuner.CanRetime() : tuner.WantsRetiming();
    const bool is_over = entry.finalized && (final || !tuner.IsInDoubt());
    if (started.size() == count || is_over || !due) continue;
    if (options_.shares_log) HONE_RETURN_IF_ERROR(bench_.RefreshBest(tuner));
    entry.finalized = entry.finalized || final;
    started.emplace_back(&entry, final ? tuner.StartFinalRetiming(may_wait_for_quiet()) : tuner.StartRetiming());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::pair<Campaign::Ticket, v1::TrialRequest>>> Campaign::Next(size_t count,
                                                                                          const Allowance& allowance) {
  std::vector<std::pair<Ticket, v1::TrialRequest>> requests;
  std::vector<Started> started;
  time_left_ = allowance.budget - allowance.spent;
  const auto hand_out = [&] {
    for (Started& one : std::exchange(started, {})) {
      requests.emplace_back(next_ticket_, one.second.request);
      out_.emplace(next_ticket_++, std::move(one));
    }
  };
  HONE_RETURN_IF_ERROR(StartRetimings(/*final=*/false, count, started));
  for (hand_out(); requests.size() < count; hand_out()) {
    HONE_ASSIGN_OR_RETURN(std::optional<Started> candidate, StartCandidate(count - requests.size(), allowance));
    if (!candidate) break;
    started.push_back(*std::move(candidate));
  }
  if (report_.ending != TuningReport::kRunning && candidates_out_ == 0)
    HONE_RETURN_IF_ERROR(StartRetimings(/*final=*/true, count - requests.size(), started));
  hand_out();
  return requests;
}

Findings Campaign::Finish(Ticket ticket, const v1::TrialResult& result, absl::Duration took) {
  HONE_CHECK(out_.contains(ticket));
  const auto [entry, experiment] = std::move(out_.extract(ticket).mapped());
  Findings findings = entry->tuner->Finish(experiment, result, took);
  if (entry->finalized && entry->tuner->was_disturbed() && entry->tuner->needs_final_retiming()) {
    spent_on_disturbed_finals_ += took;
    entry->finalized = !may_wait_for_quiet();
  }
  if (!experiment.is_candidate) return findings;
  --candidates_out_;
  ++report_.trials;
  const TrialRecord& trial = findings.trials.front();
  if (trial.measurement.outcome() != v1::Measurement::OK) ++report_.failures[OutcomeName(trial.measurement.outcome())];
  if (trial.purpose == TrialRecord::kSearch) {
    ++entry->report->trials;
    bench_.model().Add(entry->tuner->search().ExampleOf(trial.schedule, trial.relative));
  }
  return findings;
}

bool Campaign::done() const {
  return report_.ending != TuningReport::kRunning && out_.empty() &&
         std::ranges::all_of(entries_, [](const Entry& entry) {
           const TaskTuner& tuner = *entry.tuner;
           if (tuner.IsInDoubt()) return false;
           return entry.finalized || !tuner.failure().empty() ||
                  (tuner.best() != nullptr && !tuner.needs_final_retiming());
         });
}

const TuningReport& Campaign::Report() {
  for (const Entry& entry : entries_) {
    if (const BestRecord* best = entry.tuner->best()) entry.report->best = *best;
    entry.report->failure = entry.tuner->failure();
    entry.report->disturbed = entry.tuner->was_disturbed() && entry.tuner->needs_final_retiming();
  }
  return report_;
}

}  // namespace hone
