#include "cli/driver/spreadsheet.h"

#include <csv.h>

#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "src/base/text.h"
#include "utf8.h"

namespace hone::driver {
namespace {

using Cells = std::vector<std::string>;

struct ParsedCsv {
  std::vector<Cells> rows = {{}};
  bool is_whole = true;  // Or else a quote in the last row is out of place.
};

ParsedCsv ParseCsv(absl::string_view text, char separator) {
  csv_parser storage{};
  csv_init(&storage, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
  const std::unique_ptr<csv_parser, decltype(&csv_free)> parser(&storage, csv_free);
  csv_set_delim(parser.get(), separator);
  csv_set_space_func(parser.get(), [](unsigned char letter) { return static_cast<int>(letter == ' '); });
  const auto add_cell = [](void* bytes, size_t size, void* parsed) {
    const absl::string_view cell(static_cast<const char*>(bytes), size);
    static_cast<ParsedCsv*>(parsed)->rows.back().emplace_back(absl::StripAsciiWhitespace(cell));
  };
  const auto end_row = [](int /*by*/, void* parsed) { static_cast<ParsedCsv*>(parsed)->rows.emplace_back(); };
  ParsedCsv parsed;
  parsed.is_whole = csv_parse(parser.get(), text.data(), text.size(), add_cell, end_row, &parsed) == text.size() &&
                    csv_fini(parser.get(), add_cell, end_row, &parsed) == 0;
  return parsed;
}

Cells Lowered(Cells cells) {
  for (std::string& cell : cells) absl::AsciiStrToLower(&cell);
  return cells;
}

bool HasText(const std::string& cell) { return !cell.empty(); }

absl::StatusOr<Sheet> RowsBelow(const ParsedCsv& parsed, size_t heading_row, const Cells& columns, char separator) {
  const Cells headings = Lowered(parsed.rows[heading_row]);
  for (const std::string& column : columns) {
    if (std::ranges::count(headings, column) > 1) return Invalid("two columns are called '", column, "'; rename one");
  }
  if (!parsed.is_whole)
    return Invalid("row ", parsed.rows.size(), ": a quotation mark is out of place, or is not closed");
  Sheet sheet = {separator};
  for (size_t row = heading_row + 1; row < parsed.rows.size(); ++row) {
    Cells cells = parsed.rows[row];
    if (std::ranges::none_of(cells, HasText) || Lowered(cells) == headings) continue;
    cells.resize(std::max(cells.size(), headings.size()));
    for (size_t place = 0; place < cells.size(); ++place) {
      if (cells[place].empty() || (place < headings.size() && HasText(headings[place])) || place == 0) continue;
      return Invalid("row ", row + 1, ": '", Printable(cells[place]), "' is under no heading. A cell with a '",
                     Printable({&separator, 1}), "' in it needs quotation marks");
    }
    Sheet::Row& kept = sheet.rows.emplace_back(Sheet::Row{static_cast<int64_t>(row) + 1});
    for (const std::string& column : columns)
      kept.cells.push_back(cells[std::ranges::find(headings, column) - headings.begin()]);
  }
  return sheet;
}

}  // namespace

absl::StatusOr<Sheet> ParseSheet(absl::string_view text, const std::vector<std::string>& columns) {
  if (!utf8::is_valid(text.begin(), text.end()) || text.find('\0') != absl::string_view::npos)
    return Invalid("this is not text in UTF-8. In a spreadsheet, save it as \"CSV UTF-8\"");
  // libcsv would count each CRLF as two rows, and takes a no-break space for a letter.
  const std::string plain =
      absl::StrReplaceAll(absl::StripPrefix(text, "\uFEFF"), {{"\r\n", "\n"}, {"\u00A0", " "}, {"\u202F", " "}});
  Cells fewest_missing = columns;
  for (const char separator : {',', ';', '\t'}) {
    const ParsedCsv parsed = ParseCsv(plain, separator);
    for (size_t row = 0; row < parsed.rows.size(); ++row) {
      Cells missing = columns;
      for (const std::string& heading : Lowered(parsed.rows[row])) std::erase(missing, heading);
      if (missing.empty()) return RowsBelow(parsed, row, columns, separator);
      if (missing.size() < fewest_missing.size()) fewest_missing = missing;
    }
  }
  return Invalid("it has no column '", fewest_missing.front(), "'. It needs a row with the headings ",
                 absl::StrJoin(columns, ", "), ", between commas, semicolons or tabs");
}

}  // namespace hone::driver
