// Log's times of built models.
#include "absl/strings/str_split.h"
#include "tuner/log/log.h"

namespace hone {
namespace {

// Its parameters are the first five.
constexpr const char* kTimeOfSlot =
    " FROM model_times LEFT JOIN model_spreads USING (model_id, target, threads, measured_on, created) "
    "JOIN models ON models.id = model_id "
    "WHERE sha256 = ?1 AND inputs = ?2 AND target = ?3 AND threads = ?4 AND measured_on = ?5";

sqlite::Values ParametersOf(const ModelSlot& slot, const sqlite::Values& more = {}) {
  sqlite::Values all = {slot.sha256, slot.inputs, slot.target, slot.threads, slot.measured_on};
  all.insert(all.end(), more.begin(), more.end());
  return all;
}

// The column `schedules` holds the digest, and may have one word after it. Only this word means anything.
constexpr const char* kBrief = "brief";

std::string SchedulesColumn(const ModelTime& time) {
  return time.brief ? absl::StrCat(time.schedules, " ", kBrief) : time.schedules;
}

}  // namespace

ModelTime Log::ReadModelTime(const ModelSlot& slot, const sqlite::Row& row) {
  const std::string column = row.Text(0);
  const std::pair<std::string, std::string> words = absl::StrSplit(column, ' ');
  return {.slot = slot,
          .schedules = words.first,
          .default_us = row.Real(1),
          .tuned_us = row.Real(2),
          .brief = words.second == kBrief,
          .spread = row.Real(3)};
}

absl::Status Log::DropOutdatedLayers() {
  return database_.Script(
      "DELETE FROM model_layers WHERE (model_id, target, threads, measured_on, created) NOT IN "
      "(SELECT model_id, target, threads, measured_on, created FROM model_times)");
}

// The time has just been stored.
absl::Status Log::AddLayers(const ModelTime& time) {
  HONE_RETURN_IF_ERROR(DropOutdatedLayers());
  const std::string insert = absl::StrCat(
      "INSERT OR REPLACE INTO model_layers SELECT model_id, target, threads, measured_on, created, ?6, ?7, ?8, ?9, ?10",
      kTimeOfSlot);
  for (int64_t position = 0; position < std::ssize(time.layers); ++position) {
    const LayerShare& layer = time.layers[position];
    const sqlite::Values row = {position, layer.name, layer.kernel, layer.algorithm, layer.share};
    HONE_RETURN_IF_ERROR(database_.Execute(insert, ParametersOf(time.slot, row)));
  }
  return absl::OkStatus();
}

absl::Status Log::AddModelTime(const v1::Machine& machine, const std::string& llvm_version, const ModelTime& time,
                               const std::vector<Demotion>& demotions) {
  const ModelSlot& slot = time.slot;
  return database_.Transaction([&]() -> absl::Status {
    const std::string keep_earlier = absl::StrCat(
        "INSERT OR IGNORE INTO model_history SELECT model_id, target, threads, measured_on, created, tuned_us",
        kTimeOfSlot);
    HONE_RETURN_IF_ERROR(database_.Execute(keep_earlier, ParametersOf(slot)));
    HONE_ASSIGN_OR_RETURN(
        const int64_t rows,
        database_.Change(
            "INSERT OR REPLACE INTO model_times SELECT id, ?, ?, ?, ?, ?, ?, (julianday() - 2440587.5) * 86400 "
            "FROM models WHERE sha256 = ? AND inputs = ?",
            {slot.target, slot.threads, slot.measured_on, SchedulesColumn(time), time.default_us, time.tuned_us,
             slot.sha256, slot.inputs}));
    if (rows == 0) return absl::NotFoundError("the log does not know the model");
    const std::string add_spread = absl::StrCat(
        "INSERT OR REPLACE INTO model_spreads SELECT model_id, target, threads, measured_on, created, ?6", kTimeOfSlot);
    HONE_RETURN_IF_ERROR(database_.Execute(add_spread, ParametersOf(slot, {time.spread})));
    HONE_RETURN_IF_ERROR(AddLayers(time));
    for (const Demotion& demotion : demotions) {
      HONE_ASSIGN_OR_RETURN(std::optional<BestRecord> best, Best(demotion.slot, slot.measured_on));
      if (!best || ToString(best->schedule) != ToString(demotion.schedule)) continue;
      demotion.ApplyTo(*best);
      HONE_ASSIGN_OR_RETURN(const int64_t machine_id, AddMachine(machine));
      const TrialRecord trial = {demotion.slot, demotion.schedule, TrialRecord::kDemotion, {}, demotion.relative};
      HONE_RETURN_IF_ERROR(AddTrials(machine_id, llvm_version, {trial}, best));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<std::optional<ModelTime>> Log::FindModelTime(const ModelSlot& slot) {
  std::optional<ModelTime> time;
  HONE_RETURN_IF_ERROR(database_.Query(absl::StrCat("SELECT schedules, default_us, tuned_us, spread", kTimeOfSlot),
                                       ParametersOf(slot),
                                       [&](const sqlite::Row& row) { time = ReadModelTime(slot, row); }));
  return time;
}

}  // namespace hone
