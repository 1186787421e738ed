#include <sched.h>

#include "cli/loading.h"
#include "cli/local_runner.h"
#include "cli/progress.h"
#include "nlohmann/json.hpp"
#include "src/base/text.h"
#include "src/passes/passes.h"
#include "src/target/cpus.h"

namespace hone::cli {
namespace {

constexpr absl::Duration kDefaultBudget = absl::Seconds(90);
// For the report and for exiting.
constexpr absl::Duration kWindingUp = absl::Milliseconds(80);

struct ModelTasks {
  std::string name;
  std::string sha256;
  std::string inputs;
  Target target;
  std::vector<TaskUses> tasks;
};

absl::Status AddModelTasks(const std::string& path, const Flags& flags, const std::vector<Target>& targets,
                           std::vector<ModelTasks>& all) {
  HONE_ASSIGN_OR_RETURN(const ImportedModel model, LoadModel(path, flags));
  std::string inputs;
  for (const Port& input : model.graph.inputs)
    absl::StrAppend(&inputs, inputs.empty() ? "" : " ", ToString(model.graph.type(input.tensor).shape));
  HONE_ASSIGN_OR_RETURN(
      const Graph graph,
      Optimize(model.graph, targets.front().activations()));  // All run here, so they share an architecture.
  const std::vector<TaskUses> tasks = ExtractTasks(graph);
  const absl::Status supported = CheckAllSupported(graph);
  if (tasks.empty()) {
    const bool has_float =
        std::ranges::any_of(graph.origins, [](const Origin& origin) { return !origin.float_reason.empty(); });
    return Invalid(path, ": there is no quantized conv, depthwise or dense layer to tune. ",
                   !supported.ok() ? std::string(supported.message())
                   : has_float     ? "The model computes in float: quantize it to int8 first, with "
                                     "onnxruntime.quantization or the TFLite converter"
                                   : "`hone build` works without tuning");
  }
  if (!supported.ok())
    Notice(absl::StrCat(path, ": tuning the tasks whose shapes are known, but ", supported.message()));
  for (const Target& target : targets)
    all.push_back({Printable(std::filesystem::path(path).filename().string()), model.sha256, inputs, target, tasks});
  return absl::OkStatus();
}

std::vector<TuningTask> CombineTasks(const std::vector<ModelTasks>& models) {
  std::vector<TuningTask> tasks;
  std::map<std::pair<std::string, std::string>, size_t> index_of;
  for (const ModelTasks& model : models) {
    for (const TaskUses& uses : model.tasks) {
      const auto [entry, added] = index_of.try_emplace({uses.key, model.target.name}, tasks.size());
      if (added) tasks.push_back({uses.task, model.target, 0});
      tasks[entry->second].count += uses.count();
    }
  }
  return tasks;
}

absl::Status CheckThreads(int threads) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || threads <= CPU_COUNT(&allowed)) return absl::OkStatus();
  return Invalid("--threads ", threads, " cannot be timed on the ", Count(CPU_COUNT(&allowed), "CPU"),
                 " that this process may use");
}

std::optional<double> ShareOfPeak(const TuningReport& report, const TaskReport& task) {
  const auto peak = report.peaks.find(task.task.target.name);
  if (!task.best || peak == report.peaks.end()) return std::nullopt;
  return static_cast<double>(Macs(task.task.task)) / (task.best->best_us * 1e-6) / peak->second /
         static_cast<double>(task.best->slot.threads);
}

Json ReportJson(const TuningReport& report, double seconds) {
  static constexpr std::array<const char*, 5> kEndings = {"", "budget", "trials", "converged", "interrupted"};
  Json tasks = Json::array();
  for (const TaskReport& task : report.tasks) {
    Json entry = TaskJson(task.task.task, task.task.count);
    entry.update(
        {{"cpu", task.task.target.name}, {"trials", task.trials}, {"default_us", nullptr}, {"best_us", nullptr}});
    if (task.best) {
      entry.update({{"default_us", task.best->default_us},
                    {"best_us", task.best->best_us},
                    {"schedule", ToString(task.best->schedule)},
                    {"source", task.best->stand_in() ? "stand-in" : "tuned"},
                    {"measured_on", task.best->measured_on}});
    }
    if (const std::optional<double> share = ShareOfPeak(report, task)) entry["peak_share"] = *share;
    tasks.push_back(entry);
  }
  return {{"trials", report.trials},
          {"seconds", seconds},
          {"ended_by", kEndings[report.ending]},
          {"failures", report.failures},
          {"peak_macs_per_second", report.peaks},
          {"tasks", tasks}};
}

