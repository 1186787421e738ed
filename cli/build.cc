#include "cli/driver/build.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "cli/console.h"
#include "cli/farm_output.h"
#include "cli/options.h"
#include "cli/task_json.h"
#include "cli/values.h"
#include "nlohmann/json.hpp"
#include "src/base/text.h"
#include "src/compiler/placement/workspace.h"

namespace hone::cli {
namespace {

std::string DbFlag(const Flags& flags) { return flags.db ? " --db " + ShellWord(*flags.db) : ""; }

std::string TuneCommand(const Flags& flags, const Target& target) {
  std::string command = absl::StrCat("hone tune ", ShellPath(flags.models.front()), " --cpu ", target.name);
  if (flags.threads != 1) absl::StrAppend(&command, " --threads ", flags.threads);
  if (flags.lock) absl::StrAppend(&command, " --lock ", ShellWord(*flags.lock));
  return command + SizeFlags(flags.sizes) + DbFlag(flags) + ServerFlags(flags);
}

// Lists the tasks, and the commands that would tune them.
absl::Status StrictError(const std::vector<driver::UntunedTasks>& untuned, const Flags& flags) {
  std::string keys;
  std::string remedy;
  for (const auto& [target, tasks] : untuned) {
    for (const Task& task : tasks) absl::StrAppend(&keys, "\n  ", target.name, ": ", Key(task));
    absl::StrAppend(&remedy, "\n  ", TuneCommand(flags, target));
  }
  return absl::FailedPreconditionError(absl::StrCat("--strict: these tasks have only their default schedule:", keys,
                                                    "\nTune them, on a machine with that CPU:", remedy));
}

Json LibraryJson(const driver::BuiltLibrary& library) {
  Json cpus = Json::array();
  Json tasks = Json::array();
  Json float_tasks = Json::array();
  Json extra_weights = Json::array();
  for (const Program& program : library.programs) {
    cpus.push_back(program.target.name);
    const ExtraWeights& extra = program.extra_weights;
    extra_weights.push_back({{"cpu", program.target.name},
                             {"bytes", extra.taken},
                             {"wanted_bytes", extra.wanted},
                             {"max_bytes", extra.room}});
    for (const TaskChoice& task : program.tasks) {
      Json& list = HasFloatWeights(task.task) ? float_tasks : tasks;
      list.push_back(ChoiceJson(task, program.target));
    }
  }
  return {{"files", library.files},
          {"external_data", library.external_files},
          {"cpus", cpus},
          {"workspace_bytes", WorkspaceBytes(library.programs)},
          {"library_bytes", library.library_bytes},
          {"weights_bytes", library.weights_bytes},
          {"extra_weights", extra_weights},
          {"schedule_keys", driver::ScheduleKeysOf(library.programs)},
          {"tasks", tasks},
          {"float_tasks", float_tasks}};
}

std::string Bytes(int64_t bytes) { return WithPrefix(static_cast<double>(bytes)) + "B"; }

std::string DescribeWorkspace(int64_t most_bytes) {
  return most_bytes < kMaxWorkspaceBytes ? "is " + Bytes(most_bytes) : "follows the sizes";
}

std::string DescribeAlgorithm(const TaskChoice& task) {
  std::string text = task.choice.plan->algorithm();
  if (task.for_the_cache) absl::StrAppend(&text, "; would not stay in the cache: ", *task.for_the_cache);
  for (const auto& [algorithm, uses] : task.without_room)
    absl::StrAppend(&text, "; no room for ", uses, ": ", algorithm);
  if (task.without_view > 0) absl::StrAppend(&text, "; input copied for ", task.without_view);
  return text;
}

std::string DescribeSource(const TaskChoice& task) {
  const std::optional<BestRecord>& record = task.choice.record;
  std::string text = task.choice.source_name();
  if (record && record->stand_in()) absl::StrAppend(&text, ", measured on ", record->measured_on);
  if (task.unlike_trial > 0) absl::StrAppend(&text, "; timed with other values for ", task.unlike_trial);
  return text;
}

std::string DescribeExtraWeights(const Program& program) {
  const ExtraWeights& extra = program.extra_weights;
  if (extra.wanted == 0) return "";
  std::string text = absl::StrCat("; weights grew by ", Bytes(extra.taken), " of at most ", Bytes(extra.room));
  int64_t without_room = 0;
  for (const TaskChoice& task : program.tasks) {
    for (const auto& [algorithm, uses] : task.without_room) without_room += uses;
  }
  if (without_room == 0) return text;
  return absl::StrCat(text, ". ", Count(without_room, "layer"),
                      " had no room for the fastest algorithm; --max-extra-weights ", CeilDiv(extra.wanted, 1'000'000),
                      "MB makes room");
}

int64_t CountTasks(const Program& program, Choice::Source source) {
  return std::ranges::count_if(program.tasks, [&](const TaskChoice& task) { return task.choice.source == source; });
}

void PrintTasks(const driver::BuiltLibrary& library) {
  Table table({"Task", "CPU", ">Uses", "Algorithm", "Source"});
  for (const Program& program : library.programs) {
    for (const TaskChoice& task : program.tasks)
      table.AddRow({Key(task.task), program.target.name, absl::StrCat(task.count), DescribeAlgorithm(task),
                    DescribeSource(task)});
  }
  if (table.has_rows()) Print(table.ToString() + "\n");
}

void PrintLibrary(const driver::BuiltLibrary& library, bool brief) {
  if (!brief) PrintTasks(library);
  for (const Program& program : library.programs) {
    Print(absl::StrCat(program.target.name, ": ", CountTasks(program, Choice::kTuned), " tuned, ",
                       CountTasks(program, Choice::kStandIn), " stand-in, ", CountTasks(program, Choice::kDefault),
                       " default", DescribeExtraWeights(program), "\n"));
  }
  Print(absl::StrCat("Wrote ", brief ? library.files.front() : absl::StrJoin(library.files, ", "), ". The library has ",
                     Bytes(library.library_bytes),
                     library.weights_bytes == 0 ? "" : ", its weights file " + Bytes(library.weights_bytes),
                     ", and the workspace ", DescribeWorkspace(WorkspaceBytes(library.programs)), ".\n"));
}

// The two flags each have a default, and one of them alone seldom gives the library that was meant.
void NotePlatform(const Target& first, const Flags& flags) {
  if (!flags.platform && first.name.starts_with("apple-"))
    Notice("this library is for Linux; add --platform macos for a Mac");
  if (first.platform == Platform::kLinux || flags.cpus_given) return;
  Notice(absl::StrCat("this library is for this machine's CPU, ", first.name,
                      "; name those of your users, as in --cpu ",
                      first.platform == Platform::kMacos ? "apple-m1,apple-m2" : "haswell,alderlake,znver4"));
}

}  // namespace

absl::Status Build(const Flags& flags) {
  driver::BuildRequest request = {
      .model = ModelFileFrom(flags), .compile = CompileOptionsFrom(flags), .output_dir = flags.output_dir};
  if (flags.strict) request.on_untuned = [&](const auto& untuned) { return StrictError(untuned, flags); };
  HONE_ASSIGN_OR_RETURN(const driver::BuiltLibrary library, driver::Build(request, PrintNotices()));
  NotePlatform(library.programs.front().target, flags);
  flags.json ? PrintJson(LibraryJson(library)) : PrintLibrary(library, flags.brief);
  return absl::OkStatus();
}

}  // namespace hone::cli
