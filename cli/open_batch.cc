#include "cli/open_batch.h"

#include "cli/options.h"
#include "cli/output.h"

namespace hone::cli {

// Every command settles the model's sizes before it writes or prints anything, so it can start again.
absl::Status RunWithWidestBatch(absl::Status (*run)(const Flags&), Flags flags) {
  const bool builds_nothing = run == Tune || run == Capacity || run == Inspect || run == LogList || run == LogExport;
  const auto attempt = [&](const GivenSizes& sizes) -> absl::Status {
    flags.sizes = sizes;
    if (builds_nothing && sizes.most_batch != 1) HONE_RETURN_IF_ERROR(driver::CheckSizes(ModelFilesFrom(flags)));
    return run(flags);
  };
  return driver::WithWidestBatch(flags.sizes, attempt, {.notice = Notice});
}

}  // namespace hone::cli
