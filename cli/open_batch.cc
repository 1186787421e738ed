#include "cli/open_batch.h"

#include "cli/options.h"
#include "cli/output.h"

namespace hone::cli {
namespace {

// Every command settles the model's sizes before it writes or prints anything, so it can start again.
absl::Status RunWithBatchUpTo(absl::Status (*run)(const Flags&), Flags flags, std::optional<int64_t> most_batch) {
  flags.sizes.most_batch = most_batch;
  const bool builds_nothing = run == Tune || run == Inspect || run == LogList || run == LogExport;
  if (builds_nothing && most_batch != 1) HONE_RETURN_IF_ERROR(driver::CheckSizes(ModelFilesFrom(flags)));
  return run(flags);
}

}  // namespace

absl::Status RunWithWidestBatch(absl::Status (*run)(const Flags&), const Flags& flags) {
  const absl::Status widest = RunWithBatchUpTo(run, flags, flags.sizes.most_batch);
  absl::Status status = widest;
  for (const int64_t most_batch : {kAutomaticBatch, int64_t{1}}) {
    if (!IsAboutSizes(status) || most_batch >= flags.sizes.most_batch.value_or(INT64_MAX)) continue;
    status = RunWithBatchUpTo(run, flags, most_batch);
    if (!status.ok()) continue;
    Notice(absl::StrCat(
        "the batch is ", most_batch == 1 ? "fixed at " : "limited to ", most_batch, ", since it cannot be left open",
        most_batch == 1 ? ": " : " further: ", widest.message().substr(0, widest.message().find('\n'))));
  }
  return status;
}

}  // namespace hone::cli
