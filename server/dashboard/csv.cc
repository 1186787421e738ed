#include "server/dashboard/csv.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "nlohmann/json.hpp"

namespace hone::dashboard {
namespace {

std::string Quoted(const std::string& text) {
  const absl::string_view start = absl::StripLeadingAsciiWhitespace(text);
  const bool formula = !start.empty() && absl::string_view("=+-@").find(start.front()) != absl::string_view::npos;
  return absl::StrCat("\"", formula ? "'" : "", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

std::string Cell(const nlohmann::ordered_json& value) {
  if (value.is_array()) return Quoted(absl::StrJoin(value.get<std::vector<std::string>>(), " "));
  return value.is_null() ? "" : value.is_string() ? Quoted(value) : value.dump();
}

}  // namespace

std::string ToCsv(const std::vector<std::string>& columns, const nlohmann::ordered_json& rows) {
  std::string text = absl::StrJoin(columns, ",") + "\r\n";
  for (const auto& row : rows)
    absl::StrAppend(
        &text,
        absl::StrJoin(columns, ",", [&](std::string* out, const std::string& column) { *out += Cell(row.at(column)); }),
        "\r\n");
  return text;
}

}  // namespace hone::dashboard