void PrintTarget(TuningReport report, const Target& target) {
  std::erase_if(report.tasks, [&](const TaskReport& task) { return task.task.target.name != target.name; });
  const std::string native = NativeTarget().name;
  Print(absl::StrCat(
      target.name, " (", target.isa->name, ")",
      target.name == native ? "" : ", measured on " + native + " as a stand-in",
      report.peaks.contains(target.name) ? ", peak " + WithPrefix(report.peaks[target.name]) + "MAC/s a core" : "",
      "\n"));
  Table table({"Task", ">Uses", ">Trials", ">Default µs", ">Best µs", ">Speed-up", ">Of peak"});
  const auto add = [&](std::vector<std::string> cells, double default_us, double best_us, std::optional<double> share) {
    if (best_us > 0)
      cells.insert(cells.end(), {Fixed(default_us, 2), Fixed(best_us, 2), Fixed(default_us / best_us, 2) + "x",
                                 share ? Percent(*share) : ""});
    table.AddRow(cells);
  };
  double busy_us = 0;
  for (const TaskReport& task : report.tasks) {
    const BestRecord best = task.best.value_or(BestRecord());
    add({Key(task.task.task), absl::StrCat(task.task.count), absl::StrCat(task.trials)}, best.default_us, best.best_us,
        ShareOfPeak(report, task));
    busy_us += ShareOfPeak(report, task).value_or(0) * best.best_us * static_cast<double>(task.task.count);
  }
  const double total_us = report.Total(&BestRecord::best_us);
  add({"All uses", "", ""}, report.Total(&BestRecord::default_us), total_us, total_us > 0 ? busy_us / total_us : 0);
  Print(table.ToString() + "\n");
}

// What the user should know besides the figures.
absl::Status Conclude(const TuningReport& report, const Flags& flags) {
  for (const auto& [outcome, count] : report.failures)
    Notice(absl::StrCat(Count(count, "candidate"), " ended in ", outcome, "; the log has the messages"));
  const auto untimed =
      std::ranges::count_if(report.tasks, [](const TaskReport& task) { return !task.best && task.failure.empty(); });
  if (untimed > 0)
    Notice(absl::StrCat(Count(untimed, "task"), " could not be timed yet; run the same command again to go on"));
  for (const TaskReport& task : report.tasks) {
    if (task.failure.empty()) continue;
    return absl::InternalError(absl::StrCat(
        "the default schedule of ", Key(task.task.task), " for ", task.task.target.name, " failed (", task.failure,
        "). Unless memory ran out, this is a bug in hone: please report it with this message"));
  }
  if (report.ending != TuningReport::kInterrupted) return absl::OkStatus();
  return absl::CancelledError(absl::StrCat("interrupted. The results so far are in ", flags.log_path(),
                                           "; run the same command again to go on"));
}

}  // namespace

absl::Status Tune(const Flags& flags) {
  HONE_ASSIGN_OR_RETURN(const std::vector<Target> targets, ResolveCpus(flags.cpus));
  for (const Target& target : targets) HONE_RETURN_IF_ERROR(CheckHostRuns(target));
  HONE_RETURN_IF_ERROR(CheckThreads(flags.threads));
  std::vector<ModelTasks> models;
  for (const std::string& path : flags.models) HONE_RETURN_IF_ERROR(AddModelTasks(path, flags, targets, models));
  HONE_ASSIGN_OR_RETURN(Log log, Log::Open(flags.log_path(), LogAccess::kCreate));
  for (const ModelTasks& model : models)
    HONE_RETURN_IF_ERROR(log.AddModel(model.sha256, model.inputs, model.name, model.target.name, model.tasks));

  const TuningOptions options = {
      .threads = flags.threads,
      .deadline =
          flags.start + flags.budget.value_or(flags.trials ? absl::InfiniteDuration() : kDefaultBudget) - kWindingUp,
      .trials = flags.trials,
      .strategy = flags.search == "random" ? Strategy::kRandom : Strategy::kModel,
      .seed = flags.seed};
  HONE_ASSIGN_OR_RETURN(const TuningReport report, [&] {
    LocalRunner runner;
    Progress progress(flags.start, options);
    return hone::Tune(CombineTasks(models), options, runner, log,
                      [&](const TuningReport& so_far) { progress.Show(so_far); });
  }());

  const double seconds = absl::ToDoubleSeconds(absl::Now() - flags.start);
  if (flags.json) {
    PrintJson(ReportJson(report, seconds));
  } else {
    for (const Target& target : targets) PrintTarget(report, target);
    Print(absl::StrCat(Count(report.trials, "trial"), " in ", Fixed(seconds, 1), " s",
                       report.ending == TuningReport::kNothingToGain ? ", and nothing more to gain" : "",
                       ". Results are in ", flags.log_path(), ".\n"));
  }
  return Conclude(report, flags);
}

}  // namespace hone::cli
