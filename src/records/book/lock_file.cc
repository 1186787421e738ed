#include "src/records/book/lock_file.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "src/base/text.h"
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/families/families.h"
#include "src/records/implied_algorithm.h"
#include "src/runtime/pool.h"

namespace hone {
namespace {

// Takes each `name=value` of a line once.
class Fields {
 public:
  absl::Status Add(absl::string_view word) {
    const std::pair<std::string, std::string> field = absl::StrSplit(word, absl::MaxSplits('=', 1));
    if (field.second.empty()) return Invalid("'", Printable(word), "' is not name=value");
    return values_.insert(field).second ? absl::OkStatus() : Invalid("it has ", Printable(field.first), " twice");
  }

  bool Has(const std::string& name) const { return values_.contains(name); }

  absl::StatusOr<std::string> Text(const std::string& name) {
    const auto field = values_.extract(name);
    if (field.empty()) return Invalid("it has no ", name, "=");
    return field.mapped();
  }

  template <typename Number>
  absl::Status Read(const std::string& name, Number& number) {
    HONE_ASSIGN_OR_RETURN(const std::string text, Text(name));
    bool parsed = false;
    if constexpr (std::is_integral_v<Number>) {
      parsed = absl::SimpleAtoi(text, &number) && number > 0;
    } else {
      parsed = absl::SimpleAtod(text, &number) && std::isfinite(number) && number >= 0;
    }
    return parsed ? absl::OkStatus() : Invalid(name, " is '", Printable(text), "', not a positive number");
  }

  absl::Status CheckAllRead() const {
    if (values_.empty()) return absl::OkStatus();
    return Invalid("there is no field '", Printable(values_.begin()->first), "'; it is misspelt, or from a newer hone");
  }

