#include "src/records/book/lookup.h"

#include "src/base/text.h"
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/families/defaults.h"
#include "src/kernels/task/layer_work.h"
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

std::vector<std::pair<Task, const BestRecord*>> ScheduleBook::RecordsOfAnySize(const std::string& sizeless_key,
                                                                               const std::string& target,
                                                                               int64_t threads) const {
  std::vector<std::pair<Task, const BestRecord*>> found;
  for (auto [entry, end] = by_sizeless_key_.equal_range({sizeless_key, target, threads}); entry != end; ++entry) {
    const auto record = records_.find({Key(entry->second), target, threads});
    if (record != records_.end()) found.emplace_back(entry->second, &record->second);
  }
  return found;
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
