// Runs trials in a child process, so that nothing a candidate or LLVM does can cost more than that trial.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "hone/v1/trial.pb.h"
#include "src/base/files.h"

namespace hone {

// The child is spawned when first needed, and reused until it dies. Used by one thread, which must outlive the child.
class TrialProcess {
 public:
  struct Options {
    std::vector<std::string> command;  // Of a program that calls ServeTrials.
    // Each phase of a trial may take this long, and more in proportion to the task's size.
    absl::Duration compile_limit = absl::Seconds(20);
    absl::Duration run_limit = absl::Seconds(3);
    std::function<bool()> cancelled;
  };

  explicit TrialProcess(Options options) : options_(std::move(options)) {}
  TrialProcess(const TrialProcess&) = delete;
  TrialProcess& operator=(const TrialProcess&) = delete;
  ~TrialProcess() { Stop(); }

  // A candidate's crash, hang or wrong answer is part of the result; a crash or a hang only if a new child has it too.
  // An error is no candidate's fault: DeadlineExceeded at `deadline`, Cancelled, Unavailable if the machine failed
  // several times over, or trouble with the request.
  absl::StatusOr<v1::TrialResult> Run(const v1::TrialRequest& request, absl::Time deadline = absl::InfiniteFuture());

  // In multiply-adds a second.
  absl::StatusOr<double> MeasurePeak(const std::string& target, absl::Time deadline = absl::InfiniteFuture());

 private:
  struct Ending {
    std::string text;  // How the child ended, and what it printed.
    bool by_the_machine = false;
  };

  absl::Status Start();
  Ending Stop();
  absl::Status Send(const v1::ChildRequest& request);
  absl::StatusOr<v1::TrialResult> RunOnce(const v1::TrialRequest& request, absl::Time deadline);
  absl::StatusOr<double> MeasurePeakOnce(const std::string& target, absl::Time deadline);

  Options options_;
  pid_t child_ = -1;
  FileDescriptor socket_;
  FileDescriptor messages_;  // What the child prints.
};

}  // namespace hone
