// Tells whether the machine is quiet, by the time of one fixed kernel.
//
// Timing in alternation cancels a slowdown that hits all schedules alike. A neighbour on the same core does not: it may
// halve the rate of AMX's tiles and leave that of the vectors, so that another schedule wins until it goes away.
#pragma once

#include <deque>

#include "absl/time/time.h"
#include "hone/v1/trial.pb.h"
#include "worker/trial/candidate.h"

namespace hone {

// It is bound by the multiplies, and leaves L1, so that a neighbour's use of either shows.
inline constexpr const char* kFixedTask = "conv2d/1x14x14x512/o128/k1x1/u8-u8";

// The time that the fastest tenth of the last minutes' readings keep to. The lowest reading would not do: a machine
// that is faster once and never again would count as disturbed for good.
class QuietLevel {
 public:
  void Add(absl::Time now, double us);
  // REQUIRES: a reading has been added.
  double us() const;

 private:
  struct Reading {
    absl::Time time;
    double us;
  };
  std::deque<Reading> readings_;
  double us_ = 0;
};

class Gauge {
 public:
  // `pool` has at least so many threads, unless that is 1, and must outlive the gauge.
  static absl::StatusOr<Gauge> Make(const Target& target, int threads, runtime::Pool* pool);

  bool IsQuietNow();
  void AwaitQuiet(absl::Duration patience);

  // These three follow one trial. Between its rounds, a reading is taken only as often as costs little.
  void BeginTrial();
  void ReadIfDue();
  v1::Pace EndTrial();

 private:
  double Read();

  uint64_t id_ = 0;
  std::shared_ptr<Candidate> kernel_;
  QuietLevel quiet_;
  std::vector<double> of_trial_;
  absl::Time next_reading_;
};

}  // namespace hone
