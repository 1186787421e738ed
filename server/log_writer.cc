#include "server/log_writer.h"

#include "server/job_records.h"

namespace hone {
namespace {

constexpr absl::Duration kBetweenCommits = absl::Milliseconds(50);
constexpr absl::Duration kBetweenAttempts = absl::Seconds(1);
constexpr size_t kMaxBacklog = 20'000;

}  // namespace

void LogWrites::Append(LogWrites later) {
  std::ranges::move(later.steps, std::back_inserter(steps));
  std::ranges::move(later.when_stored, std::back_inserter(when_stored));
  for (auto& [id, job] : later.jobs) jobs[id] = std::move(job);
}

LogWriter::LogWriter(Log log, std::function<void(const std::string&)> notice)
    : log_(std::move(log)), notice_(std::move(notice)), thread_([this] { Run(); }) {}

void LogWriter::Post(LogWrites writes) {
  const absl::MutexLock lock(&mutex_);
  posted_.Append(std::move(writes));
}

absl::Status LogWriter::status() {
  const absl::MutexLock lock(&mutex_);
  return status_;
}

bool LogWriter::IsBehind() {
  const absl::MutexLock lock(&mutex_);
  return !status_.ok() || posted_.steps.size() > kMaxBacklog;
}

absl::Status LogWriter::Finish() {
  {
    const absl::MutexLock lock(&mutex_);
    finishing_ = true;
  }
  if (thread_.joinable()) thread_.join();
  return status();
}

absl::Status LogWriter::Commit(const LogWrites& writes) {
  return log_.Transaction([&]() -> absl::Status {
    for (const auto& step : writes.steps) HONE_RETURN_IF_ERROR(step(log_));
    for (const auto& [id, job] : writes.jobs) HONE_RETURN_IF_ERROR(log_.UpdateJob(ToRow(job)));
    return absl::OkStatus();
  });
}

void LogWriter::Run() {
  LogWrites unwritten;
  for (bool last = false; !last;) {
    {
      const absl::MutexLock lock(&mutex_);
      last = mutex_.AwaitWithTimeout(absl::Condition(&finishing_), status_.ok() ? kBetweenCommits : kBetweenAttempts);
      unwritten.Append(std::exchange(posted_, {}));
    }
    if (unwritten.empty()) continue;
    const absl::Status status = Commit(unwritten);
    if (status.ok()) {
      for (const auto& tell : std::exchange(unwritten, {}).when_stored) tell();
    }
    const absl::MutexLock lock(&mutex_);
    if (status.ok() != status_.ok())
      notice_(status.ok() ? "the log can be written again" : absl::StrCat("tuning is paused: ", status.message()));
    status_ = status;
  }
}

}  // namespace hone
