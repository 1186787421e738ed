#include "tuner/log/schema.h"

#include <sqlite3.h>

#include <array>

#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "tuner/log/log_file.h"

namespace hone {
namespace {

constexpr int64_t kApplicationId = 0x686F6E65;  // "hone"

// Entry i takes a log from version i to version i + 1. Released entries never change. Those after the first only add
// tables, which is what lets an old log be read as it is.
constexpr std::array<const char*, 6> kMigrations = {R"sql(
CREATE TABLE tasks (
  id INTEGER PRIMARY KEY,
  key TEXT NOT NULL UNIQUE,
  op TEXT NOT NULL,
  macs INTEGER NOT NULL
);
CREATE TABLE machines (
  id INTEGER PRIMARY KEY,
  cpu TEXT NOT NULL,
  brand TEXT NOT NULL,
  host TEXT NOT NULL,
  cores INTEGER NOT NULL,
  l1_bytes INTEGER NOT NULL,
  l2_bytes INTEGER NOT NULL,
  l3_bytes INTEGER NOT NULL,
  UNIQUE (cpu, brand, host)
);
CREATE TABLE peaks (
  machine_id INTEGER NOT NULL REFERENCES machines,
  target TEXT NOT NULL,
  macs_per_second REAL NOT NULL,
  PRIMARY KEY (machine_id, target)
);
CREATE TABLE trials (
  id INTEGER PRIMARY KEY,
  uid INTEGER NOT NULL UNIQUE,
  task_id INTEGER NOT NULL REFERENCES tasks,
  machine_id INTEGER NOT NULL REFERENCES machines,
  target TEXT NOT NULL,
  threads INTEGER NOT NULL,
  schedule TEXT NOT NULL,
  purpose TEXT NOT NULL,
  outcome TEXT NOT NULL,
  message TEXT NOT NULL,
  samples_us TEXT NOT NULL,
  median_us REAL,
  relative REAL,
  predicted REAL,
  generator INTEGER NOT NULL,
  llvm TEXT NOT NULL,
  created REAL NOT NULL
);
CREATE INDEX trials_by_task ON trials (task_id, target, threads);
CREATE TABLE best (
  id INTEGER PRIMARY KEY,
  task_id INTEGER NOT NULL REFERENCES tasks,
  target TEXT NOT NULL,
  threads INTEGER NOT NULL,
  measured_on TEXT NOT NULL,
  schedule TEXT NOT NULL,
  best_us REAL NOT NULL,
  default_us REAL NOT NULL,
  generator INTEGER NOT NULL,
  UNIQUE (task_id, target, threads, measured_on)
);
CREATE TABLE models (
  id INTEGER PRIMARY KEY,
  sha256 TEXT NOT NULL,
  inputs TEXT NOT NULL,
  name TEXT NOT NULL,
  UNIQUE (sha256, inputs)
);
CREATE TABLE layers (
  model_id INTEGER NOT NULL REFERENCES models,
  target TEXT NOT NULL,
  position INTEGER NOT NULL,
  name TEXT NOT NULL,
  task_id INTEGER NOT NULL REFERENCES tasks,
  PRIMARY KEY (model_id, target, position)
);
)sql",
                                                    R"sql(
CREATE TABLE jobs (
  id INTEGER PRIMARY KEY,
  ended INTEGER NOT NULL,
  status BLOB NOT NULL,
  spec BLOB NOT NULL
);
CREATE TABLE model_times (
  model_id INTEGER NOT NULL REFERENCES models,
  target TEXT NOT NULL,
  threads INTEGER NOT NULL,
  measured_on TEXT NOT NULL,
  schedules TEXT NOT NULL,
  default_us REAL NOT NULL,
  tuned_us REAL NOT NULL,
  created REAL NOT NULL,
  PRIMARY KEY (model_id, target, threads, measured_on)
);
)sql",
                                                    R"sql(
CREATE TABLE best_values (
  best_id INTEGER PRIMARY KEY,
  class TEXT NOT NULL
);
)sql",
                                                    R"sql(