 private:
  std::map<std::string, std::string> values_;
};

absl::StatusOr<Schedule> ReadSchedule(const std::string& text, const Task& task, const Isa& isa) {
  HONE_ASSIGN_OR_RETURN(Schedule written, ParseSchedule(text));
  // A line that was edited by hand may have `row_parts` where the family that it implies does not apply.
  const uint32_t implied = WithAlgorithm(Key(task), written).algorithm();
  if (written.algorithm() == 0 && written.row_parts() != 0 &&
      std::ranges::count(FamiliesFor(task, isa), implied, &NumberedFamily::number) == 0)
    written.clear_row_parts();
  return WithAlgorithm(Key(task), written);
}

absl::StatusOr<BestRecord> ParseLine(absl::string_view line) {
  for (const char* marker : {"<<<<<<<", "=======", ">>>>>>>", "|||||||"}) {
    if (absl::StartsWith(line, marker))
      return Invalid("this is a merge conflict marker. Keep one side's lines, and delete the markers");
  }
  const std::vector<absl::string_view> words = absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  HONE_ASSIGN_OR_RETURN(const Task task, ParseKey(words[0]));
  Fields fields;
  for (size_t i = 1; i < words.size() && words[i][0] != '#'; ++i) HONE_RETURN_IF_ERROR(fields.Add(words[i]));

  HONE_ASSIGN_OR_RETURN(const std::string cpu, fields.Text("cpu"));
  HONE_ASSIGN_OR_RETURN(const Target target, TargetNamed(absl::AsciiStrToLower(cpu)));
  HONE_ASSIGN_OR_RETURN(const std::string schedule, fields.Text("schedule"));
  HONE_ASSIGN_OR_RETURN(const std::string measured_on, fields.Text("measured_on"));
  BestRecord record = {.slot = {Key(task), target.name}, .measured_on = Printable(absl::AsciiStrToLower(measured_on))};
  HONE_ASSIGN_OR_RETURN(record.schedule, ReadSchedule(schedule, task, *target.isa));
  HONE_RETURN_IF_ERROR(fields.Read("threads", record.slot.threads));
  if (record.slot.threads > runtime::kMaxThreads)
    return Invalid("threads is above the limit of ", runtime::kMaxThreads);
  HONE_RETURN_IF_ERROR(fields.Read("best_us", record.best_us));
  HONE_RETURN_IF_ERROR(fields.Read("default_us", record.default_us));
  HONE_RETURN_IF_ERROR(fields.Read("generator", record.generator));
  if (fields.Has("values")) {
    HONE_ASSIGN_OR_RETURN(const std::string values, fields.Text("values"));
    HONE_ASSIGN_OR_RETURN(record.values, ParseValueClass(absl::AsciiStrToLower(values)));
  }
  if (fields.Has("between")) {
    HONE_ASSIGN_OR_RETURN(const std::string between, fields.Text("between"));
    HONE_ASSIGN_OR_RETURN(record.between, ParseBetween(between));
  }
  HONE_RETURN_IF_ERROR(fields.CheckAllRead());
  // Another generator may have had other limits, and the build says so if it cannot follow.
  if (record.generator == kGeneratorVersion) {
    HONE_RETURN_IF_ERROR(WithContext(MakePlan(task, *target.isa, record.schedule).status(), "its schedule is illegal"));
  }
  return record;
}

const char* LineEndOf(absl::string_view text) {
  if (absl::StrContains(text, "\r\n")) return "\r\n";
  return absl::StrContains(text, '\r') && !absl::StrContains(text, '\n') ? "\r" : "\n";
}

// Empty for a comment.
absl::string_view ContentOf(absl::string_view line) {
  absl::ConsumePrefix(&line, "\xEF\xBB\xBF");  // On any line, since files get sorted and joined.
  line = absl::StripAsciiWhitespace(line);
  return absl::StartsWith(line, "#") ? "" : line;
}

}  // namespace

// The schedule is not last, so that a line which is cut short always lacks a field.
std::string WriteLockLine(const BestRecord& record) {
  std::string optional = record.between.ByteSizeLong() > 0 ? " between=" + ToString(record.between) : "";
  if (record.values) absl::StrAppend(&optional, " values=", ToString(*record.values));
  return absl::StrFormat(
      "%s cpu=%s threads=%d schedule=%s%s best_us=%.3f default_us=%.3f measured_on=%s generator=%d\n", record.slot.task,
      record.slot.target, record.slot.threads, ToString(record.schedule), optional, record.best_us, record.default_us,
      record.measured_on, record.generator);
}

std::string PutInLockFile(absl::string_view text, const std::vector<BestRecord>& records) {
  const std::string line_end = LineEndOf(text);
  const absl::string_view separator = absl::string_view(line_end).substr(line_end.size() - 1);
  const std::string ended = absl::StrCat(text, absl::EndsWith(text, separator) ? "" : line_end);
  std::vector<absl::string_view> old_lines;
  if (!text.empty()) old_lines = absl::StrSplit(absl::StripSuffix(ended, separator), separator);

  std::map<Slot, std::string> new_lines;
  for (const BestRecord& record : records)
    new_lines[record.slot] = std::string(absl::StripSuffix(WriteLockLine(record), "\n"));
  std::vector<std::string> lines;
  std::set<std::string> to_add;
  for (const auto& [slot, line] : new_lines) to_add.insert(line);
  for (const absl::string_view line : old_lines) {
    const auto replacement =
        ContentOf(line).empty() ? new_lines.end() : new_lines.find(ParseLine(ContentOf(line)).value().slot);
    if (replacement == new_lines.end()) {
      lines.push_back(absl::StrCat(line, separator));
    } else if (to_add.erase(replacement->second) > 0) {  // The file may have repeated the line.
      lines.push_back(replacement->second + line_end);
    }
  }

  std::string updated;
  const auto add_first = [&] { absl::StrAppend(&updated, to_add.extract(to_add.begin()).value(), line_end); };
  for (const std::string& line : lines) {
    while (!to_add.empty() && *to_add.begin() < ContentOf(line)) add_first();
    updated += line;
  }
  while (!to_add.empty()) add_first();
  return updated;
}

std::string WriteLockFile(const std::vector<BestRecord>& records) {
  std::set<Slot> slots;
  for (const BestRecord& record : records) HONE_CHECK(slots.insert(record.slot).second);
  std::vector<std::string> lines(records.size());
  std::ranges::transform(records, lines.begin(), WriteLockLine);
  std::ranges::sort(lines);
  std::string text = "# Tuned schedules for `hone build --lock`.\n";
  for (const std::string& line : lines) text += line;
  return text;
}

absl::StatusOr<std::vector<BestRecord>> ParseLockFile(absl::string_view text) {
  if (absl::StartsWith(text, "\xFF\xFE") || absl::StartsWith(text, "\xFE\xFF"))
    return Invalid("line 1: the file is in UTF-16; save it as UTF-8");
  if (absl::StartsWith(text, "SQLite format"))
    return Invalid("line 1: this is a log, not a lock file; give it with --db");
  std::vector<BestRecord> records;
  std::map<Slot, std::pair<int, std::string>> seen;
  const char* line_end = absl::StrContains(text, '\n') ? "\n" : "\r";
  int number = 0;
  for (absl::string_view line : absl::StrSplit(text, line_end)) {
    const std::string where = absl::StrCat("line ", ++number);
    line = ContentOf(line);
    if (line.empty()) continue;
    const absl::StatusOr<BestRecord> record = ParseLine(line);
    if (!record.ok()) return WithContext(record.status(), where);
    const auto [first, added] = seen.emplace(record->slot, std::pair(number, WriteLockLine(*record)));
    if (added) records.push_back(*record);
    if (first->second.second != WriteLockLine(*record)) {
      return Invalid(where, ": line ", first->second.first,
                     " is for the same task, CPU and thread count, and differs. Delete one of them");
    }
  }
  return records;
}

}  // namespace hone
