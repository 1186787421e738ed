#include "server/worker_messages.h"

#include <algorithm>

#include "src/base/text.h"
#include "src/kernels/cpu/cpus.h"
#include "src/records/records.h"

namespace hone {
namespace {

constexpr size_t kMaxTextLength = 600;
constexpr size_t kMaxWorkerBytes = 16 << 10;

void Tidy(std::string* text) { *text = Printable(text->substr(0, kMaxTextLength)); }
bool IsPlausible(double value) { return value > 1e-6 && value < 1e18; }

}  // namespace

absl::StatusOr<v1::Worker> CheckedWorker(v1::Worker worker) {
  v1::Machine& machine = *worker.mutable_machine();
  for (std::string* text : {worker.mutable_name(), worker.mutable_hone_version(), worker.mutable_llvm_version(),
                            machine.mutable_brand(), machine.mutable_host()}) {
    Tidy(text);
  }
  for (std::string& feature : *worker.mutable_features()) Tidy(&feature);
  if (worker.generator() != kGeneratorVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat("this worker has code generator ", worker.generator(), " (hone ", worker.hone_version(),
                     ") and the server has ", kGeneratorVersion,
                     ", so their times cannot be compared. Install the server's version of hone on the worker"));
  }
  if (worker.targets().empty() || worker.threads() < 1 || worker.ByteSizeLong() > kMaxWorkerBytes)
    return Invalid("a worker needs a CPU to measure for, a thread, and a description of at most 16 KB");
  // A CPU may have several names, and lanes go by one.
  HONE_ASSIGN_OR_RETURN(const Target own, TargetNamed(machine.cpu()));
  machine.set_cpu(own.name);
  for (v1::Worker::Target& target : *worker.mutable_targets()) {
    HONE_ASSIGN_OR_RETURN(const Target known, TargetNamed(target.cpu()));
    target.set_cpu(known.name);
    if (!IsPlausible(target.peak_macs_per_second())) return Invalid("its peak for ", target.cpu(), " is missing");
  }
  return worker;
}

absl::StatusOr<v1::TrialResult> CheckedResult(const v1::AssignmentResult& sent, const v1::TrialRequest& request) {
  if (!sent.has_result()) return absl::AbortedError(Printable(sent.error().substr(0, kMaxTextLength)));
  v1::TrialResult result = sent.result();
  // ModelTiming checks a model's result.
  bool valid = result.measurements_size() == request.schedules_size() && result.has_model() == request.has_model();
  bool any_failed = false;
  for (v1::Measurement& measurement : *result.mutable_measurements()) {
    Tidy(measurement.mutable_message());
    const bool ok = measurement.outcome() == v1::Measurement::OK;
    // Only a search trial whose candidate has failed may leave the default untimed.
    const bool may_be_empty = !ok || (any_failed && request.give_up_ratio() > 0);
    valid = valid && v1::Measurement::Outcome_IsValid(measurement.outcome()) &&
            measurement.samples_us_size() <= (ok ? request.rounds() : 0) &&
            (may_be_empty || !measurement.samples_us().empty()) &&
            std::ranges::all_of(measurement.samples_us(), IsPlausible);
    any_failed = any_failed || (!ok && measurement.outcome() != v1::Measurement::NOT_RUN);
  }
  for (const v1::Measurement& measurement : result.measurements())
    valid = valid && (any_failed || measurement.outcome() == v1::Measurement::OK);
  valid = valid && (!result.has_pace() || (IsPlausible(result.pace().us()) && IsPlausible(result.pace().quiet_us())));
  if (!valid) return Invalid("its result does not answer the request");
  return result;
}

std::optional<std::string> DescribeFailure(const v1::TrialResult& result, const v1::TrialRequest& request) {
  if (request.has_model()) return std::nullopt;
  if (!result.measurements().rbegin()->samples_us().empty()) return std::nullopt;
  for (const v1::Measurement& measurement : result.measurements()) {
    if (measurement.outcome() != v1::Measurement::OK && measurement.outcome() != v1::Measurement::NOT_RUN)
      return absl::StrCat(OutcomeName(measurement.outcome()), " in ", Key(request.task()), ": ", measurement.message());
  }
  return "nothing was timed";
}

}  // namespace hone