CREATE TABLE model_history (
  model_id INTEGER NOT NULL REFERENCES models,
  target TEXT NOT NULL,
  threads INTEGER NOT NULL,
  measured_on TEXT NOT NULL,
  created REAL NOT NULL,
  tuned_us REAL NOT NULL,
  PRIMARY KEY (model_id, target, threads, measured_on, created)
);
CREATE TABLE model_layers (
  model_id INTEGER NOT NULL REFERENCES models,
  target TEXT NOT NULL,
  threads INTEGER NOT NULL,
  measured_on TEXT NOT NULL,
  created REAL NOT NULL,
  position INTEGER NOT NULL,
  name TEXT NOT NULL,
  kernel TEXT NOT NULL,
  algorithm TEXT NOT NULL,
  share REAL NOT NULL,
  PRIMARY KEY (model_id, target, threads, measured_on, created, position)
);
)sql",
                                                    R"sql(
CREATE TABLE best_between (
  best_id INTEGER PRIMARY KEY,
  knobs TEXT NOT NULL
);
)sql",
                                                    R"sql(
CREATE TABLE best_spreads (
  best_id INTEGER PRIMARY KEY,
  spread REAL NOT NULL
);
CREATE TABLE model_spreads (
  model_id INTEGER NOT NULL REFERENCES models,
  target TEXT NOT NULL,
  threads INTEGER NOT NULL,
  measured_on TEXT NOT NULL,
  created REAL NOT NULL,
  spread REAL NOT NULL,
  PRIMARY KEY (model_id, target, threads, measured_on, created)
);
CREATE TABLE questions (
  uid INTEGER PRIMARY KEY,
  model_id INTEGER NOT NULL REFERENCES models,
  latency_us REAL NOT NULL,
  size_flags TEXT NOT NULL,
  created REAL NOT NULL
);
CREATE TABLE prices (
  question INTEGER NOT NULL REFERENCES questions,
  position INTEGER NOT NULL,
  name TEXT NOT NULL,
  cpu TEXT NOT NULL,
  cores INTEGER NOT NULL,
  price REAL NOT NULL,
  PRIMARY KEY (question, position)
);
CREATE TABLE load_times (
  question INTEGER NOT NULL REFERENCES questions,
  target TEXT NOT NULL,
  measured_on TEXT NOT NULL,
  cores INTEGER NOT NULL,
  position INTEGER NOT NULL,
  instances INTEGER NOT NULL,
  threads INTEGER NOT NULL,
  batch INTEGER NOT NULL,
  thorough INTEGER NOT NULL,
  failure TEXT NOT NULL,
  inferences_per_second REAL NOT NULL,
  median_us REAL NOT NULL,
  p99_us REAL NOT NULL,
  runs INTEGER NOT NULL,
  created REAL NOT NULL,
  PRIMARY KEY (question, target, measured_on, cores, position)
);
)sql"};
constexpr int64_t kVersion = kMigrations.size();

// They only make reading faster, so an old log is read without them.
constexpr const char* kIndexes = R"sql(
CREATE INDEX IF NOT EXISTS trials_by_kind ON trials (task_id, target, threads, purpose, outcome);
)sql";

absl::Status NoLog(const std::string& name) {
  return Invalid("'", name, "' is not a hone log, or is damaged. It was left untouched; name another file with --db");
}

