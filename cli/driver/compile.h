// The user's choices that decide a model's code. Build, Run, Bench and LookUpSchedules all take them, so they agree.
#pragma once

#include "cli/driver/models.h"
#include "cli/driver/schedules.h"
#include "src/compiler/library/loaded_model.h"

namespace hone::driver {

// What --max-batch auto leaves open, and the first limit of a batch that cannot be open altogether.
inline constexpr int64_t kAutomaticBatch = 32;

struct CompileOptions {
  std::string cpus = "native";  // As ResolveCpus takes them.
  Platform platform = Platform::kLinux;
  int threads = 1;
  std::string name = "model";  // Names the library's files, and starts each of its symbols.
  ScheduleSource schedules;
  // Bytes that faster algorithms may add to the weights, for each CPU. The default follows the model's size.
  std::optional<int64_t> max_extra_weights;
  bool weights_file = false;
};

// The one place where the user's options become the compiler's.
absl::StatusOr<BuildOptions> MakeBuildOptions(const CompileOptions& options, const ImportedModel& model);

// The schedules of the options' source, with loans from other thread counts.
absl::StatusOr<ScheduleBook> LoadSchedules(const CompileOptions& options, const Callbacks& callbacks);

// Says which schedules were tuned for another thread count, if any.
void NoteLoans(const Program& program, const Callbacks& callbacks);

// Calls `attempt` with these sizes. If the model does not take those, it tries smaller batches, with a notice.
absl::Status WithWidestBatch(GivenSizes sizes, const std::function<absl::Status(const GivenSizes&)>& attempt,
                             const Callbacks& callbacks);

// Fails if a build would refuse the sizes of one of the models. Other faults are left to whoever uses them next.
absl::Status CheckSizes(const ModelFiles& models);

// Compiles the model as Build would, and loads it into this process.
absl::StatusOr<LoadedModel> CompileAndLoad(const ImportedModel& model, const CompileOptions& options,
                                           const Callbacks& callbacks);

}  // namespace hone::driver
