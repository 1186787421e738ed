#include "cli/console.h"
#include "cli/driver/log_queries.h"
#include "cli/driver/log_upkeep.h"
#include "cli/options.h"
#include "cli/task_json.h"
#include "nlohmann/json.hpp"
#include "src/base/text.h"

namespace hone::cli {
namespace {

driver::RecordSelection SelectionFrom(const Flags& flags) {
  driver::RecordSelection selection = {.models = ModelFilesFrom(flags), .cpus = GivenCpus(flags)};
  if (flags.threads_given) selection.threads = flags.threads;
  return selection;
}

Json RecordJson(const BestRecord& record) {
  return {{"key", record.slot.task},           {"cpu", record.slot.target},
          {"threads", record.slot.threads},    {"source", record.source_name()},
          {"measured_on", record.measured_on}, {"schedule", ToString(record.schedule)},
          {"best_us", record.best_us},         {"default_us", record.default_us},
          {"stale", record.stale()},           {"between", ToString(record.between)}};
}

std::string NoteOn(const BestRecord& record) {
  std::string note = record.stale() ? "stale " : "";
  if (record.stand_in()) absl::StrAppend(&note, "stand-in from ", Printable(record.measured_on));
  return note;
}

absl::Status ReportChanges(const char* verb, const absl::StatusOr<Log::Changes>& changes, const Flags& flags) {
  HONE_RETURN_IF_ERROR(changes.status());
  flags.json ? PrintJson({{"trials", changes->trials}, {"best", changes->best}})
             : Print(absl::StrCat(verb, " ", Count(changes->trials, "trial"), " and ",
                                  Count(changes->best, "best schedule"), ".\n"));
  return absl::OkStatus();
}

}  // namespace

absl::Status LogList(const Flags& flags) {
  HONE_ASSIGN_OR_RETURN(const std::vector<driver::ListedRecord> records,
                        driver::ListRecords(LogPathFrom(flags), SelectionFrom(flags), PrintNotices()));
  Json list = Json::array();
  Table table({"Task", "CPU", ">Threads", ">Trials", ">Default µs", ">Best µs", "Note"});
  for (const auto& [record, trials] : records) {
    list.push_back(RecordJson(record));
    list.back()["trials"] = trials;
    table.AddRow({Printable(record.slot.task), Printable(record.slot.target), absl::StrCat(record.slot.threads),
                  absl::StrCat(trials), Fixed(record.default_us, 2), Fixed(record.best_us, 2), NoteOn(record)});
  }
  flags.json ? PrintJson({{"tasks", list}})
             : Print(records.empty() ? "No schedules. `hone tune MODEL` finds some.\n" : table.ToString());
  return absl::OkStatus();
}

absl::Status LogLookup(const Flags& flags) {
  HONE_ASSIGN_OR_RETURN(const std::vector<driver::TargetChoices> choices,
                        driver::LookUpSchedules(ModelFileFrom(flags), CompileOptionsFrom(flags), PrintNotices()));
  Json list = Json::array();
  for (const auto& [target, tasks] : choices) {
    for (const TaskChoice& task : tasks) list.push_back(ChoiceJson(task, target));
  }
  PrintJson({{"threads", flags.threads}, {"tasks", list}});
  return absl::OkStatus();
}

absl::Status LogExport(const Flags& flags) {
  const driver::ExportOptions options = {
      .log = LogPathFrom(flags), .farm = GivenFarm(flags), .selection = SelectionFrom(flags), .output = flags.output};
  HONE_ASSIGN_OR_RETURN(const driver::ExportedLockFile exported, driver::ExportLockFile(options, PrintNotices()));
  if (flags.json) {
    Json list = Json::array();
    for (const BestRecord& record : exported.records) list.push_back(RecordJson(record));
    PrintJson({{"tasks", list}});
  } else if (flags.output) {
    Print(absl::StrCat("Wrote ", Count(std::ssize(exported.records), "schedule"), " to ", *flags.output, ".\n"));
  } else {
    Print(exported.text);
  }
  return absl::OkStatus();
}

absl::Status LogImport(const Flags& flags) {
  return ReportChanges("Took", driver::ImportLockFiles(LogPathFrom(flags), flags.files), flags);
}

absl::Status LogMerge(const Flags& flags) {
  return ReportChanges("Took", driver::MergeLogs(LogPathFrom(flags), flags.files, PrintNotices()), flags);
}

absl::Status LogPrune(const Flags& flags) {
  const Log::Pruning pruning = {.keep_trials = flags.keep, .stale = flags.stale};
  return ReportChanges("Dropped", driver::PruneLog(LogPathFrom(flags), pruning), flags);
}

absl::Status LogRetry(const Flags& flags) {
  return ReportChanges("Dropped", driver::ForgetFailures(LogPathFrom(flags)), flags);
}

}  // namespace hone::cli
