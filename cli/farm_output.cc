#include "cli/farm_output.h"

#include "absl/strings/str_join.h"
#include "cli/console.h"
#include "cli/tuning_report.h"
#include "src/base/text.h"

namespace hone::cli {

absl::Status ShowJob(FarmConnection& connection, int64_t id, const Flags& flags) {
  Console console;
  const absl::StatusOr<driver::TuningOutcome> outcome = driver::FollowJob(connection, id, console.callbacks());
  if (absl::IsCancelled(outcome.status()) && Interrupts::Happened()) {
    const std::string job = absl::StrCat(id, ServerFlags(flags));
    return absl::CancelledError(
        absl::StrCat(outcome.status().message(), ":\n  hone jobs watch ", job, "\n  hone jobs cancel ", job));
  }
  HONE_RETURN_IF_ERROR(outcome.status());
  PrintTuningReport(outcome->report, outcome->seconds, /*log=*/"the server's log", flags.json, id);
  return FinishTuning(*outcome, flags);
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
