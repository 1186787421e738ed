#include "src/records/book/lookup.h"

#include "src/base/text.h"
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/families/defaults.h"
#include "src/records/implied_algorithm.h"

namespace hone {
namespace {

// A search that could not try the target's tiles counts for less than one that could, wherever that ran. Between two
// that could not, the current one counts: a CPU that is refused its tiles is its own stand-in.
std::tuple<bool, bool, bool> Standing(const BestRecord& record) {
  const bool complete = !MissedTiles(record);
  return {complete, complete || !record.stale(), !record.stand_in()};
}

}  // namespace

bool MissedTiles(const BestRecord& record) {
  const absl::StatusOr<Target> target = TargetNamed(record.slot.target);
  if (!target.ok() || !target->isa->has_tiles()) return false;
  return record.generator < kFirstGeneratorWithTiles || !AsMeasuredOn(*target, record.measured_on).isa->has_tiles();
}

const char* Choice::source_name() const {
  return source == kTuned ? "tuned" : source == kStandIn ? "stand-in" : "default";
}

ScheduleBook::ScheduleBook(const std::vector<BestRecord>& records) {
  for (const BestRecord& record : records) {
    const auto [entry, added] = records_.emplace(record.slot, record);
    if (!added && Standing(record) > Standing(entry->second)) entry->second = record;
  }
}

absl::StatusOr<Choice> ScheduleBook::Choose(const Task& task, const Target& target, int threads) const {
  Choice choice;
  if (const auto found = records_.find({Key(task), target.name, threads}); found != records_.end()) {
    const BestRecord& record = found->second;
    const absl::StatusOr<PlanPtr> plan = MakePlan(task, *target.isa, record.schedule);
    if (plan.ok()) return Choice{record.stand_in() ? Choice::kStandIn : Choice::kTuned, *plan, record};
    choice.remark = absl::StrCat("its stored schedule cannot be used: ", plan.status().message());
  }
  HONE_ASSIGN_OR_RETURN(const Schedule schedule, DefaultSchedule(task, *target.isa, threads));
  HONE_ASSIGN_OR_RETURN(choice.plan, MakePlan(task, *target.isa, schedule));
  return choice;
}

std::string ScheduleBook::Digest(const std::set<std::string>& keys, const std::string& target, int64_t threads) const {
  std::string text = absl::StrCat(kGeneratorVersion);
  for (const std::string& key : keys) {
    const auto found = records_.find({key, target, threads});
    absl::StrAppend(&text, " ", key, " ");
    if (found == records_.end()) continue;
    // Logs store this digest, so the text must not depend on whether the stored schedule names its algorithm.
    absl::StrAppend(&text, ToString(WithoutImpliedAlgorithm(key, found->second.schedule)),
                    ToString(found->second.between));
  }
  return Sha256(text);
}

}  // namespace hone
