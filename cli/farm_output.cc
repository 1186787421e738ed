#include "cli/farm_output.h"

#include "absl/strings/str_join.h"
#include "cli/capacity_report.h"
#include "cli/console.h"
#include "cli/output.h"
#include "cli/tuning_report.h"
#include "nlohmann/json.hpp"
#include "src/base/text.h"

namespace hone::cli {

absl::Status ShowJob(FarmConnection& connection, int64_t id, const Flags& flags) {
  Console console;
  const absl::StatusOr<v1::Job> job = driver::WatchToTheEnd(connection, id, console.callbacks());
  if (absl::IsCancelled(job.status()) && Interrupts::Happened()) {
    const std::string words = absl::StrCat(id, ServerFlags(flags));
    return absl::CancelledError(
        absl::StrCat(job.status().message(), ":\n  hone jobs watch ", words, "\n  hone jobs cancel ", words));
  }
  HONE_RETURN_IF_ERROR(job.status());
  if (job->options().has_capacity()) return ShowCapacityJob(*job, flags);
  HONE_ASSIGN_OR_RETURN(const driver::TuningOutcome outcome, driver::OutcomeOf(*job, console.callbacks()));
  PrintTuningReport(outcome.report, outcome.seconds, /*log=*/"the server's log", flags.json, id);
  return FinishTuning(outcome, flags);
}

absl::Status ShowSubmitted(FarmConnection& connection, const v1::Job& job, const Flags& flags) {
  if (!flags.detach) {
    Notice(absl::StrCat("submitted job ", job.id(), "; it goes on if this command ends"));
    return ShowJob(connection, job.id(), flags);
  }
  for (const std::string& notice : job.notices()) Notice(Printable(notice));
  flags.json ? PrintJson({{"job", job.id()}})
             : Print(absl::StrCat("Submitted job ", job.id(), ". `hone jobs watch ", job.id(), ServerFlags(flags),
                                  "` follows it.\n"));
  return absl::OkStatus();
}

std::string ServerFlags(const Flags& flags) {
  if (!flags.server) return "";
  std::string text = " --server " + ShellWord(flags.server->ToString());
  const auto add_file = [&](const char* flag, const std::optional<std::string>& file) {
    if (file) absl::StrAppend(&text, " ", flag, " ", ShellWord(*file));
  };
  add_file("--token-file", flags.token_file);
  add_file("--tls-ca", flags.tls_ca);
  add_file("--tls-cert", flags.tls_cert);
  add_file("--tls-key", flags.tls_key);
  if (flags.insecure) text += " --insecure";
  return text;
}

std::string CpusOf(const v1::Worker& worker) {
  return absl::StrJoin(worker.targets(), ",",
                       [](std::string* out, const auto& target) { *out += Printable(target.cpu()); });
}

}  // namespace hone::cli
