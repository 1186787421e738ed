#include "src/records/book/lookup.h"

#include "src/base/arithmetic.h"
#include "src/base/text.h"
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/families/defaults.h"
#include "src/kernels/task/layer_work.h"
#include "src/records/book/loans.h"
#include "src/records/implied_algorithm.h"

namespace hone {
namespace {

// Decides among the records of one slot, which differ in the CPU that measured them. The first difference counts.
struct Standing {
  // A search that could not try the target's AMX tiles may have missed the fastest kernel by far.
  bool tried_all_instructions;
  // Times from the target itself are truer than a stand-in's. A CPU that was refused its tiles is its own stand-in.
  bool is_from_the_target;
  // Tuning again gives records of this code generator, so these must win or it would change nothing.
  bool is_current;
  // A later generator had more algorithms to choose from.
  int64_t generator;
  bool is_from_that_kind_of_cpu;

  explicit Standing(const BestRecord& record)
      : tried_all_instructions(!MissedTiles(record)),
        is_from_the_target(tried_all_instructions && !record.stand_in()),
        is_current(!record.stale()),
        generator(record.generator),
        is_from_that_kind_of_cpu(!record.stand_in()) {}
  auto operator<=>(const Standing&) const = default;
};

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
  for (const auto& [slot, record] : records_) {
    // A newer hone may have written tasks that this one cannot read.
    if (const absl::StatusOr<Task> task = ParseKey(slot.task); task.ok())
      by_sizeless_key_.emplace(Slot{SizelessKey(*task), slot.target, slot.threads}, *task);
  }
}

ScheduleBook ScheduleBook::WithLoansTo(int64_t threads) const {
  const auto distance = [&](int64_t count) { return Ratio(std::max(count, threads), std::min(count, threads)); };
  std::map<Slot, const BestRecord*> nearest;
  for (const auto& [slot, record] : records_) {
    const BestRecord*& best = nearest[{slot.task, slot.target, threads}];
    // Of two that are as near, the later has more threads, and so leaves none idle.
    if (best == nullptr || distance(slot.threads) <= distance(best->slot.threads)) best = &record;
  }
  std::vector<BestRecord> records;
  for (const auto& [slot, source] : nearest) {
    BestRecord& record = records.emplace_back(*source);
    if (record.slot == slot) continue;
    record.lent_by_threads = std::exchange(record.slot.threads, threads);
    record.between.clear_threads();
  }
  return ScheduleBook(records);
}

std::vector<std::pair<Task, const BestRecord*>> ScheduleBook::RecordsOfAnySize(const std::string& sizeless_key,
                                                                               const std::string& target,
                                                                               int64_t threads) const {
  std::vector<std::pair<Task, const BestRecord*>> found;
  for (auto [entry, end] = by_sizeless_key_.equal_range({sizeless_key, target, threads}); entry != end; ++entry) {
    const auto record = records_.find({Key(entry->second), target, threads});
    if (record != records_.end()) found.emplace_back(entry->second, &record->second);
  }
  const auto is_loan = [](const auto& entry) { return entry.second->lent_by_threads.has_value(); };
  if (!std::ranges::all_of(found, is_loan)) std::erase_if(found, is_loan);
  return found;
}

absl::StatusOr<Choice> ScheduleBook::Choose(const Task& task, const Target& target, int threads) const {
  const auto found = records_.find({Key(task), target.name, threads});
  const BestRecord* record = found == records_.end() ? nullptr : &found->second;
  Choice tuned;
  Choice usual;
  if (record != nullptr) {
    const absl::StatusOr<PlanPtr> plan = MakePlan(task, *target.isa, record->schedule);
    if (plan.ok()) tuned = {record->stand_in() ? Choice::kStandIn : Choice::kTuned, *plan, *record};
    if (plan.ok() && !record->lent_by_threads) return tuned;
    if (!plan.ok()) usual.remark = absl::StrCat("its stored schedule cannot be used: ", plan.status().message());
  }
  HONE_ASSIGN_OR_RETURN(const Schedule schedule, DefaultSchedule(task, *target.isa, threads));
  HONE_ASSIGN_OR_RETURN(usual.plan, MakePlan(task, *target.isa, schedule));
  if (!tuned.record) return usual;
  tuned.plan = FitToThreads(tuned.plan, *usual.plan, task, *target.isa, threads);
  if (tuned.plan != nullptr) return tuned;
  usual.remark = absl::StrCat("its schedule for ", Count(*record->lent_by_threads, "thread"), " would leave most of ",
                              threads, " idle, so it has its default");
  return usual;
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
