#include "server/metrics.h"

#include <unistd.h>

#include <fstream>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "server/job_records.h"

namespace hone {
namespace {

using Labels = std::map<std::string, std::string>;
using Series = std::map<Labels, double>;

void Add(std::string& text, const char* name, const char* help, const Series& series) {
  const char* type = absl::EndsWith(name, "_total") ? "counter" : "gauge";
  absl::StrAppend(&text, "# HELP ", name, " ", help, "\n# TYPE ", name, " ", type, "\n");
  for (const auto& [labels, value] : series) {
    const std::string list = absl::StrJoin(labels, ",", [](std::string* out, const auto& label) {
      absl::StrAppend(out, label.first, "=\"",
                      absl::StrReplaceAll(label.second, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}), "\"");
    });
    absl::StrAppendFormat(&text, "%s%s %.15g\n", name, list.empty() ? "" : "{" + list + "}", value);
  }
}

Series Single(int64_t value) { return {{Labels(), static_cast<double>(value)}}; }

int64_t ResidentBytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

}  // namespace

absl::StatusOr<std::string> RenderMetrics(Farm& farm) {
  Series workers;
  Series noise;
  for (const v1::WorkerStatus& status : farm.dispatcher.Statuses()) {
    const std::string& cpu = status.worker().machine().cpu();
    const char* state = !status.set_aside().empty() ? "set_aside" : status.leases() > 0 ? "busy" : "idle";
    ++workers[{{"cpu", cpu}, {"state", state}}];
    noise[{{"cpu", cpu}, {"worker", status.worker().name()}}] = status.probe().noise();
  }
  Series jobs = {{{{"state", "running"}}, 0}, {{{"state", "waiting"}}, 0}};
  HONE_ASSIGN_OR_RETURN(Log log, Log::Open(farm.options.log, LogAccess::kRead));
  HONE_ASSIGN_OR_RETURN(const std::vector<JobRow> rows, log.Jobs(/*ended=*/0));
  for (const JobRow& row : rows) {
    const v1::Job job = FromRow(row);
    ++jobs[{{"state", job.state() == v1::Job::RUNNING && farm.writer.status().ok() ? "running" : "waiting"}}];
  }
  Series results;
  Series seconds;
  for (const auto& [cpu, counters] : farm.planner.counters()) {
    results[{{"cpu", cpu}}] = static_cast<double>(counters.results);
    seconds[{{"cpu", cpu}}] = counters.worker_seconds;
  }
  const Dispatcher::Counters counters = farm.dispatcher.counters();

  std::string text;
  Add(text, "hone_workers", "Connected workers.", workers);
  Add(text, "hone_worker_noise_ratio", "Spread of the probe kernel's times over their median.", noise);
  Add(text, "hone_jobs", "Jobs that have not ended.", jobs);
  Add(text, "hone_results_total", "Results taken from workers.", results);
  Add(text, "hone_worker_busy_seconds_total", "Time that workers spent on those results.", seconds);
  Add(text, "hone_requests_ready", "Requests that wait for a worker.", Single(counters.ready));
  Add(text, "hone_requests_leased", "Requests that workers hold.", Single(counters.leased));
  Add(text, "hone_requests_reassigned_total", "Requests that were taken back from a worker.",
      Single(counters.reassigned));
  Add(text, "hone_workers_lost_total", "Workers whose lease ran out.", Single(counters.workers_lost));
  Add(text, "hone_log_writable", "Whether the last commit succeeded.", Single(farm.writer.status().ok() ? 1 : 0));
  Add(text, "process_resident_memory_bytes", "Resident memory.", Single(ResidentBytes()));
  return text;
}

}  // namespace hone
