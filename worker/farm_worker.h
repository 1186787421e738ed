// A worker's loop: takes batches from the server, measures them, and keeps each result until the server has stored it.
// It has one thread, so nothing of its own runs beside a timing but a rare call that renews its lease.
#pragma once

#include <deque>
#include <random>

#include "src/farm_client/connection.h"

namespace hone {

class FarmWorker {
 public:
  struct Options {
    v1::Worker description;  // All but the id.
    // During a long measurement it should call KeepAlive.
    std::function<absl::StatusOr<v1::TrialResult>(const v1::TrialRequest&)> measure;
    std::function<v1::Probe()> probe;
    std::function<bool()> stop;
    absl::Duration exit_when_idle = absl::InfiniteDuration();
    std::function<void(const std::string&)> notice = [](const std::string&) {};
    std::function<void(int64_t assignment)> on_stored = [](int64_t) {};
  };
  struct Totals {
    int64_t measured = 0;
    int64_t stored = 0;
  };

  FarmWorker(FarmConnection& connection, Options options);

  // Until `stop` says so, or no job has needed it for `exit_when_idle`. It fails if the server turns it away, or if it
  // was the server that was missing for that long.
  absl::Status Run();
  void KeepAlive();
  const Totals& totals() const { return totals_; }

 private:
  enum Wish : uint8_t { kWork, kNothing, kLeave };
  absl::Status Exchange(Wish wish);
  void Apply(const v1::WorkResponse& response);
  void MeasureNext();
  void Pause(absl::Duration duration) const;
  void Leave();

  FarmConnection& connection_;
  Options options_;
  std::mt19937_64 random_;
  v1::Probe probe_;
  std::deque<v1::Assignment> assignments_;
  std::optional<int64_t> running_;
  std::vector<v1::AssignmentResult> results_;  // Not yet acknowledged.
  absl::Duration lease_ = absl::Seconds(15);
  absl::Time next_probe_;
  absl::Time last_call_;
  absl::Time last_needed_;
  std::optional<bool> connected_;
  std::string set_aside_;
  Totals totals_;
};

// A worker trusts its server with no more than the measuring of what it offered.
absl::Status CheckAssignment(const v1::TrialRequest& request, const v1::Worker& worker);

}  // namespace hone
