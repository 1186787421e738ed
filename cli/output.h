// How subcommands print.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "nlohmann/json_fwd.hpp"

namespace hone::cli {

using Json = nlohmann::ordered_json;

// To stdout.
void Print(const std::string& text);
void PrintJson(const Json& json);

// To stderr, after "hone: ", or to a listener for events.
void Notice(const std::string& message);
void Error(const absl::Status& status);

class Table {
 public:
  // A heading that starts with '>' stands over a column that is aligned to the right.
  explicit Table(const std::vector<std::string>& headings);
  void AddRow(std::vector<std::string> cells) { rows_.push_back(std::move(cells)); }
  // Besides the headings.
  bool has_rows() const { return rows_.size() > 1; }
  std::string ToString() const;

 private:
  std::vector<bool> right_aligned_;
  std::vector<std::vector<std::string>> rows_;
};

std::string Fixed(double value, int decimals);
std::string Percent(double share);
// "12.3 M".
std::string WithPrefix(double value);

}  // namespace hone::cli
