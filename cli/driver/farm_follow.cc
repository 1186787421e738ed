#include "cli/driver/farm_follow.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "cli/driver/farm.h"
#include "cli/driver/model_timing.h"
#include "cli/driver/tune.h"
#include "src/base/text.h"
#include "src/kernels/cpu/cpus.h"
#include "src/records/wire.h"

namespace hone::driver {
namespace {

constexpr absl::Duration kBeforeReconnecting = absl::Milliseconds(300);

TuningReport::Ending EndingOf(const v1::Job& job) {
  const auto any_lane_ended_by = [&](v1::Job::Lane::Ending ending) {
    return std::ranges::count(job.lanes(), ending, &v1::Job::Lane::ending) > 0;
  };
  if (job.state() == v1::Job::CANCELLED) return TuningReport::kInterrupted;
  if (any_lane_ended_by(v1::Job::Lane::BUDGET)) return TuningReport::kOutOfTime;
  if (any_lane_ended_by(v1::Job::Lane::TRIALS)) return TuningReport::kOutOfTrials;
  return TuningReport::kNothingToGain;
}

absl::StatusOr<TuningReport> ReportOf(const v1::Job& job, const Callbacks& callbacks) {
  TuningReport report = {.ending = EndingOf(job), .trials = job.trials()};
  for (const v1::Job::Lane& lane : job.lanes()) {
    HONE_ASSIGN_OR_RETURN(const Target named, TargetNamed(lane.cpu()));
    const Target target = lane.measured_on().empty() ? named : AsMeasuredOn(named, lane.measured_on());
    NoteMissingTiles(target, absl::StrCat("the worker (", Printable(lane.measured_on()), ")"), callbacks);
    if (lane.peak_macs_per_second() > 0) report.peaks[lane.cpu()] = lane.peak_macs_per_second();
    for (const auto& [outcome, count] : lane.failures()) report.failures[outcome] += count;
    for (const v1::Job::TaskResult& result : lane.tasks()) {
      HONE_ASSIGN_OR_RETURN(const Task task, ParseKey(result.key()));
      TaskReport entry = {.task = {.task = task, .target = target, .count = result.count(), .threads = lane.threads()},
                          .failure = result.failure(),
                          .trials = result.trials(),
                          .disturbed = result.disturbed()};
      if (result.has_best()) entry.best = FromWire(result.best());
      report.tasks.push_back(std::move(entry));
    }
    for (const v1::Job::BuiltModel& model : lane.models()) {
      const std::string name = Printable(model.name());
      if (model.has_time()) {
        report.models.push_back({name, FromWire(model.time()), {model.demoted().begin(), model.demoted().end()}});
      } else {
        callbacks.notice(NotTimed(name, named.name, Printable(model.failure())));
      }
    }
  }
  return report;
}

TuningProgress ProgressOf(const v1::Job& job) {
  TuningProgress progress = {.done = job.progress(), .trials = job.trials()};
  if (job.has_seconds_left()) progress.seconds_left = job.seconds_left();
  for (const v1::Job::Lane& lane : job.lanes()) {
    progress.default_us += lane.default_us();
    progress.best_us += lane.best_us();
  }
  return progress;
}

}  // namespace

absl::StatusOr<v1::Job> WatchToTheEnd(FarmConnection& connection, int64_t id, const Callbacks& callbacks) {
  const ScopedPhase phase(Phase::kSearch, callbacks);
  std::optional<v1::Job> last;
  std::string last_message;
  const auto say_if_new = [&](const std::string& message) {
    if (message != last_message && !message.empty()) callbacks.notice(message);
    last_message = message;
  };
  const auto show = [&](const v1::Job& job) {
    if (job.state() == v1::Job::WAITING || job.state() == v1::Job::RUNNING) say_if_new(Printable(job.message()));
    if (job.state() == v1::Job::RUNNING) callbacks.progress(ProgressOf(job));
    const int notices_seen = last ? last->notices_size() : 0;
    for (int i = notices_seen; i < job.notices_size(); ++i) callbacks.notice(Printable(job.notices(i)));
    last = job;
  };
  while (true) {
    const absl::Status status = connection.Watch(id, show, callbacks.cancelled);
    if (status.ok() && last) return *last;
    if (callbacks.cancelled()) return absl::CancelledError("interrupted. The job goes on");
    if (status.ok()) return absl::UnavailableError("the server sent no job");
    // A server that has never answered is not waited for.
    if (!IsTransient(status) || !last) return status;
    say_if_new("lost the server; the job goes on when it is back");
    absl::SleepFor(kBeforeReconnecting);
  }
}

absl::Status CheckJobIsDone(const v1::Job& job) {
  if (job.state() == v1::Job::DONE) return absl::OkStatus();
  if (job.state() == v1::Job::CANCELLED) return absl::AbortedError(absl::StrCat("job ", job.id(), " was cancelled"));
  return absl::AbortedError(absl::StrCat("job ", job.id(), " failed: ", Printable(job.message())));
}

absl::StatusOr<TuningOutcome> OutcomeOf(const v1::Job& job, const Callbacks& callbacks) {
  TuningOutcome outcome = {.status = CheckJobIsDone(job)};
  HONE_ASSIGN_OR_RETURN(outcome.report, ReportOf(job, callbacks));
  for (const v1::Job::Lane& lane : job.lanes()) outcome.seconds = std::max(outcome.seconds, lane.seconds());
  return outcome;
}

absl::StatusOr<TuningOutcome> FollowJob(FarmConnection& connection, int64_t id, const Callbacks& callbacks) {
  HONE_ASSIGN_OR_RETURN(const v1::Job job, WatchToTheEnd(connection, id, callbacks));
  return OutcomeOf(job, callbacks);
}

}  // namespace hone::driver
