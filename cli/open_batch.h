// `--max-batch auto` and `--open auto`: a batch that is as open as the model lets it be.
#pragma once

#include "cli/commands.h"

namespace hone::cli {

// Runs the subcommand, and again with a smaller batch if the model does not take that of the flags.
absl::Status RunWithWidestBatch(absl::Status (*run)(const Flags&), Flags flags);

}  // namespace hone::cli
