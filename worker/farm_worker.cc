#include "worker/farm_worker.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "src/base/text.h"
#include "src/kernels/task/task.h"

namespace hone {
namespace {

constexpr absl::Duration kBetweenProbes = absl::Seconds(30);
constexpr absl::Duration kFirstBackOff = absl::Milliseconds(100);
constexpr absl::Duration kLongestBackOff = absl::Seconds(5);
constexpr absl::Duration kCallTimeout = absl::Seconds(10);
constexpr absl::Duration kLongestGoodbye = absl::Seconds(2);
constexpr int kMaxSchedules = 16;

}  // namespace

absl::Status CheckAssignment(const v1::TrialRequest& request, const v1::Worker& worker) {
  if (std::ranges::count(worker.targets(), request.target(), &v1::Worker::Target::cpu) == 0)
    return Invalid("this worker does not measure for '", Printable(request.target()), "'");
  if (request.threads() < 1 || request.threads() > worker.threads())
    return Invalid("this worker cannot time ", request.threads(), " threads");
  if (request.model().load().setting().instances() > worker.threads() / request.threads())
    return Invalid("this worker holds too few cores for the load");
  if (request.has_model()) return absl::OkStatus();  // The child checks it as it reads it.
  HONE_RETURN_IF_ERROR(WithContext(Validate(request.task()), "the task is invalid"));
  if (request.schedules().empty() || request.schedules_size() > kMaxSchedules)
    return Invalid("a request has from 1 to ", kMaxSchedules, " schedules");
  for (const v1::Schedule& schedule : request.schedules()) {
    if (!v1::Schedule::GetReflection()->GetUnknownFields(schedule).empty())
      return Invalid("a schedule has a knob that this worker does not know; upgrade it");
  }
  return absl::OkStatus();
}

FarmWorker::FarmWorker(FarmConnection& connection, Options options)
    : connection_(connection), options_(std::move(options)), random_(std::random_device()()) {
  std::random_device entropy;
  options_.description.set_id(uint64_t{entropy()} << 32 | entropy());
}

void FarmWorker::Apply(const v1::WorkResponse& response) {
  for (const int64_t id : response.stored()) {
    if (std::erase_if(results_, [&](const v1::AssignmentResult& result) { return result.id() == id; }) == 0) continue;
    ++totals_.stored;
    options_.on_stored(id);
  }
  for (const int64_t id : response.dropped()) {
    std::erase_if(results_, [&](const v1::AssignmentResult& result) { return result.id() == id; });
    std::erase_if(assignments_, [&](const v1::Assignment& assignment) { return assignment.id() == id; });
  }
  assignments_.insert(assignments_.end(), response.assignments().begin(), response.assignments().end());
  lease_ = std::clamp(absl::Seconds(response.lease_seconds()), absl::Milliseconds(100), absl::Hours(1));
  if (!response.idle()) last_needed_ = absl::Now();
  if (std::exchange(set_aside_, response.set_aside()).empty() && !set_aside_.empty())
    options_.notice("the server has set this worker aside: " + Printable(set_aside_));
}

absl::Status FarmWorker::Exchange(Wish wish) {
  v1::WorkRequest request;
  *request.mutable_worker() = options_.description;
  *request.mutable_probe() = probe_;
  request.mutable_results()->Add(results_.begin(), results_.end());
  if (running_) request.add_holding(*running_);
  for (const v1::Assignment& assignment : assignments_) request.add_holding(assignment.id());
  request.set_wants_work(wish == kWork);
  request.set_leaving(wish == kLeave);
  const absl::StatusOr<v1::WorkResponse> response =
      connection_.Work(request, wish == kWork ? kCallTimeout : kLongestGoodbye);
  last_call_ = absl::Now();
  if (response.ok()) Apply(*response);
  if ((response.ok() || IsTransient(response.status())) && std::exchange(connected_, response.ok()) != response.ok())
    options_.notice(response.ok() ? "connected" : absl::StrCat(response.status().message(), ". Trying again"));
  return response.status();
}

// If this fails, so will the next call for work, which deals with it.
void FarmWorker::KeepAlive() {
  if (running_ && absl::Now() - last_call_ > lease_ / 3) Exchange(kNothing).IgnoreError();
}

void FarmWorker::MeasureNext() {
  const v1::Assignment assignment = std::move(assignments_.front());
  assignments_.pop_front();
  running_ = assignment.id();
  KeepAlive();
  const absl::Time start = absl::Now();
  const absl::Status valid = CheckAssignment(assignment.request(), options_.description);
  const absl::StatusOr<v1::TrialResult> measured = valid.ok() ? options_.measure(assignment.request()) : valid;
  running_.reset();
  v1::AssignmentResult& result = results_.emplace_back();
  result.set_id(assignment.id());
  result.set_seconds(absl::ToDoubleSeconds(absl::Now() - start));
  if (measured.ok()) *result.mutable_result() = *measured;
  if (!result.has_result()) result.set_error(Printable(measured.status().message()));
  result.set_machine_failed(absl::IsUnavailable(measured.status()));
  // So that the server can tell a failing candidate from a failing machine.
  const auto is_ok = [](const v1::Measurement& measurement) { return measurement.outcome() == v1::Measurement::OK; };
  if (!result.has_result() || !std::ranges::all_of(result.result().measurements(), is_ok))
    next_probe_ = absl::InfinitePast();
  ++totals_.measured;
}

void FarmWorker::Pause(absl::Duration duration) const {
  for (const absl::Time end = absl::Now() + duration; absl::Now() < end && !options_.stop();)
    absl::SleepFor(absl::Milliseconds(20));
}

void FarmWorker::Leave() {
  assignments_.clear();
  const absl::Time deadline = absl::Now() + kLongestGoodbye;
  while (!results_.empty() && absl::Now() < deadline && Exchange(kNothing).ok()) absl::SleepFor(absl::Milliseconds(30));
  if (connected_ == true) Exchange(kLeave).IgnoreError();
}

absl::Status FarmWorker::Run() {
  last_needed_ = absl::Now();

  absl::Duration back_off = kFirstBackOff;
  absl::Status status;
  while (!options_.stop() && absl::Now() - last_needed_ < options_.exit_when_idle) {
    if (options_.probe && absl::Now() > next_probe_) {
      probe_ = options_.probe();
      next_probe_ = absl::Now() + kBetweenProbes;
    }
    status = Exchange(kWork);
    if (!status.ok() && !IsTransient(status)) return status;
    // At random, so that a fleet does not come back all at once.
    if (!status.ok()) Pause(back_off * std::uniform_real_distribution(0.5, 1.0)(random_));
    back_off = status.ok() ? kFirstBackOff : std::min(2 * back_off, kLongestBackOff);
    for (; !assignments_.empty() && !options_.stop(); last_needed_ = absl::Now()) MeasureNext();
  }
  Leave();
  return options_.stop() ? absl::OkStatus() : status;
}

}  // namespace hone
