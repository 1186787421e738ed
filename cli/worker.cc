#include "cli/driver/worker.h"

#include "absl/strings/str_join.h"
#include "cli/console.h"
#include "cli/farm_output.h"
#include "cli/options.h"
#include "cli/output.h"
#include "nlohmann/json.hpp"
#include "src/base/text.h"

namespace hone::cli {
namespace {

void Announce(const v1::Worker& worker) {
  std::string text =
      absl::StrCat("worker ", worker.name(), " measures for ", CpusOf(worker), " on ", worker.machine().cpu());
  if (!worker.pinned_to().empty()) absl::StrAppend(&text, ", pinned to CPU ", absl::StrJoin(worker.pinned_to(), ","));
  Notice(text);
}

}  // namespace

absl::Status Work(const Flags& flags) {
  driver::WorkerOptions options = {.farm = ConnectionOptionsFrom(flags),
                                   .cpus = flags.cpus,
                                   .threads = flags.threads,
                                   .pin = !flags.no_pin,
                                   .name = flags.worker_name,
                                   .hone_version = HONE_VERSION,
                                   .trial_command = {kThisProgram, kTrialChildCommand},
                                   .exit_when_idle = flags.exit_when_idle,
                                   .alive_file = flags.alive_file,
                                   .on_ready = Announce};
  if (flags.verbose) options.on_stored = [](int64_t id) { Notice(absl::StrCat("stored ", id)); };
  Console console;
  HONE_ASSIGN_OR_RETURN(const FarmWorker::Totals totals, driver::Work(options, console.callbacks()));
  flags.json ? PrintJson({{"measured", totals.measured}, {"stored", totals.stored}})
             : Print(absl::StrCat("Measured ", Count(totals.measured, "request"), "; the server acknowledged ",
                                  totals.stored, ".\n"));
  return absl::OkStatus();
}

}  // namespace hone::cli
