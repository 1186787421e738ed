// Log's import, merge and prune.
#include "tuner/log/log.h"
#include "tuner/log/log_file.h"

namespace hone {
namespace {

// Ids differ between logs, so rows are matched by what they say.
constexpr const char* kCopyAllButTrials = R"sql(
INSERT OR IGNORE INTO main.tasks (key, op, macs) SELECT key, op, macs FROM other.tasks;
INSERT OR IGNORE INTO main.machines (cpu, brand, host, cores, l1_bytes, l2_bytes, l3_bytes)
  SELECT cpu, brand, host, cores, l1_bytes, l2_bytes, l3_bytes FROM other.machines;
INSERT OR IGNORE INTO main.models (sha256, inputs, name) SELECT sha256, inputs, name FROM other.models;
CREATE TEMP TABLE task_ids AS
  SELECT theirs.id AS task_id, ours.id AS our_task FROM other.tasks theirs JOIN main.tasks ours USING (key);
CREATE TEMP TABLE machine_ids AS
  SELECT theirs.id AS machine_id, ours.id AS our_machine FROM other.machines theirs JOIN main.machines ours USING (cpu, brand, host);
CREATE TEMP TABLE model_ids AS
  SELECT theirs.id AS model_id, ours.id AS our_model FROM other.models theirs JOIN main.models ours USING (sha256, inputs);
INSERT OR IGNORE INTO main.peaks SELECT our_machine, target, macs_per_second FROM other.peaks JOIN machine_ids USING (machine_id);
INSERT OR IGNORE INTO main.layers
  SELECT our_model, target, position, layers.name, our_task FROM other.layers JOIN task_ids USING (task_id) JOIN model_ids USING (model_id);
)sql";

constexpr const char* kCopyTrials = R"sql(
INSERT OR IGNORE INTO main.trials (uid, task_id, machine_id, target, threads, schedule, purpose, outcome, message, samples_us,
                                   median_us, relative, predicted, generator, llvm, created)
  SELECT uid, our_task, our_machine, target, threads, schedule, purpose, outcome, message, samples_us,
         median_us, relative, predicted, generator, llvm, created
  FROM other.trials JOIN task_ids USING (task_id) JOIN machine_ids USING (machine_id) ORDER BY id
)sql";

// Of two times, the later stays.
constexpr const char* kCopyModelTimes = R"sql(
INSERT INTO main.model_times
  SELECT our_model, target, threads, measured_on, schedules, default_us, tuned_us, created FROM other.model_times JOIN model_ids USING (model_id) WHERE true
  ON CONFLICT DO UPDATE SET (schedules, default_us, tuned_us, created) =
    (excluded.schedules, excluded.default_us, excluded.tuned_us, excluded.created) WHERE excluded.created > created
)sql";

// Before the times are copied, since one of each two then goes.
constexpr const char* kKeepEarlierTimes = R"sql(
INSERT OR IGNORE INTO main.model_history SELECT model_id, target, threads, measured_on, created, tuned_us FROM main.model_times;
INSERT OR IGNORE INTO main.model_history SELECT our_model, target, threads, measured_on, created, tuned_us FROM other.model_times JOIN model_ids USING (model_id);
)sql";

constexpr const char* kCopyModelDetails = R"sql(
INSERT OR IGNORE INTO main.model_history SELECT our_model, target, threads, measured_on, created, tuned_us FROM other.model_history JOIN model_ids USING (model_id);
INSERT OR IGNORE INTO main.model_layers
  SELECT our_model, target, threads, measured_on, created, position, model_layers.name, kernel, algorithm, share
  FROM other.model_layers JOIN model_ids USING (model_id);
)sql";

constexpr const char* kCopyModelSpreads = R"sql(
INSERT OR IGNORE INTO main.model_spreads
  SELECT our_model, target, threads, measured_on, created, spread FROM other.model_spreads JOIN model_ids USING (model_id)
)sql";

constexpr const char* kCopyLoadTimes = R"sql(
INSERT OR IGNORE INTO main.questions
  SELECT uid, our_model, latency_us, size_flags, created FROM other.questions JOIN model_ids USING (model_id);
INSERT OR IGNORE INTO main.prices SELECT * FROM other.prices;
INSERT OR IGNORE INTO main.load_times SELECT * FROM other.load_times;
)sql";

constexpr const char* kIsNewerOrGainsMore = R"sql(
excluded.generator > generator OR (excluded.generator = generator AND excluded.best_us * default_us < best_us * excluded.default_us)
)sql";

constexpr const char* kPruneTrials = R"sql(
DELETE FROM trials WHERE purpose != 'demotion' AND id NOT IN (
  SELECT id FROM (
    SELECT trials.id, row_number() OVER (PARTITION BY task_id, target, threads, cpu, generator ORDER BY relative) AS place
    FROM trials JOIN machines ON machines.id = machine_id WHERE relative IS NOT NULL AND purpose = 'search')
  WHERE place <= ?)
)sql";

}  // namespace

