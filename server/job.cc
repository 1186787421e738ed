#include "server/job.h"

#include "absl/strings/str_join.h"
#include "server/job_records.h"
#include "src/base/text.h"
#include "tuner/capacity/load_search.h"

namespace hone {
namespace {

// For changes that no result goes with, such as the time spent.
constexpr absl::Duration kBetweenSaves = absl::Milliseconds(250);

// A search may end at any time, so the time that is left is not known.
void SetProgressOfLoads(v1::Job& job) {
  double done = 0;
  for (const v1::Job::Lane& lane : job.lanes())
    done += lane.ending() == v1::Job::Lane::NOT_ENDED ? Ratio(lane.load_times_size(), kMostLoadTimes) : 1;
  job.set_progress(done / std::max(job.lanes_size(), 1));
}

// Whichever limit is nearer decides. The slowest lane decides for the budget.
void SetProgress(v1::Job& job) {
  double seconds = 0;
  double least_spent = job.options().budget_seconds();
  for (const v1::Job::Lane& lane : job.lanes()) {
    seconds = std::max(seconds, lane.seconds());
    if (lane.ending() == v1::Job::Lane::NOT_ENDED) least_spent = std::min(least_spent, lane.seconds());
  }
  const double budget = job.lanes().empty() ? 0 : job.options().budget_seconds();
  const double of_budget = budget > 0 ? least_spent / budget : 0;
  const double of_trials = job.options().trials() > 0 ? Ratio(job.trials(), job.options().trials()) : 0;
  job.set_progress(job.state() == v1::Job::DONE ? 1 : std::min(std::max(of_budget, of_trials), 1.0));
  if (job.state() != v1::Job::RUNNING || !job.message().empty() || job.progress() == 0) return;
  job.set_seconds_left((1 - job.progress()) * (of_budget >= of_trials ? budget : seconds / job.progress()));
}

}  // namespace

Job::Job(v1::JobSpec spec, v1::Job saved) : spec_(std::move(spec)), state_(std::move(saved)) {
  for (const v1::Job::Lane& lane : state_.lanes()) lanes_.emplace_back(id(), spec_, lane);
  state_.clear_lanes();
  state_.clear_seconds_left();
  for (const std::string& cpu : spec_.options().cpus()) AddLanes(cpu);
}

bool Job::ended() const { return HasEnded(state_); }

void Job::AddLanes(const std::string& cpu) {
  if (std::ranges::count(lanes_, cpu, &JobLane::cpu) > 0) return;
  for (const int32_t threads : spec_.options().threads()) {
    v1::Job::Lane lane;
    lane.set_cpu(cpu);
    lane.set_threads(threads);
    lanes_.emplace_back(id(), spec_, lane);
  }
}

// An even share of what the lanes that have ended left over, so that a fast CPU does not use up a slow one's trials.
std::optional<int64_t> Job::TrialsFor(const JobLane& lane) const {
  if (!spec_.options().has_trials() || lane.ended()) return std::nullopt;
  int64_t to_share = spec_.options().trials();
  int64_t unused = to_share;
  int64_t open = 0;
  int64_t place = 0;
  for (const JobLane& other : lanes_) {
    if (&other == &lane) place = open;
    unused -= other.candidates();
    if (other.ended()) to_share -= other.candidates();
    if (!other.ended()) ++open;
  }
  const int64_t share = to_share / std::max<int64_t>(open, 1);
  return std::min(share + (place < to_share - share * open ? 1 : 0), lane.candidates() + unused);
}

bool Job::Take(const Answer& answer, Turn& turn) {
  const bool taken = std::ranges::any_of(lanes_, [&](JobLane& lane) { return lane.Take(answer, turn); });
  took_answers_ = took_answers_ || taken;
  return taken;
}

void Job::End(v1::Job::State state, const std::string& message, Turn& turn) {
  if (ended()) return;
  for (JobLane& lane : lanes_) lane.Release(turn.dispatcher);
  state_.set_state(state);
  state_.set_message(Printable(message));
}

// For a job that names no CPU.
void Job::FollowTheWorkers(Turn& turn) {
  std::set<std::string> offered;
  for (const ConnectedWorker& worker : turn.workers) {
    for (const v1::Worker::Target& target : worker.description->targets()) {
      if (worker.set_aside.empty()) offered.insert(target.cpu());
    }
  }
  int64_t candidates = 0;
  for (JobLane& lane : lanes_) {
    candidates += lane.candidates();
    if (lane.ended() || offered.contains(lane.cpu()) || !lane.HasLostItsWorkers(turn) ||
        std::ranges::none_of(lanes_, &JobLane::is_active))
      continue;
    lane.LeaveOut(turn.dispatcher);
    state_.add_notices(absl::StrCat("the workers for ", lane.cpu(),
                                    " went away, so the job goes on without that CPU; --cpu would wait for it"));
  }
  if (candidates > 0 && spec_.options().has_trials() && candidates >= spec_.options().trials()) return;
  for (const std::string& cpu : offered) AddLanes(cpu);
}

void Job::Advance(Turn& turn) {
  if (ended()) return;
  if (spec_.options().cpus().empty()) FollowTheWorkers(turn);
  for (JobLane& lane : lanes_) {
    const absl::Status status = lane.Advance(turn, TrialsFor(lane));
    if (!status.ok()) return End(v1::Job::FAILED, std::string(status.message()), turn);
  }
  if (lanes_.empty() || !std::ranges::all_of(lanes_, &JobLane::ended)) return;
  absl::Status defaults;
  for (const JobLane& lane : lanes_) defaults.Update(lane.CheckDefaults());
  End(defaults.ok() ? v1::Job::DONE : v1::Job::FAILED, std::string(defaults.message()), turn);
}

v1::Job Job::Snapshot() {
  v1::Job job = state_;
  job.clear_trials();
  std::vector<std::string> waits;
  bool running = false;
  for (JobLane& own : lanes_) {
    v1::Job::Lane& lane = *job.add_lanes() = own.Snapshot();
    if (ended()) lane.clear_waiting_for();
    job.set_trials(job.trials() + lane.trials());
    if (!lane.waiting_for().empty()) waits.push_back(lane.waiting_for());
    running = running || lane.workers() > 0;
  }
  if (lanes_.empty()) waits.emplace_back("a worker: start `hone worker` on each kind of CPU");
  if (!ended()) {
    job.set_state(running ? v1::Job::RUNNING : v1::Job::WAITING);
    job.set_message(waits.empty() ? "" : "waiting for " + absl::StrJoin(waits, "; and for "));
  }
  spec_.options().has_capacity() ? SetProgressOfLoads(job) : SetProgress(job);
  return job;
}

void Job::Save(Turn& turn) {
  since_saved_ += turn.since_last;
  if (!std::exchange(took_answers_, false) && !ended() && since_saved_ < kBetweenSaves) return;
  since_saved_ = absl::ZeroDuration();
  v1::Job job = Snapshot();
  std::string bytes = job.SerializeAsString();
  if (bytes == last_saved_) return;
  last_saved_ = std::move(bytes);
  turn.writes.jobs[id()] = std::move(job);
}

}  // namespace hone
