#include "cli/tuning_report.h"

#include <cmath>
#include <set>

#include "cli/driver/lock_update.h"
#include "cli/output.h"
#include "cli/task_json.h"
#include "nlohmann/json.hpp"
#include "src/base/text.h"
#include "src/kernels/families/families.h"

namespace hone::cli {
namespace {

std::optional<double> ShareOfPeak(const TuningReport& report, const TaskReport& task) {
  const auto peak = report.peaks.find(task.task.target.name);
  if (!task.best || peak == report.peaks.end()) return std::nullopt;
  return hone::ShareOfPeak(Macs(task.task.task), task.best->best_us,
                           peak->second * static_cast<double>(task.best->slot.threads));
}

// Of its best schedule. A farm with a newer hone may have one that is unknown here.
std::string AlgorithmOf(const TaskReport& task) {
  if (!task.best) return "";
  const absl::StatusOr<PlanPtr> plan = MakePlan(task.task.task, *task.task.target.isa, task.best->schedule);
  return plan.ok() ? (*plan)->algorithm() : "unknown";
}

// "1.05x ±0.01", or nothing for a gain that is within its spread. Records of older logs have no spread.
std::optional<std::string> GainText(double default_us, double best_us, double spread) {
  constexpr double kLastDigit = 0.01;
  const double gain = default_us / best_us;
  if (std::abs(gain - 1) <= std::max(gain * spread, kLastDigit / 2)) return std::nullopt;
  return Fixed(gain, 2) + "x" + (spread > 0 ? " ±" + Fixed(std::max(gain * spread, kLastDigit), 2) : "");
}

Json SpreadJson(double spread) { return spread > 0 ? Json(spread) : Json(); }

Json ReportJson(const TuningReport& report, double seconds) {
  static constexpr std::array<const char*, 5> kEndings = {"", "budget", "trials", "converged", "interrupted"};
  Json tasks = Json::array();
  for (const TaskReport& task : report.tasks) {
    Json entry = TaskJson(task.task.task, task.task.count);
    entry.update({{"cpu", task.task.target.name},
                  {"threads", task.task.threads},
                  {"trials", task.trials},
                  {"default_us", nullptr},
                  {"best_us", nullptr}});
    if (task.best) {
      entry.update({{"default_us", task.best->default_us},
                    {"best_us", task.best->best_us},
                    {"spread", SpreadJson(task.best->spread)},
                    {"schedule", ToString(task.best->schedule)},
                    {"between", ToString(task.best->between)},
                    {"algorithm", AlgorithmOf(task)},
                    {"source", task.best->source_name()},
                    {"measured_on", task.best->measured_on}});
    }
    if (const std::optional<double> share = ShareOfPeak(report, task)) entry["peak_share"] = *share;
    tasks.push_back(entry);
  }
  Json models = Json::array();
  for (const ModelReport& model : report.models) {
    models.push_back({{"name", model.name},
                      {"cpu", model.time.slot.target},
                      {"threads", model.time.slot.threads},
                      {"measured_on", model.time.slot.measured_on},
                      {"default_us", model.time.default_us},
                      {"tuned_us", model.time.tuned_us},
                      {"spread", SpreadJson(model.time.spread)},
                      {"demoted", model.demoted}});
  }
  return {{"trials", report.trials},
          {"seconds", seconds},
          {"ended_by", kEndings[report.ending]},
          {"failures", report.failures},
          {"peak_macs_per_second", report.peaks},
          {"tasks", tasks},
          {"models", models}};
}

std::string Describe(const ModelReport& model) {
  const ModelTime& time = model.time;
  const auto with_unit = [](double us) { return us < 1000 ? Fixed(us, 2) + " µs" : Fixed(us / 1000, 3) + " ms"; };
  const std::string no_gain = "no difference beyond the spread of " + Percent(time.spread);
  std::string text = absl::StrCat(
      model.name, " as built", time.slot.measured_on == time.slot.target ? "" : ", timed on " + time.slot.measured_on,
      ": ", with_unit(time.default_us), " by default, ", with_unit(time.tuned_us), " tuned (",
      GainText(time.default_us, time.tuned_us, time.spread).value_or(no_gain), ").");
  if (!model.demoted.empty())
    absl::StrAppend(&text, " ", Count(std::ssize(model.demoted), "schedule"),
                    " lost there, and gave way to the default.");
  return text + "\n\n";
}

void PrintTarget(TuningReport report, const Target& target, int threads) {
  std::erase_if(report.tasks, [&](const TaskReport& task) {
    return task.task.target.name != target.name || task.task.threads != threads;
  });
  const auto stand_in =
      std::ranges::find_if(report.tasks, [](const TaskReport& task) { return task.best && task.best->stand_in(); });
  Print(absl::StrCat(
      target.name, " (", target.isa->name, ")", threads > 1 ? ", " + Count(threads, "thread") : "",
      stand_in == report.tasks.end()
          ? ""
          : ", measured on " + stand_in->best.value_or(BestRecord()).measured_on + " as a stand-in",
      report.peaks.contains(target.name) ? ", peak " + WithPrefix(report.peaks[target.name]) + "MAC/s a core" : "",
      "\n"));
  Table table({"Task", "Algorithm", ">Uses", ">Trials", ">Default µs", ">Best µs", ">Speed-up", ">Of peak"});
  const auto add = [&](std::vector<std::string> cells, double default_us, double best_us, double spread,
                       std::optional<double> share) {
    if (best_us > 0)
      cells.insert(cells.end(), {Fixed(default_us, 2), Fixed(best_us, 2),
                                 GainText(default_us, best_us, spread).value_or("none"), share ? Percent(*share) : ""});
    table.AddRow(cells);
  };
  double busy_us = 0;
  for (const TaskReport& task : report.tasks) {
    const BestRecord best = task.best.value_or(BestRecord());
    add({Key(task.task.task), AlgorithmOf(task), absl::StrCat(task.task.count), absl::StrCat(task.trials)},
        best.default_us, best.best_us, best.spread, ShareOfPeak(report, task));
    busy_us += ShareOfPeak(report, task).value_or(0) * best.best_us * static_cast<double>(task.task.count);
  }
  const double total_us = report.Total(&BestRecord::best_us);
  add({"Sum of tasks", "", "", ""}, report.Total(&BestRecord::default_us), total_us, report.SpreadOfTotal(),
      total_us > 0 ? busy_us / total_us : 0);
  Print(table.ToString() + "\n");
  for (const ModelReport& model : report.models) {
    if (model.time.slot.target == target.name && model.time.slot.threads == threads) Print(Describe(model));
  }
}

}  // namespace

void PrintTuningReport(const TuningReport& report, double seconds, const std::string& log, bool json,
                       std::optional<int64_t> job) {
  if (json) {
    Json all = ReportJson(report, seconds);
    if (job) all["job"] = *job;
    PrintJson(all);
  } else {
    std::set<std::pair<std::string, int>> printed;
    for (const TaskReport& task : report.tasks) {
      if (printed.emplace(task.task.target.name, task.task.threads).second)
        PrintTarget(report, task.task.target, task.task.threads);
    }
    Print(absl::StrCat(Count(report.trials, "trial"), " in ", Fixed(seconds, 1), " s",
                       report.ending == TuningReport::kNothingToGain ? ", and nothing more to gain" : "",
                       ". Results are in ", log, ".\n"));
  }
  for (const auto& [outcome, count] : report.failures)
    Notice(absl::StrCat(Count(count, "candidate"), " ended in ", outcome,
                        ". The log has the messages, and `hone log retry` lets tuning try them again"));
  if (const auto disturbed = std::ranges::count_if(report.tasks, &TaskReport::disturbed); disturbed > 0) {
    Notice(absl::StrCat("the machine was too busy to retime the leaders of ", Count(disturbed, "task"),
                        ", so a faster schedule may have been passed over; run the same command again to go on"));
  }
  const auto untimed =
      std::ranges::count_if(report.tasks, [](const TaskReport& task) { return !task.best && task.failure.empty(); });
  if (untimed > 0)
    Notice(absl::StrCat(Count(untimed, "task"), " could not be timed yet; run the same command again to go on"));
}

absl::Status FinishTuning(const driver::TuningOutcome& outcome, const Flags& flags) {
  if (!outcome.status.ok() || !flags.lock) return outcome.status;
  HONE_ASSIGN_OR_RETURN(const int64_t added, driver::AddMissingToLockFile(*flags.lock, outcome.report));
  Notice(absl::StrCat("added ", Count(added, "line"), " to ", *flags.lock));
  return absl::OkStatus();
}

}  // namespace hone::cli
