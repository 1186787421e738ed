#include "cli/capacity_report.h"

#include <cmath>

#include "absl/strings/str_join.h"
#include "cli/driver/farm_follow.h"
#include "cli/farm_output.h"
#include "cli/output.h"
#include "nlohmann/json.hpp"
#include "server/dashboard/views.h"
#include "src/base/text.h"
#include "src/records/wire.h"

namespace hone::cli {
namespace {

constexpr size_t kMostNamesInANotice = 8;

// With at least three digits that count.
std::string Figure(double value) {
  return Fixed(value, value > 0 ? std::clamp(2 - static_cast<int>(std::floor(std::log10(value))), 0, 12) : 0);
}

std::string Milliseconds(double us) { return Figure(us / 1000) + " ms"; }

std::string FlagsForSchedules(const Flags& flags, bool is_from_a_farm) {
  if (flags.lock) return " --lock " + ShellWord(*flags.lock);
  if (flags.db) return " --db " + ShellWord(*flags.db);
  return is_from_a_farm && !flags.server ? absl::StrCat(" --server ", kDefaultFarmAddress) : ServerFlags(flags);
}

std::string NoteOn(const CapacityRow& row) {
  std::vector<std::string> notes;
  if (row.is_extrapolated()) notes.push_back("extrapolated from " + Count(row.measured_cores, "core"));
  if (row.measured_on != row.cpu) notes.push_back(Printable(row.measured_on) + " stood in");
  return absl::StrJoin(notes, "; ");
}

void PrintRows(const CapacityReport& report, const std::vector<CapacityRow>& rows, const std::string& flags) {
  Table table({"Machine", "CPU", ">Cores", ">Instances", ">Threads", ">Batch", ">A second", ">p99 ms",
               ">Cost of a million", ">Build", "Note"});
  std::vector<std::string> commands;
  for (const CapacityRow& row : rows) {
    const std::string command = BuildCommandFor(row, report.model, report.question) + flags;
    const auto place = std::ranges::find(commands, command) - commands.begin();
    if (place == std::ssize(commands)) commands.push_back(command);
    const v1::LoadSetting& setting = row.load.setting();
    const std::optional<double> cost = row.cost_per_million();
    table.AddRow({Printable(row.name), Printable(row.cpu), absl::StrCat(row.cores), absl::StrCat(setting.instances()),
                  absl::StrCat(setting.threads()), absl::StrCat(setting.batch()),
                  Figure(row.load.inferences_per_second()), Figure(row.load.p99_us() / 1000), cost ? Figure(*cost) : "",
                  absl::StrCat("[", place + 1, "]"), NoteOn(row)});
  }
  Print(table.ToString() + "\n");
  for (size_t place = 0; place < commands.size(); ++place)
    Print(absl::StrCat("[", place + 1, "] ", commands[place], "\n"));
}

std::string SomeOf(std::vector<std::string> names) {
  const size_t all = names.size();
  names.resize(std::min(all, kMostNamesInANotice));
  return Printable(absl::StrJoin(names, ", ")) +
         (all > names.size() ? absl::StrCat(" and ", all - names.size(), " more") : "");
}

void NoteWhatIsMissing(const CapacityReport& report, const CapacityAnswer& answer) {
  for (const CpuCapacity& search : report.searches) {
    const auto failed =
        std::ranges::find_if(search.times, [](const v1::LoadTime& time) { return !time.failure().empty(); });
    if (failed == search.times.end()) continue;
    Notice(absl::StrCat("for ", Printable(search.cpu), ", ", Count(failed->setting().instances(), "instance"),
                        " with a batch of ", failed->setting().batch(),
                        " could not be timed: ", Printable(failed->failure())));
  }
  if (!answer.unmeasured.empty()) {
    Notice(absl::StrCat(
        "there is no time for the CPU of ", SomeOf(answer.unmeasured),
        report.job ? ". Start a worker on such a machine" : ". A farm times several kinds of CPU at once"));
  }
  std::vector<std::string> too_slow;
  too_slow.reserve(answer.too_slow.size());
  for (const CapacityRow& row : answer.too_slow)
    too_slow.push_back(absl::StrCat(row.name, " (", Milliseconds(row.load.p99_us()), ")"));
  if (!too_slow.empty() && !answer.rows.empty()) Notice("too slow, even at their least latency: " + SomeOf(too_slow));
}

}  // namespace

absl::Status PrintCapacityReport(const CapacityReport& report, const Flags& flags) {
  const CapacityAnswer answer = AnswerCapacity(report.question, report.searches);
  const std::string for_schedules = FlagsForSchedules(flags, report.job.has_value());
  if (flags.json) {
    Json json = dashboard::CapacityJson(report.question, report.searches, report.model, for_schedules);
    if (report.job) json["job"] = *report.job;
    PrintJson(json);
  } else if (!answer.rows.empty()) {
    PrintRows(report, answer.rows, for_schedules);
  }
  NoteWhatIsMissing(report, answer);
  if (!answer.rows.empty()) return absl::OkStatus();
  if (answer.too_slow.empty()) return absl::AbortedError("the model could not be timed under any load");
  const CapacityRow& nearest = answer.too_slow.front();
  return absl::FailedPreconditionError(
      absl::StrCat("no machine meets a latency of ", Milliseconds(report.question.latency_us()),
                   ". The least 99th percentile is ", Milliseconds(nearest.load.p99_us()), ", on ",
                   Printable(nearest.name), " with ", Count(nearest.load.setting().threads(), "thread"),
                   ". Raise --latency, tune the model, or measure on more cores"));
}

absl::Status ShowCapacityJob(const v1::Job& job, const Flags& flags) {
  CapacityReport report = {.question = job.options().capacity(), .job = job.id()};
  if (!job.models().empty()) report.model = flags.models.empty() ? Printable(job.models(0)) : flags.models.front();
  for (const v1::Job::Lane& lane : job.lanes()) {
    if (lane.load_times().empty()) continue;
    report.searches.push_back(LoadSearchOf(lane));
    if (lane.cores() >= lane.machine_cores() || report.question.most_cores() > 0) continue;
    Notice(absl::StrCat("the worker for ", Printable(lane.cpu()), " holds ", lane.cores(), " of its machine's ",
                        Count(lane.machine_cores(), "core"), "; one with --threads all would load them all"));
  }
  absl::Status status = driver::CheckJobIsDone(job);
  status.Update(PrintCapacityReport(report, flags));
  return status;
}

}  // namespace hone::cli
