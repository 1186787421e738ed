#include "tuner/log/sqlite.h"

#include <sqlite3.h>

#include <filesystem>

namespace hone::sqlite {
namespace {

constexpr int kBusyMilliseconds = 60'000;

int Bind(sqlite3_stmt* statement, int index, const Value& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) return sqlite3_bind_int64(statement, index, *integer);
  if (const auto* text = std::get_if<std::string>(&value))
    return sqlite3_bind_text64(statement, index, text->data(), text->size(), nullptr, SQLITE_UTF8);
  const std::optional<double> real =
      std::holds_alternative<double>(value) ? std::get<double>(value) : std::get<std::optional<double>>(value);
  return real ? sqlite3_bind_double(statement, index, *real) : sqlite3_bind_null(statement, index);
}

// SQLite calls a full disk an I/O error, or a file that it cannot open, depending on where it finds out.
std::string DescribeFullDisk(int code, const std::string& file) {
  constexpr uintmax_t kLeastUsefulBytes = 64 << 10;
  if (code != SQLITE_FULL && code != SQLITE_IOERR && code != SQLITE_CANTOPEN) return "";
  std::error_code ignored;
  const std::filesystem::path folder = std::filesystem::absolute(file, ignored).parent_path();
  if (code != SQLITE_FULL && std::filesystem::space(folder, ignored).available >= kLeastUsefulBytes) return "";
  return absl::StrCat(". The disk of the folder '", folder.string(),
                      "' is full; make room there. The results so far are kept");
}

}  // namespace

int64_t Row::Int(int column) const { return sqlite3_column_int64(statement_, column); }
double Row::Real(int column) const { return sqlite3_column_double(statement_, column); }

std::string Row::Text(int column) const {
  const unsigned char* text = sqlite3_column_text(statement_, column);
  return text == nullptr ? ""
                         : std::string(reinterpret_cast<const char*>(text), sqlite3_column_bytes(statement_, column));
}

void Database::Close::operator()(sqlite3* handle) const { sqlite3_close_v2(handle); }
void Database::Close::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

absl::Status Database::LastError() const {
  const int code = sqlite3_errcode(handle_.get());
  const absl::StatusCode kind = code == SQLITE_NOTADB || code == SQLITE_CORRUPT ? absl::StatusCode::kDataLoss
                                : code == SQLITE_BUSY                           ? absl::StatusCode::kUnavailable
                                                                                : absl::StatusCode::kFailedPrecondition;
  return absl::Status(
      kind, absl::StrCat("log '", name_, "': ", sqlite3_errmsg(handle_.get()), DescribeFullDisk(code, name_)));
}

absl::StatusOr<Database> Database::Open(const std::string& uri, int flags, const std::string& name) {
  sqlite3* handle = nullptr;
  const int code = sqlite3_open_v2(uri.c_str(), &handle, flags | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr);
  Database database;
  database.handle_.reset(handle);
  database.uri_ = uri;
  database.name_ = name;
  if (code != SQLITE_OK) return database.LastError();
  sqlite3_busy_timeout(handle, kBusyMilliseconds);
  int64_t any_size = INT64_MAX;  // One in memory would stop at 1 GiB.
  sqlite3_file_control(handle, "main", SQLITE_FCNTL_SIZE_LIMIT, &any_size);
  // Or sorting and pruning would depend on the room in TMPDIR.
  HONE_RETURN_IF_ERROR(database.Script("PRAGMA temp_store = MEMORY"));
  return database;
}

absl::Status Database::Script(const std::string& sql) {
  return sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK ? absl::OkStatus()
                                                                                          : LastError();
}

absl::Status Database::Query(const std::string& sql, const Values& parameters,
                             const std::function<void(const Row&)>& on_row) {
  // Out of the cache while it runs, because `on_row` may make the same query.
  Statement statement = std::move(statements_[sql]);
  sqlite3_stmt* raw = statement.get();
  int code = raw != nullptr ? SQLITE_OK : sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &raw, nullptr);
  if (statement == nullptr) statement.reset(raw);
  for (int i = 0; i < std::ssize(parameters) && code == SQLITE_OK; ++i) code = Bind(raw, i + 1, parameters[i]);
  if (code != SQLITE_OK) return LastError();
  while ((code = sqlite3_step(raw)) == SQLITE_ROW) on_row(Row(raw));
  if (code != SQLITE_DONE) return LastError();
  sqlite3_reset(raw);
  statements_[sql] = std::move(statement);
  return absl::OkStatus();
}

absl::StatusOr<int64_t> Database::Change(const std::string& sql, const Values& parameters) {
  HONE_RETURN_IF_ERROR(Execute(sql, parameters));
  return sqlite3_changes64(handle_.get());
}

absl::StatusOr<int64_t> Database::Int(const std::string& sql, const Values& parameters) {
  std::optional<int64_t> first;
  HONE_RETURN_IF_ERROR(Query(sql, parameters, [&](const Row& row) { first = first.value_or(row.Int(0)); }));
  return first.value_or(0);
}

absl::Status Database::Transaction(const std::function<absl::Status()>& body) {
  if (sqlite3_get_autocommit(handle_.get()) == 0) return body();
  HONE_RETURN_IF_ERROR(Script("BEGIN IMMEDIATE"));
  absl::Status status = body();
  if (status.ok()) status = Script("COMMIT");
  if (!status.ok()) Script("ROLLBACK").IgnoreError();
  return status;
}

}  // namespace hone::sqlite
