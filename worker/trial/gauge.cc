#include "worker/trial/gauge.h"

#include <random>

#include "absl/time/clock.h"
#include "src/base/statistics.h"
#include "src/kernels/families/defaults.h"

namespace hone {
namespace {

// The history has one reading for each stretch of this length, so that waiting out a spell does not fill it.
constexpr absl::Duration kBetweenKeptReadings = absl::Milliseconds(50);
constexpr absl::Duration kHistory = absl::Minutes(5);
constexpr double kQuietShare = 0.1;
// A win needs three rounds of four, so a trial that is quiet for that share of its time cannot owe one to a neighbour.
constexpr double kShareOfATrial = 0.75;
constexpr int kTrialTimeForReadingTime = 20;
// A run that takes this long finds its data in the caches for most of its time, and is not worth repeating.
constexpr double kLongRunMicroseconds = 1000;

}  // namespace

void QuietLevel::Add(absl::Time now, double us) {
  if (!readings_.empty() && absl::AbsDuration(now - readings_.back().time) < kBetweenKeptReadings) return;
  readings_.push_back({now, us});
  while (now - readings_.front().time > kHistory) readings_.pop_front();
  std::vector<double> times(readings_.size());
  std::ranges::transform(readings_, times.begin(), &Reading::us);
  us_ = Quantile(times, kQuietShare);
}

double QuietLevel::us() const {
  HONE_CHECK(!readings_.empty());
  return us_;
}

absl::StatusOr<Gauge> Gauge::Make(const Target& target, int threads, runtime::Pool* pool) {
  HONE_ASSIGN_OR_RETURN(const Task task, ParseKey(kFixedTask));
  HONE_ASSIGN_OR_RETURN(const SampleLayer sample, MakeSampleLayer(task, UsualValues(task), /*seed=*/1));
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Fixture> fixture, Fixture::Make(sample, UsualValues(task)));
  HONE_ASSIGN_OR_RETURN(const Schedule schedule, DefaultSchedule(task, *target.isa, threads));
  Gauge gauge;
  HONE_ASSIGN_OR_RETURN(gauge.kernel_, Candidate::Compile(fixture, target, schedule, {threads, pool}));
  std::random_device entropy;
  gauge.id_ = uint64_t{entropy()} << 32 | entropy();
  return gauge;
}

double Gauge::Read() {
  const absl::Time start = absl::Now();
  double us = kernel_->Time(1);
  if (us < kLongRunMicroseconds) us = Median(std::array{kernel_->Time(1), kernel_->Time(1), kernel_->Time(1)});
  const absl::Time end = absl::Now();
  quiet_.Add(end, us);
  next_reading_ = end + kTrialTimeForReadingTime * (end - start);
  return us;
}

bool Gauge::IsQuietNow() {
  const double us = Read();
  return !IsDisturbed(us, quiet_.us());
}

void Gauge::AwaitQuiet(absl::Duration patience) {
  constexpr int kQuietInARow = 4;
  const absl::Time deadline = absl::Now() + patience;
  for (int in_a_row = 0; in_a_row < kQuietInARow && absl::Now() < deadline;) in_a_row = IsQuietNow() ? in_a_row + 1 : 0;
}

void Gauge::BeginTrial() { of_trial_ = {Read()}; }

void Gauge::ReadIfDue() {
  if (absl::Now() >= next_reading_) of_trial_.push_back(Read());
}

v1::Pace Gauge::EndTrial() {
  of_trial_.push_back(Read());
  v1::Pace pace;
  pace.set_gauge(id_);
  pace.set_us(Quantile(of_trial_, kShareOfATrial));
  pace.set_quiet_us(quiet_.us());
  return pace;
}

}  // namespace hone
