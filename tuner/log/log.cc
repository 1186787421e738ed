#include "tuner/log/log.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "src/base/statistics.h"
#include "src/base/text.h"
#include "src/records/implied_algorithm.h"
#include "src/runtime/pool.h"

namespace hone {
namespace {

constexpr std::array<const char*, 5> kPurposes = {"default", "search", "retime", "demotion", "disturbed"};

// Whether a lock file could hold it.
absl::Status CheckSound(const BestRecord& record) {
  HONE_RETURN_IF_ERROR(ParseKey(record.slot.task).status());
  const auto is_name = [](const std::string& text) {
    return !text.empty() && std::ranges::all_of(text, absl::ascii_isgraph);
  };
  const auto is_time = [](double us) { return std::isfinite(us) && us >= 0; };
  if (!is_name(record.slot.target) || !is_name(record.measured_on)) return Invalid("a CPU's name is damaged");
  if (record.slot.threads < 1 || record.slot.threads > runtime::kMaxThreads || record.generator < 1 ||
      !is_time(record.best_us) || !is_time(record.default_us))
    return Invalid("a number is out of range");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Log> Log::Open(const std::filesystem::path& path, LogAccess access) {
  HONE_ASSIGN_OR_RETURN(sqlite::Database database, OpenLogFile(path, access));
  return Log(std::move(database));
}

absl::StatusOr<int64_t> Log::AddTask(const std::string& key) {
  HONE_ASSIGN_OR_RETURN(const int64_t known, database_.Int("SELECT id FROM tasks WHERE key = ?", {key}));
  if (known != 0) return known;
  HONE_ASSIGN_OR_RETURN(const Task task, ParseKey(key));
  return database_.Int("INSERT INTO tasks (key, op, macs) VALUES (?, ?, ?) RETURNING id",
                       {key, OpName(task), Macs(task)});
}

absl::StatusOr<int64_t> Log::AddMachine(const v1::Machine& machine) {
  return database_.Int(
      "INSERT INTO machines (cpu, brand, host, cores, l1_bytes, l2_bytes, l3_bytes) VALUES (?, ?, ?, ?, ?, ?, ?) "
      "ON CONFLICT DO UPDATE SET cores = excluded.cores RETURNING id",
      {machine.cpu(), machine.brand(), machine.host(), int64_t{machine.cores()}, machine.l1_bytes(), machine.l2_bytes(),
       machine.l3_bytes()});
}

absl::Status Log::SetPeak(int64_t machine, const std::string& target, double macs_per_second) {
  // A neighbour on the core can halve the tiles' rate for seconds, and nothing can raise it.
  constexpr const char* kKeepHighest =
      "INSERT INTO peaks VALUES (?, ?, ?) ON CONFLICT DO UPDATE "
      "SET macs_per_second = max(macs_per_second, excluded.macs_per_second)";
  return database_.Execute(kKeepHighest, {machine, target, macs_per_second});
}

absl::Status Log::AddModel(const std::string& sha256, const std::string& inputs, const std::string& name,
                           const std::string& target, const std::vector<TaskUses>& tasks) {
  return database_.Transaction([&]() -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const int64_t model,
                          database_.Int("INSERT INTO models (sha256, inputs, name) VALUES (?, ?, ?) "
                                        "ON CONFLICT DO UPDATE SET name = excluded.name RETURNING id",
                                        {sha256, inputs, name}));
    HONE_RETURN_IF_ERROR(database_.Execute("DELETE FROM layers WHERE model_id = ? AND target = ?", {model, target}));
    for (const TaskUses& uses : tasks) {
      HONE_ASSIGN_OR_RETURN(const int64_t task, AddTask(uses.key));
      for (size_t i = 0; i < uses.layers.size(); ++i) {
        HONE_RETURN_IF_ERROR(database_.Execute("INSERT INTO layers VALUES (?, ?, ?, ?, ?)",
                                               {model, target, int64_t{uses.positions[i]}, uses.layers[i], task}));
      }
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<int64_t> Log::PutBest(const BestRecord& record, const std::string& condition) {
  HONE_ASSIGN_OR_RETURN(const int64_t task, AddTask(record.slot.task));
  HONE_ASSIGN_OR_RETURN(
      const int64_t row,
      database_.Int(
          "INSERT INTO best (task_id, target, threads, measured_on, schedule, best_us, default_us, generator) "
          "VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET schedule = excluded.schedule, "
          "best_us = excluded.best_us, default_us = excluded.default_us, generator = excluded.generator WHERE " +
              condition + " RETURNING id",
          {task, record.slot.target, record.slot.threads, record.measured_on, ToString(record.schedule), record.best_us,
           record.default_us, record.generator}));
  if (row == 0) return 0;
  HONE_RETURN_IF_ERROR(
      database_.Execute("INSERT OR REPLACE INTO best_between VALUES (?, ?)", {row, ToString(record.between)}));
  HONE_RETURN_IF_ERROR(database_.Execute("INSERT OR REPLACE INTO best_spreads VALUES (?, ?)", {row, record.spread}));
  const std::string values = record.values ? ToString(*record.values) : "";
  return database_.Change("INSERT OR REPLACE INTO best_values VALUES (?, ?)", {row, values});
}

absl::Status Log::AddTrials(int64_t machine, const std::string& llvm_version, const std::vector<TrialRecord>& trials,
                            const std::optional<BestRecord>& best) {
  return database_.Transaction([&]() -> absl::Status {
    for (const TrialRecord& trial : trials) {
      HONE_ASSIGN_OR_RETURN(const int64_t task, AddTask(trial.slot.task));
      const auto& samples = trial.measurement.samples_us();
      HONE_RETURN_IF_ERROR(database_.Execute(
          "INSERT INTO trials (uid, task_id, machine_id, target, threads, schedule, purpose, outcome, "
          "message, samples_us, median_us, "
          "relative, predicted, generator, llvm, created) "
          "VALUES (coalesce(nullif(?, 0), random()), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
          "(julianday() - 2440587.5) * 86400) ON CONFLICT (uid) DO NOTHING",
          {trial.uid, task, machine, trial.slot.target, trial.slot.threads, ToString(trial.schedule),
           std::string(kPurposes[trial.purpose]), OutcomeName(trial.measurement.outcome()), trial.measurement.message(),
           "[" + absl::StrJoin(samples, ",") + "]", samples.empty() ? std::nullopt : std::optional(Median(samples)),
           trial.relative, trial.predicted, int64_t{kGeneratorVersion}, llvm_version}));
    }
    return best ? PutBest(*best, "true").status() : absl::OkStatus();
  });
}

absl::StatusOr<std::vector<TrialRecord>> Log::Trials(const Slot& slot, const std::string& measured_on, int64_t limit) {
  std::vector<TrialRecord> trials;
  HONE_RETURN_IF_ERROR(database_.Query(
      absl::StrCat(
          "SELECT key, schedule, purpose, outcome, message, relative FROM trials JOIN tasks ON tasks.id = task_id "
          "JOIN machines ON machines.id = machine_id WHERE ",
          slot.task.empty() ? "?1 = '' AND purpose = 'search'" : "key = ?1",
          " AND target = ?2 AND threads = ?3 AND cpu = ?4 AND generator = ?5 ORDER BY trials.id DESC LIMIT ?6"),
      {slot.task, slot.target, slot.threads, measured_on, int64_t{kGeneratorVersion}, limit},
      [&](const sqlite::Row& row) {
        const absl::StatusOr<Schedule> schedule = ParseSchedule(row.Text(1));
        if (!schedule.ok()) return;  // The search can do without it.
        TrialRecord trial = {{row.Text(0), slot.target, slot.threads}, WithAlgorithm(row.Text(0), *schedule)};
        const auto* purpose = std::ranges::find(kPurposes, row.Text(2));
        trial.purpose = purpose == kPurposes.end() ? TrialRecord::kDefault
                                                   : static_cast<TrialRecord::Purpose>(purpose - kPurposes.begin());
        v1::Measurement::Outcome outcome = v1::Measurement::CRASH;
        v1::Measurement::Outcome_Parse(absl::AsciiStrToUpper(row.Text(3)), &outcome);
        trial.measurement.set_outcome(outcome);
        trial.measurement.set_message(row.Text(4));
        if (row.Real(5) > 0) trial.relative = row.Real(5);
        trials.push_back(std::move(trial));
      }));
  std::ranges::reverse(trials);
  return trials;
}

absl::StatusOr<std::vector<BestRecord>> Log::QueryBest(const std::string& condition, const sqlite::Values& parameters) {
  std::vector<BestRecord> records;
  const auto read = [&](const sqlite::Row& row) {
    const absl::StatusOr<Schedule> schedule = ParseSchedule(row.Text(4));
    const absl::StatusOr<Between> between = ParseBetween(row.Text(10));
    const Slot slot = {row.Text(0), row.Text(1), row.Int(2)};
    BestRecord record = {slot,
                         row.Text(3),
                         WithAlgorithm(slot.task, schedule.value_or(Schedule())),
                         row.Real(5),
                         row.Real(6),
                         row.Int(7),
                         KnownValues(row.Text(9)),
                         between.value_or(Between())};
    record.spread = row.Real(11);
    absl::Status sound = schedule.status();
    sound.Update(between.status());
    sound.Update(CheckSound(record));
    if (sound.ok()) {
      records.push_back(std::move(record));
    } else {
      unusable_.emplace(row.Int(8), sound.message());
    }
  };
  const std::string query =
      "SELECT key, target, threads, measured_on, schedule, best_us, default_us, generator, best.id, class, knobs, "
      "spread FROM best JOIN tasks ON tasks.id = task_id LEFT JOIN best_values ON best_values.best_id = best.id "
      "LEFT JOIN best_between ON best_between.best_id = best.id "
      "LEFT JOIN best_spreads ON best_spreads.best_id = best.id WHERE ";
  HONE_RETURN_IF_ERROR(database_.Query(query + condition + " ORDER BY best.id", parameters, read));
  return records;
}

absl::StatusOr<std::optional<BestRecord>> Log::Best(const Slot& slot, const std::string& measured_on) {
  HONE_ASSIGN_OR_RETURN(const std::vector<BestRecord> records,
                        QueryBest("key = ? AND target = ? AND threads = ? AND measured_on = ?",
                                  {slot.task, slot.target, slot.threads, measured_on}));
  return records.empty() ? std::nullopt : std::optional(records.front());
}

absl::StatusOr<std::vector<BestRecord>> Log::AllBest() { return QueryBest("true", {}); }

std::optional<std::string> Log::DescribeUnusable() const {
  if (unusable_.empty()) return std::nullopt;
  return absl::StrCat("passing over ", Count(std::ssize(unusable_), "best schedule"), " in the log, such as row ",
                      unusable_.begin()->first, ": ", unusable_.begin()->second, ". Tuning finds new ones");
}

absl::StatusOr<std::string> Log::FirstToMeasure(const std::string& target, int64_t threads) {
  HONE_ASSIGN_OR_RETURN(
      const std::vector<BestRecord> records,
      QueryBest("best.id = (SELECT min(id) FROM best WHERE target = ? AND threads = ? AND generator = ?)",
                {target, threads, int64_t{kGeneratorVersion}}));
  return records.empty() ? "" : records.front().measured_on;
}

absl::StatusOr<std::map<std::string, v1::Machine>> Log::Machines() {
  std::map<std::string, v1::Machine> machines;
  HONE_RETURN_IF_ERROR(database_.Query("SELECT cpu, l1_bytes, l2_bytes, l3_bytes FROM machines ORDER BY id", {},
                                       [&](const sqlite::Row& row) {
                                         v1::Machine& machine = machines[row.Text(0)];
                                         machine.set_cpu(row.Text(0));
                                         machine.set_l1_bytes(row.Int(1));
                                         machine.set_l2_bytes(row.Int(2));
                                         machine.set_l3_bytes(row.Int(3));
                                       }));
  return machines;
}

absl::StatusOr<std::map<Slot, int64_t>> Log::CountSearchTrials() {
  return database_.Collect<std::map<Slot, int64_t>>(
      "SELECT key, target, threads, count(*) FROM trials JOIN tasks ON tasks.id = task_id WHERE "
      "purpose = 'search' GROUP BY task_id, target, threads",
      {}, [](const sqlite::Row& row) { return std::pair(Slot{row.Text(0), row.Text(1), row.Int(2)}, row.Int(3)); });
}

}  // namespace hone
