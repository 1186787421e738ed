// A thin owner of SQLite's handles that speaks absl::Status.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "src/base/status.h"

struct sqlite3;
struct sqlite3_stmt;

namespace hone::sqlite {

// A parameter. An empty optional is NULL.
using Value = std::variant<int64_t, double, std::string, std::optional<double>>;
using Values = std::vector<Value>;

// The current row of a query. NULL reads as 0 or "".
class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
  int64_t Int(int column) const;
  double Real(int column) const;
  std::string Text(int column) const;

 private:
  sqlite3_stmt* statement_;
};

// Used by one thread at a time. Waits for other processes that hold the file.
class Database {
 public:
  // `flags` are sqlite3_open_v2's. `name` stands for the file in messages.
  static absl::StatusOr<Database> Open(const std::string& uri, int flags, const std::string& name);

  const std::string& uri() const { return uri_; }

  // Several statements, without parameters or results.
  absl::Status Script(const std::string& sql);
  // The others take one statement.
  absl::Status Query(const std::string& sql, const Values& parameters, const std::function<void(const Row&)>& on_row);
  absl::Status Execute(const std::string& sql, const Values& parameters) { return Int(sql, parameters).status(); }
  // A vector or a map of what `read` makes of each row.
  template <typename Container>
  absl::StatusOr<Container> Collect(const std::string& sql, const Values& parameters,
                                    const std::function<typename Container::value_type(const Row&)>& read) {
    Container all;
    HONE_RETURN_IF_ERROR(Query(sql, parameters, [&](const Row& row) { all.insert(all.end(), read(row)); }));
    return all;
  }
  // Gives the number of rows that changed.
  absl::StatusOr<int64_t> Change(const std::string& sql, const Values& parameters = {});
  // The first column of the first row, or 0.
  absl::StatusOr<int64_t> Int(const std::string& sql, const Values& parameters = {});
  // Takes the write lock, and commits only if `body` succeeds. Inside another transaction it is a part of that one.
  absl::Status Transaction(const std::function<absl::Status()>& body);

 private:
  struct Close {
    void operator()(sqlite3* handle) const;
    void operator()(sqlite3_stmt* statement) const;
  };
  using Statement = std::unique_ptr<sqlite3_stmt, Close>;
  // DataLoss if the file is no database or is damaged, and Unavailable if it is locked.
  absl::Status LastError() const;

  std::unique_ptr<sqlite3, Close> handle_;
  std::map<std::string, Statement> statements_;  // By their text.
  std::string uri_;
  std::string name_;
};

}  // namespace hone::sqlite
