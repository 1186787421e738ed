#include "cli/output.h"

#include <algorithm>
#include <cstdio>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "cli/events.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Unicode.h"
#include "nlohmann/json.hpp"
#include "spdlog/sinks/stdout_sinks.h"
#include "spdlog/spdlog.h"

namespace hone::cli {
namespace {

spdlog::logger& Messages() {
  static const std::shared_ptr<spdlog::logger> logger = [] {
    std::shared_ptr<spdlog::logger> made = spdlog::stderr_logger_mt("hone");
    made->set_pattern("%n: %v");
    return made;
  }();
  return *logger;
}

// In a terminal's columns.
size_t Width(const std::string& text) {
  const int columns = llvm::sys::unicode::columnWidthUTF8(text);
  return columns < 0 ? text.size() : columns;
}

}  // namespace

void Print(const std::string& text) { std::fwrite(text.data(), 1, text.size(), stdout); }
void PrintJson(const Json& json) { Print(json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"); }

void Notice(const std::string& message) {
  if (HasEventListener()) return SendNotice(message);
  Messages().log(spdlog::level::info, spdlog::string_view_t(message));
}

void Error(const absl::Status& status) {
  const std::string message(status.message());
  if (HasEventListener()) return SendError(ErrorCode(status), message);
  Messages().log(spdlog::level::err, spdlog::string_view_t("error: " + message));
}

Table::Table(const std::vector<std::string>& headings) : rows_(1) {
  for (const std::string& heading : headings) {
    right_aligned_.push_back(heading.starts_with('>'));
    rows_[0].push_back(heading.substr(right_aligned_.back() ? 1 : 0));
  }
}

std::string Table::ToString() const {
  std::vector<size_t> widths(right_aligned_.size());
  for (const std::vector<std::string>& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::string text;
  for (const std::vector<std::string>& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string gap(widths[i] - Width(row[i]), ' ');
      line += (right_aligned_[i] ? gap + row[i] : row[i] + gap) + "  ";
    }
    absl::StripTrailingAsciiWhitespace(&line);
    text += line + "\n";
  }
  return text;
}

std::string Fixed(double value, int decimals) { return absl::StrFormat("%.*f", decimals, value); }
std::string Percent(double share) { return Fixed(100 * share, 1) + "%"; }

std::string WithPrefix(double value) {
  for (const auto& [unit, prefix] : {std::pair(1e9, " G"), {1e6, " M"}, {1e3, " k"}}) {
    if (value >= unit) return Fixed(value / unit, 1) + prefix;
  }
  return Fixed(value, 0) + " ";
}

}  // namespace hone::cli
