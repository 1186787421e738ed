// Commits the server's results on a thread of its own, many to a transaction. What cannot be written, as on a full
// disk, is kept and tried again. Thread-safe.
#pragma once

#include <thread>

#include "absl/synchronization/mutex.h"
#include "hone/v1/farm.pb.h"
#include "tuner/log/log.h"

namespace hone {

// These are committed together, so a job's figures always agree with the trials beside them.
struct LogWrites {
  std::vector<std::function<absl::Status(Log&)>> steps;
  std::map<int64_t, v1::Job> jobs;  // By id.
  std::vector<std::function<void()>> when_stored;

  bool empty() const { return steps.empty() && jobs.empty(); }
  void Append(LogWrites later);
};

class LogWriter {
 public:
  LogWriter(Log log, std::function<void(const std::string&)> notice);
  LogWriter(const LogWriter&) = delete;
  LogWriter& operator=(const LogWriter&) = delete;
  ~LogWriter() { Finish().IgnoreError(); }

  void Post(LogWrites writes);
  // Of the last commit.
  absl::Status status();
  // Whether results should be held back, because the disk is failing or far behind.
  bool IsBehind();
  // Makes a last attempt at what is left, and ends the thread.
  absl::Status Finish();

 private:
  void Run();
  absl::Status Commit(const LogWrites& writes);

  Log log_;
  std::function<void(const std::string&)> notice_;
  absl::Mutex mutex_;
  LogWrites posted_ ABSL_GUARDED_BY(mutex_);
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  bool finishing_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace hone