absl::StatusOr<int64_t> Log::OfferBest(const std::vector<BestRecord>& records) {
  int64_t changed = 0;
  for (const BestRecord& record : records) {
    HONE_ASSIGN_OR_RETURN(const std::optional<BestRecord> ours, Best(record.slot, record.measured_on));
    const bool is_known =
        ours && ours->generator == record.generator && ToString(ours->schedule) == ToString(record.schedule);
    // Other times for the same schedule are only noise, but choices between layers would be new.
    if (is_known && (ours->between.ByteSizeLong() > 0 || record.between.ByteSizeLong() == 0)) continue;
    HONE_ASSIGN_OR_RETURN(const int64_t rows, PutBest(record, is_known ? "true" : kIsNewerOrGainsMore));
    changed += rows;
  }
  return changed;
}

absl::StatusOr<Log::Changes> Log::Import(const std::vector<BestRecord>& records) {
  Changes changes;
  HONE_RETURN_IF_ERROR(database_.Transaction([&]() -> absl::Status {
    HONE_ASSIGN_OR_RETURN(changes.best, OfferBest(records));
    return absl::OkStatus();
  }));
  return changes;
}

absl::StatusOr<Log::Changes> Log::Merge(const std::filesystem::path& other) {
  HONE_ASSIGN_OR_RETURN(Log source, Open(other, LogAccess::kRead));
  HONE_ASSIGN_OR_RETURN(const std::vector<BestRecord> records, source.AllBest());
  HONE_ASSIGN_OR_RETURN(const int64_t tasks, source.database_.Int("SELECT count(*) FROM tasks"));
  // Earlier versions lack these tables.
  HONE_ASSIGN_OR_RETURN(
      const int64_t details,
      source.database_.Int("SELECT (SELECT count(*) FROM model_history) + (SELECT count(*) FROM model_layers)"));
  HONE_ASSIGN_OR_RETURN(const int64_t model_times, source.database_.Int("SELECT count(*) FROM model_times"));
  HONE_ASSIGN_OR_RETURN(const int64_t spreads, source.database_.Int("SELECT count(*) FROM model_spreads"));
  HONE_ASSIGN_OR_RETURN(const int64_t questions, source.database_.Int("SELECT count(*) FROM questions"));
  HONE_ASSIGN_OR_RETURN(const int64_t is_this_log,
                        database_.Int("SELECT count(*) FROM pragma_database_list WHERE file = ?",
                                      {std::filesystem::weakly_canonical(other).string()}));
  Changes changes;
  if (tasks + questions == 0 || is_this_log != 0) return changes;
  HONE_RETURN_IF_ERROR(database_.Change("ATTACH ? AS other", {ReadOnlyUri(source.database_)}).status());
  absl::Status status = database_.Transaction([&]() -> absl::Status {
    HONE_RETURN_IF_ERROR(database_.Script(kCopyAllButTrials));
    HONE_ASSIGN_OR_RETURN(changes.trials, database_.Change(kCopyTrials));
    if (model_times > 0) HONE_RETURN_IF_ERROR(database_.Script(absl::StrCat(kKeepEarlierTimes, kCopyModelTimes)));
    if (details > 0) HONE_RETURN_IF_ERROR(database_.Script(kCopyModelDetails));
    if (spreads > 0) HONE_RETURN_IF_ERROR(database_.Script(kCopyModelSpreads));
    if (questions > 0) HONE_RETURN_IF_ERROR(database_.Script(kCopyLoadTimes));
    HONE_RETURN_IF_ERROR(DropOutdatedLayers());
    HONE_ASSIGN_OR_RETURN(changes.best, OfferBest(records));
    return database_.Script("DROP TABLE task_ids; DROP TABLE machine_ids; DROP TABLE model_ids");
  });
  status.Update(database_.Script("DETACH other"));
  if (!status.ok()) return status;
  return changes;
}

absl::StatusOr<Log::Changes> Log::ForgetFailures() {
  HONE_ASSIGN_OR_RETURN(const int64_t trials, database_.Change("DELETE FROM trials WHERE outcome != 'ok'"));
  return Changes{.trials = trials};
}

absl::StatusOr<Log::Changes> Log::Prune(const Pruning& pruning) {
  Changes changes;
  HONE_RETURN_IF_ERROR(database_.Transaction([&]() -> absl::Status {
    HONE_ASSIGN_OR_RETURN(changes.trials, database_.Change(kPruneTrials, {pruning.keep_trials}));
    if (!pruning.stale) return absl::OkStatus();
    HONE_ASSIGN_OR_RETURN(const int64_t stale_trials,
                          database_.Change("DELETE FROM trials WHERE generator < ?", {int64_t{kGeneratorVersion}}));
    changes.trials += stale_trials;
    HONE_ASSIGN_OR_RETURN(changes.best,
                          database_.Change("DELETE FROM best WHERE generator < ?", {int64_t{kGeneratorVersion}}));
    return database_.Script(
        "DELETE FROM best_values WHERE best_id NOT IN (SELECT id FROM best);"
        "DELETE FROM best_spreads WHERE best_id NOT IN (SELECT id FROM best);"
        "DELETE FROM best_between WHERE best_id NOT IN (SELECT id FROM best)");
  }));
  HONE_RETURN_IF_ERROR(database_.Script("VACUUM"));
  return changes;
}

}  // namespace hone
