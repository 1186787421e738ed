#include "server/job_planner.h"

#include "absl/strings/ascii.h"
#include "server/job_records.h"
#include "src/kernels/cpu/cpus.h"

namespace hone {
namespace {

// A turn costs much the same for one answer as for many.
constexpr absl::Duration kShortestTurn = absl::Milliseconds(10);
constexpr absl::Duration kLongestTurn = absl::Milliseconds(50);
// The training thread rests this many times as long as it worked.
constexpr int kTrainingRest = 3;

}  // namespace

JobPlanner::JobPlanner(Log log, Dispatcher& dispatcher, LogWriter& writer,
                       std::function<void(const std::string&)> notice)
    : log_(std::move(log)), dispatcher_(dispatcher), writer_(writer), notice_(std::move(notice)) {}

absl::Status JobPlanner::Start() {
  HONE_ASSIGN_OR_RETURN(const std::vector<JobRow> rows, log_.Jobs(/*ended=*/0));
  for (const JobRow& row : rows) {
    v1::Job job = FromRow(row);
    HONE_ASSIGN_OR_RETURN(const std::string bytes, log_.JobSpec(row.id));
    v1::JobSpec spec;
    if (HasEnded(job) || !spec.ParseFromString(bytes) || spec.models().empty()) {
      notice_(absl::StrCat("job ", row.id, " is damaged in the log, and has failed"));
      writer_.Post({.jobs = {{row.id, DamagedJob(row.id)}}});
      continue;
    }
    notice_(absl::StrCat("job ", row.id, " goes on"));
    Add(std::move(spec), std::move(job));
  }
  thread_ = std::thread([this] {
    absl::Time last_turn = absl::Now();
    for (bool last = false; !last;) {
      absl::SleepFor(last_turn + kShortestTurn - absl::Now());
      last = stopping_;
      std::vector<Answer> answers = dispatcher_.Collect(kLongestTurn);
      const absl::Time now = absl::Now();
      TakeTurn(std::max(now - std::exchange(last_turn, now), absl::ZeroDuration()), std::move(answers));
    }
  });
  return absl::OkStatus();
}

void JobPlanner::Stop() {
  stopping_ = true;
  if (thread_.joinable()) thread_.join();
}

void JobPlanner::Add(v1::JobSpec spec, v1::Job job) {
  const absl::MutexLock lock(&mutex_);
  added_.emplace_back(std::move(spec), std::move(job));
}

void JobPlanner::Cancel(int64_t job) {
  const absl::MutexLock lock(&mutex_);
  cancelled_.insert(job);
}

std::map<std::string, JobPlanner::Counters> JobPlanner::counters() {
  const absl::MutexLock lock(&mutex_);
  return counters_;
}

void JobPlanner::Digest(const Answer& answer, Turn& turn) {
  if (std::ranges::none_of(jobs_, [&](Job& job) { return job.Take(answer, turn); }))
    return dispatcher_.Forget(*answer.worker, answer.assignment);
  turn.writes.when_stored.emplace_back([&dispatcher = dispatcher_, worker = answer.worker, id = answer.assignment] {
    dispatcher.Acknowledge(*worker, id);
  });
  const absl::MutexLock lock(&mutex_);
  Counters& counters = counters_[answer.worker->machine().cpu()];
  ++counters.results;
  counters.worker_seconds += absl::ToDoubleSeconds(answer.took);
}

void JobPlanner::TakeTurn(absl::Duration since_last, std::vector<Answer> answers) {
  const auto bench_for = [&](const v1::Machine& machine) -> Workbench& {
    std::unique_ptr<Workbench>& bench = benches_[machine.cpu()].workbench;
    if (bench == nullptr) bench = std::make_unique<Workbench>(machine, log_, /*seed=*/0, IsaOfTarget);
    return *bench;
  };
  Turn turn = {dispatcher_, log_, bench_for, dispatcher_.Workers(), since_last};
  std::set<int64_t> cancelled;
  {
    const absl::MutexLock lock(&mutex_);
    jobs_.splice(jobs_.end(), added_);
    cancelled.swap(cancelled_);
  }
  for (const Answer& answer : answers) Digest(answer, turn);

  const bool paused = draining_ || writer_.IsBehind();
  dispatcher_.SetPaused(paused);
  for (Job& job : jobs_) {
    if (cancelled.contains(job.id())) job.Cancel(turn);
    if (!paused) job.Advance(turn);
    job.Save(turn);
    if (!job.ended()) continue;
    notice_(absl::StrCat("job ", job.id(), " has ended: ",
                         absl::AsciiStrToLower(v1::Job::State_Name(turn.writes.jobs[job.id()].state()))));
  }
  jobs_.remove_if([](const Job& job) { return job.ended(); });
  writer_.Post(std::move(turn.writes));
  if (!paused) Train();
}

// One model at a time, the one that has waited longest.
void JobPlanner::Train() {
  const absl::Time now = absl::Now();
  if (in_training_ != nullptr) {
    if (training_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
    const absl::StatusOr<CostModel::Trees> trees = training_.get();
    if (trees.ok()) in_training_->workbench->model().Adopt(*trees);
    if (!trees.ok()) notice_(absl::StrCat("the search goes on with its last model: ", trees.status().message()));
    std::exchange(in_training_, nullptr)->trained = now;
    next_training_ = now + kTrainingRest * (now - training_started_);
  }
  if (now < next_training_ || jobs_.empty()) return;
  for (auto& [cpu, bench] : benches_) {
    if (bench.workbench->model().IsStale() && (in_training_ == nullptr || bench.trained < in_training_->trained))
      in_training_ = &bench;
  }
  if (in_training_ == nullptr) return;
  training_started_ = now;
  training_ = std::async(std::launch::async, in_training_->workbench->model().PrepareTraining());
}

}  // namespace hone
