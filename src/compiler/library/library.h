// The build: an imported model into a C library.
#pragma once

#include "src/compiler/choices/weight_room.h"
#include "src/compiler/library/object.h"
#include "src/compiler/library/weights_file.h"

namespace hone {

struct BuildOptions {
  // They have one platform. With more than one, the portable variant is added, and the library chooses by CPU features
  // when first used.
  std::vector<Target> targets;
  ObjectOptions object = {.name = "model"};
  int64_t weight_room = DefaultWeightRoom(/*model_file_bytes=*/0);
};

// Everything decided, and nothing compiled yet.
struct BuildPlan {
  SizedModel model;               // Optimized.
  std::vector<Program> programs;  // One for each target.
  ConstantPool constants;
};

absl::StatusOr<BuildPlan> PlanBuild(const SizedModel& imported, const ScheduleBook& book, const BuildOptions& options);
// The same for a model that has been optimized for the targets' architecture.
absl::StatusOr<BuildPlan> PlanOptimizedBuild(SizedModel optimized, const ScheduleBook& book,
                                             const BuildOptions& options);

struct Library {
  std::string header;
  Libraries files;
  std::optional<WeightsFile> weights;  // If they lie outside.
};

// The same plan gives the same bytes. Takes the plan's constants.
absl::StatusOr<Library> CompileLibrary(BuildPlan& plan, const ObjectOptions& options);

}  // namespace hone
