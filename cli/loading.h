// From flags to a model that is ready for a target.
#pragma once

#include "cli/commands.h"
#include "cli/output.h"
#include "src/import/import.h"
#include "src/target/target.h"
#include "src/task/task.h"

namespace hone::cli {

// Prints the importer's notices.
absl::StatusOr<ImportedModel> LoadModel(const std::string& path, const Flags& flags);

// After all passes.
absl::StatusOr<Graph> PrepareFor(const Graph& imported, const Target& target);

// For subcommands that take one CPU.
absl::StatusOr<Target> OneTarget(const Flags& flags);
absl::Status CheckHostRuns(const Target& target);

// The keys that every listing of tasks has.
Json TaskJson(const Task& task, int64_t count);

}  // namespace hone::cli