// 0 for a file with nothing in it yet.
absl::StatusOr<int64_t> CheckedVersion(sqlite::Database& database, const std::string& name) {
  int64_t id = 0;
  int64_t version = 0;
  int64_t tables = 0;
  const absl::Status status = database.Query(
      "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, "
      "pragma_user_version",
      {},
      [&](const sqlite::Row& row) { std::tie(id, version, tables) = std::tuple(row.Int(0), row.Int(1), row.Int(2)); });
  if (!status.ok() && !absl::IsDataLoss(status)) return status;
  if (status.ok() && id == 0 && version == 0 && tables == 0) return 0;
  if (!status.ok() || id != kApplicationId || version < 1) return NoLog(name);
  if (version > kVersion) {
    return Invalid("'", name, "' is a log of version ", version, ", from a newer hone; this one reads up to version ",
                   kVersion, ". It was left untouched; upgrade hone, or name another file with --db");
  }
  return version;
}

absl::Status Migrate(sqlite::Database& database, const std::string& name) {
  return database.Transaction([&]() -> absl::Status {
    HONE_ASSIGN_OR_RETURN(int64_t version, CheckedVersion(database, name));  // Another process may have been first.
    for (; version < kVersion; ++version) HONE_RETURN_IF_ERROR(database.Script(kMigrations[version]));
    HONE_RETURN_IF_ERROR(database.Script(kIndexes));
    return database.Script(
        absl::StrCat("PRAGMA application_id = ", kApplicationId, "; PRAGMA user_version = ", kVersion));
  });
}

// Leaves the file alone, which may be read-only or still in use by an older hone.
absl::Status StandInForNewTables(sqlite::Database& database, int64_t version) {
  for (; version < kVersion; ++version)
    HONE_RETURN_IF_ERROR(
        database.Script(absl::StrReplaceAll(kMigrations[version], {{"CREATE TABLE", "CREATE TEMP TABLE"}})));
  return absl::OkStatus();
}

// With a write-ahead log, a commit survives the process without waiting for the disk, and readers block nobody.
absl::Status UseWriteAheadLog(sqlite::Database& database) {
  constexpr int kAttempts = 200;  // SQLite does not wait for its lock here.
  absl::Status status;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    status = database.Script("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
    if (!absl::IsUnavailable(status)) break;
    absl::SleepFor(absl::Milliseconds(10));
  }
  return status;
}

}  // namespace

absl::StatusOr<sqlite::Database> OpenLogFile(const std::filesystem::path& path, LogAccess access) {
  const std::string name = path.string();
  std::error_code ignored;
  if (access != LogAccess::kCreate && !std::filesystem::exists(path, ignored)) {
    return absl::NotFoundError(
        absl::StrCat("there is no log '", name, "'. `hone tune MODEL` makes one, and --db names another"));
  }
  // SQLite takes a file shorter than its header for an empty database, and would write over it.
  constexpr uintmax_t kHeaderBytes = 100;
  if (const uintmax_t size = std::filesystem::file_size(path, ignored); size > 0 && size < kHeaderBytes) {
    return Invalid("'", name, "' is not a hone log. It was left untouched; name another file with --db");
  }
  if (access == LogAccess::kCreate && path.has_parent_path())
    std::filesystem::create_directories(path.parent_path(), ignored);
  absl::StatusOr<sqlite::Database> opened = access == LogAccess::kRead ? OpenForReading(path) : OpenForWriting(path);
  if (absl::IsDataLoss(opened.status())) return NoLog(name);
  HONE_ASSIGN_OR_RETURN(sqlite::Database database, std::move(opened));
  HONE_ASSIGN_OR_RETURN(const int64_t version, CheckedVersion(database, name));
  if (access == LogAccess::kRead && version == 0) {
    HONE_ASSIGN_OR_RETURN(database, sqlite::Database::Open(":memory:", SQLITE_OPEN_READWRITE, name));
  }
  if (version < kVersion)
    HONE_RETURN_IF_ERROR(access == LogAccess::kRead && version > 0 ? StandInForNewTables(database, version)
                                                                   : Migrate(database, name));
  HONE_RETURN_IF_ERROR(access == LogAccess::kRead ? database.Script("PRAGMA query_only = ON")
                                                  : UseWriteAheadLog(database));
  return database;
}

}  // namespace hone
