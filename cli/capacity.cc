#include "cli/driver/capacity.h"

#include "cli/capacity_report.h"
#include "cli/console.h"
#include "cli/driver/farm.h"
#include "cli/driver/farm_submit.h"
#include "cli/driver/prices.h"
#include "cli/driver/traffic.h"
#include "cli/farm_output.h"
#include "cli/options.h"
#include "cli/values.h"

namespace hone::cli {
namespace {

// A model without open axes builds the same without the flags that would leave them open.
absl::StatusOr<std::vector<std::string>> WordsForBuilding(const driver::ModelFile& file) {
  HONE_ASSIGN_OR_RETURN(const ImportedModel model, ImportModelFile(file.path, {.sizes = file.sizes}));
  GivenSizes sizes = file.sizes;
  if (model.sized.axes.empty()) {
    sizes.any_size = false;
    sizes.most_batch.reset();
  }
  return SizeWords(sizes);
}

absl::StatusOr<driver::CapacityJob> CapacityJobFrom(const Flags& flags) {
  driver::CapacityJob job = {.model = ModelFileFrom(flags), .cpus = GivenCpus(flags)};
  if (flags.latency) job.question.set_latency_us(absl::ToDoubleMicroseconds(*flags.latency));
  job.question.set_most_cores(flags.cores);
  if (flags.prices) {
    HONE_ASSIGN_OR_RETURN(const std::vector<v1::Price> prices, driver::ReadPrices(*flags.prices));
    job.question.mutable_prices()->Assign(prices.begin(), prices.end());
  }
  HONE_ASSIGN_OR_RETURN(const std::vector<std::string> words, WordsForBuilding(job.model));
  job.question.mutable_size_flags()->Assign(words.begin(), words.end());
  HONE_ASSIGN_OR_RETURN(job.model.sizes.typical, driver::FindMedianSample(flags.inputs));
  return job;
}

}  // namespace

absl::Status Capacity(const Flags& flags) {
  HONE_ASSIGN_OR_RETURN(const driver::CapacityJob job, CapacityJobFrom(flags));
  if (flags.server) {
    HONE_ASSIGN_OR_RETURN(const std::unique_ptr<FarmConnection> connection,
                          driver::Connect(ConnectionOptionsFrom(flags)));
    HONE_ASSIGN_OR_RETURN(const v1::Job submitted, driver::SubmitJob(*connection, job));
    return ShowSubmitted(*connection, submitted, flags);
  }
  const driver::LocalCapacityOptions options = {
      .log = LogPathFrom(flags), .lock_file = flags.lock, .trial_command = {kThisProgram, kTrialChildCommand}};
  Console console;
  CapacityReport report = {.model = job.model.path, .question = job.question};
  HONE_ASSIGN_OR_RETURN(report.searches, driver::TimeLoadsLocally(job, options, console.callbacks()));
  return PrintCapacityReport(report, flags);
}

}  // namespace hone::cli
