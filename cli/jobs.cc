#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "cli/driver/farm.h"
#include "cli/farm_output.h"
#include "cli/options.h"
#include "cli/output.h"
#include "nlohmann/json.hpp"
#include "server/dashboard/views.h"
#include "src/base/text.h"

namespace hone::cli {
namespace {

std::string StateName(const v1::Job& job) { return absl::AsciiStrToLower(v1::Job::State_Name(job.state())); }

std::string JobsTable(const v1::ListResponse& list) {
  if (list.jobs().empty()) return "No jobs. `hone tune MODEL --server HOST:PORT` submits one.\n";
  Table table({">Job", "State", "Models", "CPUs", ">Done", ">Trials", "Note"});
  for (const v1::Job& job : list.jobs()) {
    const std::string cpus = absl::StrJoin(job.lanes(), ",", [](std::string* out, const v1::Job::Lane& lane) {
      absl::StrAppend(out, Printable(lane.cpu()), lane.threads() > 1 ? absl::StrCat("/", lane.threads()) : "");
    });
    table.AddRow({absl::StrCat(job.id()), StateName(job), Printable(absl::StrJoin(job.models(), ",")), cpus,
                  Fixed(100 * job.progress(), 0) + "%", absl::StrCat(job.trials()),
                  job.has_seconds_left() ? Fixed(job.seconds_left(), 0) + " s left" : Printable(job.message())});
  }
  return table.ToString();
}

std::string WorkersTable(const v1::ListResponse& list) {
  if (list.workers().empty()) return "No workers. `hone worker --server HOST:PORT` starts one.\n";
  Table table({"Worker", "Measures for", "On", ">Threads", ">Noise", ">Results", "Note"});
  for (const v1::WorkerStatus& status : list.workers()) {
    const v1::Worker& worker = status.worker();
    table.AddRow({Printable(worker.name()), CpusOf(worker), Printable(worker.machine().cpu()),
                  absl::StrCat(worker.threads()), Percent(status.probe().noise()), absl::StrCat(status.results()),
                  !status.set_aside().empty() ? "set aside: " + Printable(status.set_aside())
                  : status.leases() > 0       ? Fixed(status.results_per_second(), 1) + " a second"
                                              : "idle"});
  }
  return table.ToString();
}

}  // namespace

absl::Status JobsList(const Flags& flags) {
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<FarmConnection> connection,
                        driver::Connect(ConnectionOptionsFrom(flags)));
  HONE_ASSIGN_OR_RETURN(const v1::ListResponse list, connection->List());
  Json json = {{"jobs", Json::array()}, {"workers", Json::array()}};
  for (const v1::Job& job : list.jobs()) json["jobs"].push_back(dashboard::JobJson(job));
  for (const v1::WorkerStatus& worker : list.workers()) json["workers"].push_back(dashboard::WorkerJson(worker));
  flags.json ? PrintJson(json) : Print(JobsTable(list) + "\n" + WorkersTable(list));
  return absl::OkStatus();
}

absl::Status JobsWatch(const Flags& flags) {
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<FarmConnection> connection,
                        driver::Connect(ConnectionOptionsFrom(flags)));
  return ShowJob(*connection, flags.job, flags);
}

absl::Status JobsCancel(const Flags& flags) {
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<FarmConnection> connection,
                        driver::Connect(ConnectionOptionsFrom(flags)));
  HONE_ASSIGN_OR_RETURN(const v1::Job job, connection->Cancel(flags.job));
  flags.json
      ? PrintJson(dashboard::JobJson(job))
      : Print(absl::StrCat("Job ", job.id(), job.state() == v1::Job::CANCELLED ? " is cancelled" : " had already ended",
                           ". Its ", Count(job.trials(), "trial"), " stay in the log.\n"));
  return absl::OkStatus();
}

}  // namespace hone::cli
