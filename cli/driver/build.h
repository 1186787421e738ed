// From a model file to a C library on disk.
#pragma once

#include "cli/driver/compile.h"
#include "cli/driver/models.h"

namespace hone::driver {

// The tasks that could be tuned, and have only their default schedule on one CPU.
struct UntunedTasks {
  Target target;
  std::vector<Task> tasks;
};

struct BuildRequest {
  ModelFile model;
  CompileOptions compile;
  std::string output_dir;
  // Called, before anything is compiled, if a CPU that `compile` names has untuned tasks. An error ends the build.
  std::function<absl::Status(const std::vector<UntunedTasks>&)> on_untuned;
};

struct BuiltLibrary {
  std::vector<std::string> files;           // The libraries, the header and any weights file.
  std::vector<Program> programs;            // One for each CPU variant.
  int64_t library_bytes = 0;                // Of the shared library.
  int64_t weights_bytes = 0;                // Of the weights file, or 0.
  std::vector<std::string> external_files;  // In which the model keeps weights, as it names them.
};

// Gives the notices about the schedules that a plan has taken.
void NotePlan(const BuildPlan& plan, const Callbacks& callbacks);

// Only records with these keys, or these sizeless keys, can change the programs.
std::set<std::string> ScheduleKeysOf(const std::vector<Program>& programs);

// Writes all the files or none.
absl::StatusOr<BuiltLibrary> Build(const BuildRequest& request, const Callbacks& callbacks);

}  // namespace hone::driver
