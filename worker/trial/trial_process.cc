#include "worker/trial/trial_process.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "src/base/process.h"
#include "src/base/text.h"
#include "src/kernels/task/blame.h"
#include "src/kernels/task/task.h"
#include "worker/trial/channel.h"

namespace hone {
namespace {

using v1::Measurement;
using Phase = v1::ChildEvent::Phase;

// Far below what the scalar reference and the worst schedule manage.
constexpr double kSlowestMacsPerSecond = 5e7;
constexpr absl::Duration kForAModel = absl::Minutes(15);
constexpr size_t kMaxMessageLength = 500;
constexpr int kAttempts = 4;
constexpr absl::Duration kBetweenAttempts = absl::Milliseconds(100);

// No code raises these by itself. They come from a person, a supervisor, or the kernel when a limit is reached.
bool ComesFromOutside(int signal) {
  return signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGQUIT ||
         signal == SIGXCPU;
}

template <typename Attempt>
auto RetryWhileUnavailable(Attempt attempt) -> decltype(attempt()) {
  for (int number = 1;; ++number) {
    auto result = attempt();
    if (!absl::IsUnavailable(result.status())) return result;
    if (number == kAttempts) {
      return absl::UnavailableError(absl::StrCat(
          "this machine failed ", kAttempts, " times in a row to run a trial (", result.status().message(),
          "). No schedule is blamed for it. Check its free memory and its limits (ulimit -a), and try again"));
    }
    absl::SleepFor(number * kBetweenAttempts);
  }
}

}  // namespace

absl::Status TrialProcess::Start() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return ErrnoError("cannot make a socket");
  socket_ = FileDescriptor(ends[0]);
  const FileDescriptor child_end(ends[1]);
  HONE_ASSIGN_OR_RETURN(messages_, MakeMemoryFile(""));

  static_assert(kChildSocket == 3);
  HONE_ASSIGN_OR_RETURN(child_, Spawn(options_.command, {-1, messages_.get(), messages_.get(), child_end.get()}));
  return absl::OkStatus();
}

TrialProcess::Ending TrialProcess::Stop() {
  if (child_ < 0) return {};
  int status = 0;
  kill(child_, SIGKILL);  // A child that is already dying keeps its own status.
  while (waitpid(child_, &status, 0) < 0 && errno == EINTR) {
  }
  child_ = -1;
  std::string printed(kMaxMessageLength, 0);
  printed.resize(std::max<ssize_t>(pread(messages_.get(), printed.data(), printed.size(), 0), 0));
  const std::string text = absl::StrCat(
      WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : absl::StrCat("exit status ", WEXITSTATUS(status)),
      printed.empty() ? "" : ": ", Printable(absl::StripAsciiWhitespace(printed)));
  return {text,
          WIFSIGNALED(status) ? ComesFromOutside(WTERMSIG(status)) : WEXITSTATUS(status) == kExitShortOfResources};
}

absl::Status TrialProcess::Send(const v1::ChildRequest& request) {
  if (child_ >= 0 && SendMessage(socket_.get(), request).ok()) return absl::OkStatus();
  Stop();
  HONE_RETURN_IF_ERROR(Start());
  return SendMessage(socket_.get(), request);
}

absl::StatusOr<v1::TrialResult> TrialProcess::Run(const v1::TrialRequest& request, absl::Time deadline) {
  if (!request.has_model()) HONE_RETURN_IF_ERROR(WithContext(Validate(request.task()), "the task is invalid"));
  const auto run = [&] { return RetryWhileUnavailable([&] { return RunOnce(request, deadline); }); };
  const absl::StatusOr<v1::TrialResult> result = run();
  // The machine may have stalled, or an earlier candidate may have damaged the child.
  const bool ended_the_child = result.ok() && child_ < 0;
  return ended_the_child ? run() : result;
}

absl::StatusOr<v1::TrialResult> TrialProcess::RunOnce(const v1::TrialRequest& request, absl::Time deadline) {
  v1::ChildRequest wrapped;
  *wrapped.mutable_trial() = request;
  HONE_RETURN_IF_ERROR(Send(wrapped));
  const absl::Duration allowance =
      request.has_model() ? kForAModel
                          : absl::Seconds(static_cast<double>(Macs(request.task())) / kSlowestMacsPerSecond);

  Phase phase;
  for (v1::ChildEvent event;; phase = event.phase()) {
    const bool running = phase.kind() == Phase::RUN;
    const absl::Duration limit = (running ? options_.run_limit : options_.compile_limit) + allowance;
    const absl::Time step_deadline = absl::Now() + limit;
    const absl::Status status =
        ReceiveMessage(socket_.get(), event, std::min(deadline, step_deadline), options_.cancelled);
    if (status.ok() && event.has_phase()) continue;
    if (status.ok())
      return event.has_result() ? absl::StatusOr<v1::TrialResult>(event.result())
                                : absl::FailedPreconditionError(event.refusal());

    const Ending ending = Stop();
    if (absl::IsCancelled(status) || (absl::IsDeadlineExceeded(status) && deadline <= step_deadline)) return status;
    const char* doing = running ? "running" : phase.kind() == Phase::COMPILE ? "compiling" : "preparing its data";
    if (absl::IsDeadlineExceeded(status)) {
      return Blame(
          request, phase.schedule(), Measurement::TIMEOUT,
          absl::StrCat("still ", doing, " after ", absl::FormatDuration(absl::Trunc(limit, absl::Milliseconds(1)))));
    }
    const std::string message = absl::StrCat("died while ", doing, ": ", ending.text);
    // Preparing is the same for every schedule.
    if (ending.by_the_machine || phase.kind() == Phase::PREPARE)
      return absl::UnavailableError("its process " + message);
    return Blame(request, phase.schedule(), running ? Measurement::CRASH : Measurement::COMPILE_ERROR, message);
  }
}

absl::StatusOr<double> TrialProcess::MeasurePeak(const std::string& target, absl::Time deadline) {
  return RetryWhileUnavailable([&] { return MeasurePeakOnce(target, deadline); });
}

absl::StatusOr<double> TrialProcess::MeasurePeakOnce(const std::string& target, absl::Time deadline) {
  v1::ChildRequest request;
  request.set_peak_target(target);
  HONE_RETURN_IF_ERROR(Send(request));
  v1::ChildEvent event;
  const absl::Status status = ReceiveMessage(
      socket_.get(), event, std::min(deadline, absl::Now() + options_.compile_limit), options_.cancelled);
  if (!status.ok()) return WithContext(status, "measuring the peak failed (" + Stop().text + ")");
  if (event.has_refusal()) return absl::FailedPreconditionError(event.refusal());
  return event.peak_macs_per_second();
}

}  // namespace hone
