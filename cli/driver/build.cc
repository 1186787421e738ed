#include "cli/driver/build.h"

#include <algorithm>

#include "src/base/files.h"
#include "src/base/text.h"
#include "src/compiler/library/variants.h"
#include "src/kernels/task/layer_work.h"

namespace hone::driver {
namespace {

void NoteChoices(const Program& program, const Callbacks& callbacks) {
  int64_t stale = 0;
  bool needs_the_target = false;  // A stand-in's records never replace those of the target itself.
  for (const TaskChoice& task : program.tasks) {
    if (task.choice.stale()) ++stale;
    needs_the_target |= task.choice.stale() && task.choice.source == Choice::kTuned;
    if (!task.choice.remark.empty())
      callbacks.notice(absl::StrCat(Key(task.task), " for ", program.target.name, ": ", task.choice.remark));
  }
  if (stale == 0) return;
  callbacks.notice(absl::StrCat(Count(stale, "schedule"), " for ", program.target.name,
                                " came from another version of the code generator; tuning again",
                                needs_the_target ? " on that CPU" : "", " may gain more"));
}

void NoteUntriedTiles(const Program& program, const Callbacks& callbacks) {
  const int64_t untried = std::ranges::count_if(program.tasks, &TaskChoice::misses_tiles);
  if (untried == 0) return;
  callbacks.notice(absl::StrCat("AMX was not tried for ", Count(untried, "schedule"), " of ", program.target.name,
                                ", which use VNNI where the default uses AMX; tuning again on a machine with AMX "
                                "should gain"));
}

void NoteVariantsNeverChosen(const std::vector<Program>& programs, const Callbacks& callbacks) {
  const std::vector<LibraryVariant> variants = ListVariants(programs);
  for (size_t index = 1; index < variants.size(); ++index) {
    if (variants[index].required_features != variants[index - 1].required_features) continue;
    callbacks.notice(absl::StrCat(variants[index].target.name, " has the same features as ",
                                  variants[index - 1].target.name, ", so the library never chooses it"));
  }
}

// The portable variant counts only if it is among the `named` targets.
std::vector<UntunedTasks> FindUntunedTasks(const std::vector<Program>& programs, const std::vector<Target>& named) {
  std::vector<UntunedTasks> all;
  for (const Program& program : programs) {
    if (std::ranges::count(named, program.target.name, &Target::name) == 0) continue;
    UntunedTasks untuned = {.target = program.target};
    for (const TaskChoice& task : program.tasks) {
      if (task.choice.source == Choice::kDefault) untuned.tasks.push_back(task.task);
    }
    if (!untuned.tasks.empty()) all.push_back(std::move(untuned));
  }
  return all;
}

// The header and the weights file have one name on all platforms. A library that was left beside another build's would
// be given a workspace of the wrong size.
absl::Status CheckHoldsNoOtherPlatform(const std::filesystem::path& folder, const CompileOptions& options) {
  for (const Platform other : {Platform::kLinux, Platform::kMacos, Platform::kWindows}) {
    const std::filesystem::path library = folder / SharedLibraryName(options.name, other);
    if (other == options.platform || !WouldReplace(library)) continue;
    return Invalid("'", library.string(), "' is for another platform, and this build would replace its header. ",
                   "Give each platform its own --output-dir, or delete that library");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> WriteLibrary(const Library& library, const std::filesystem::path& folder,
                                                      const std::string& name) {
  std::vector<OutputFile> files;
  const auto add = [&](const LibraryFile& file) { files.push_back({folder / file.name, {file.bytes}}); };
  add(library.files.static_library);
  add(library.files.shared_library);
  files.back().is_executable = true;  // As linkers leave it. Windows loads no DLL that it may not execute.
  if (library.files.import_library) add(*library.files.import_library);
  files.push_back({folder / (name + ".h"), {library.header}});
  if (library.weights) files.push_back({folder / (name + ".weights"), library.weights->pieces()});
  HONE_RETURN_IF_ERROR(WriteFiles(files));
  std::vector<std::string> paths(files.size());
  std::ranges::transform(files, paths.begin(), &OutputFile::path);
  return paths;
}

}  // namespace

void NotePlan(const BuildPlan& plan, const Callbacks& callbacks) {
  for (const Program& program : plan.programs) {
    NoteChoices(program, callbacks);
    NoteLoans(program, callbacks);
    NoteUntriedTiles(program, callbacks);
  }
  NoteVariantsNeverChosen(plan.programs, callbacks);
}

std::set<std::string> ScheduleKeysOf(const std::vector<Program>& programs) {
  std::set<std::string> keys;
  for (const Program& program : programs) {
    for (const TaskChoice& task : program.tasks) keys.insert(task.is_open ? SizelessKey(task.task) : Key(task.task));
  }
  return keys;
}

absl::StatusOr<BuiltLibrary> Build(const BuildRequest& request, const Callbacks& callbacks) {
  HONE_RETURN_IF_ERROR(CheckHoldsNoOtherPlatform(request.output_dir, request.compile));
  HONE_ASSIGN_OR_RETURN(const ImportedModel model, LoadModel(request.model, callbacks));
  HONE_ASSIGN_OR_RETURN(const BuildOptions options, MakeBuildOptions(request.compile, model));
  // Whoever insists on tuned tasks means tuned for these threads.
  HONE_ASSIGN_OR_RETURN(const ScheduleBook book, request.on_untuned
                                                     ? LoadSchedules(request.compile.schedules, callbacks)
                                                     : LoadSchedules(request.compile, callbacks));
  HONE_ASSIGN_OR_RETURN(BuildPlan plan, PlanBuild(model.sized, book, options));
  NotePlan(plan, callbacks);
  const std::vector<UntunedTasks> untuned = FindUntunedTasks(plan.programs, options.targets);
  if (request.on_untuned && !untuned.empty()) HONE_RETURN_IF_ERROR(request.on_untuned(untuned));

  HONE_ASSIGN_OR_RETURN(const Library library, CompileLibrary(plan, options.object));
  if (library.weights && !options.object.weights_outside) {
    callbacks.notice(absl::StrCat("the weights are too large for a library, so they are in a file of their own, which ",
                                  options.object.name, "_load_weights loads"));
  }
  HONE_ASSIGN_OR_RETURN(std::vector<std::string> files, WriteLibrary(library, request.output_dir, options.object.name));
  return BuiltLibrary{.files = std::move(files),
                      .programs = std::move(plan.programs),
                      .library_bytes = std::ssize(library.files.shared_library.bytes),
                      .weights_bytes = library.weights ? library.weights->size() : 0,
                      .external_files = model.external_files};
}

}  // namespace hone::driver
