// Which schedule a task is built with.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "src/kernels/schedule/plan.h"
#include "src/records/records.h"

namespace hone {

struct Choice {
  enum Source : uint8_t { kTuned, kStandIn, kDefault } source = kDefault;
  PlanPtr plan;
  std::optional<BestRecord> record;
  // Why a record that exists was passed over, if one was.
  std::string remark;

  const Schedule& schedule() const { return plan->schedule; }
  // "tuned", "stand-in" or "default".
  const char* source_name() const;
  bool stale() const { return record && record->stale(); }
};

// Whether its target has tiles, and the search that made it could not try them.
bool MissedTiles(const BestRecord& record);

// The best records of a log or a lock file. Another target's record is never borrowed.
class ScheduleBook {
 public:
  // For each slot, keeps the record measured on the target itself, or else the stand-in of the newest code generator.
  // Among equals it keeps the first, so that tuning on yet another stand-in changes no build. A record that MissedTiles
  // gives way to one that did not.
  explicit ScheduleBook(const std::vector<BestRecord>& records = {});

  // A book in which each task that has no record for this thread count has that of the nearest count, as a ratio.
  ScheduleBook WithLoansTo(int64_t threads) const;

  absl::StatusOr<Choice> Choose(const Task& task, const Target& target, int threads) const;
  // Those whose tasks have this SizelessKey. Loans are among them only if there are no others.
  std::vector<std::pair<Task, const BestRecord*>> RecordsOfAnySize(const std::string& sizeless_key,
                                                                   const std::string& target, int64_t threads) const;
  // Changes whenever a build of these tasks would get other schedules, or other code for them.
  std::string Digest(const std::set<std::string>& keys, const std::string& target, int64_t threads) const;
  void Apply(const Demotion& demotion) { demotion.ApplyTo(records_.at(demotion.slot)); }
  const std::map<Slot, BestRecord>& records() const { return records_; }

 private:
  std::map<Slot, BestRecord> records_;
  std::multimap<Slot, Task> by_sizeless_key_;
};

}  // namespace hone
