// One task on one CPU, and its trials.
#include <algorithm>

#include "nlohmann/json.hpp"
#include "src/kernels/cpu/cpus.h"

#include "server/dashboard/views.h"

namespace hone::dashboard {
namespace {

// More than a chart has pixels across.
constexpr int64_t kMostPoints = 2000;
constexpr int64_t kMostFailuresRead = 2000;
constexpr size_t kMostMessages = 5;

Json OrNull(double value) { return value > 0 ? Json(value) : Json(); }

// The least that a run moves: its input, weights, output and residual, each once.
int64_t BytesOf(const Task& task) {
  const int64_t pixels = task.batch() * OutputHeight(task) * OutputWidth(task);
  const int64_t inputs = task.batch() * task.height().size() * task.width().size() * task.input_channels();
  const int64_t for_an_output = SizeOf(ToDType(task.output_type())) + (task.residual_type() == Task::NONE ? 0 : 1);
  const int64_t right_sides = Macs(task) / pixels * (IsProducts(task) ? task.batch() : 1);
  return (inputs + right_sides) * (IsProducts(task) ? SizeOf(ToDType(task.input_type())) : 1) +
         pixels * task.output_channels() * for_an_output;
}

Json TrialJson(const TrialRow& trial, int64_t number) {
  return {{"number", number},
          {"created", trial.created},
          {"purpose", trial.purpose},
          {"outcome", trial.outcome},
          {"median_us", OrNull(trial.median_us)},
          {"relative", OrNull(trial.relative)},
          {"predicted", OrNull(trial.predicted)},
          {"measured_on", trial.measured_on},
          {"stale", trial.generator != kGeneratorVersion},
          {"schedule", trial.schedule},
          {"message", trial.message}};
}

// `all` gives each its number, from 1.
absl::StatusOr<Json> TrialsJson(const Records& records, std::span<const int64_t> wanted,
                                const std::vector<int64_t>& all) {
  HONE_ASSIGN_OR_RETURN(const std::vector<TrialRow> trials, records.log.Trials(wanted));
  Json list = Json::array();
  for (const TrialRow& trial : trials)
    list.push_back(TrialJson(trial, std::ranges::upper_bound(all, trial.id) - all.begin()));
  return list;
}

absl::StatusOr<Json> Failures(const Records& records, const SlotId& slot) {
  HONE_ASSIGN_OR_RETURN(std::vector<int64_t> ids, records.log.TrialIds(slot, TrialKind::kFailed));
  std::ranges::reverse(ids);
  HONE_ASSIGN_OR_RETURN(const std::vector<TrialRow> trials, records.log.Trials(Page{0, kMostFailuresRead}.Of(ids)));
  HONE_ASSIGN_OR_RETURN(const auto counts, records.log.CountFailures(slot));
  Json kinds = Json::array();
  for (const auto& [outcome, count] : counts) {
    Json examples = Json::array();
    std::set<std::string> seen;
    for (const TrialRow& trial : trials) {
      if (trial.outcome == outcome && seen.size() < kMostMessages && seen.insert(trial.message).second)
        examples.push_back({{"message", trial.message}, {"schedule", trial.schedule}});
    }
    kinds.push_back({{"outcome", outcome}, {"count", count}, {"examples", examples}});
  }
  return kinds;
}

absl::StatusOr<Choice> ChoiceOfABuild(const Records& records, const Task& task, const std::string& cpu,
                                      int64_t threads) {
  HONE_ASSIGN_OR_RETURN(const Target target, TargetNamed(cpu));
  return records.book.Choose(task, target, static_cast<int>(threads));
}

Json ScheduleInWords(const Records& records, const Task& task, const SlotId& slot) {
  const absl::StatusOr<Choice> choice = ChoiceOfABuild(records, task, slot.target, slot.threads);
  if (!choice.ok()) return std::vector{std::string(choice.status().message())};
  std::vector<std::string> sentences = choice->plan->Describe(task);
  if (choice->record) std::ranges::copy(Describe(choice->record->between), std::back_inserter(sentences));
  if (!choice->remark.empty())
    sentences.insert(sentences.begin(), "A build takes the default, because " + choice->remark + ".");
  return sentences;
}

}  // namespace

absl::StatusOr<Json> TaskFigures(const Records& records, const TaskRow& row, const std::string& target,
                                 int64_t threads) {
  HONE_ASSIGN_OR_RETURN(const Task task, ParseKey(row.key));
  Json figures = {{"id", row.id},           {"key", row.key},      {"op", OpName(task)}, {"macs", Macs(task)},
                  {"bytes", BytesOf(task)}, {"source", "default"}, {"stale", false}};
  for (const char* key :
       {"default_us", "best_us", "spread", "peak_macs_per_second", "peak_share", "measured_on", "schedule"})
    figures[key] = nullptr;
  const absl::StatusOr<Choice> choice = ChoiceOfABuild(records, task, target, threads);
  figures["algorithm"] = choice.ok() ? Json(choice->plan->algorithm()) : Json();
  figures["multiplies"] = static_cast<double>(Macs(task)) * (choice.ok() ? choice->plan->MultiplyShare(task) : 1);
  const BestRecord* best = records.Best(row.key, target, threads);
  if (best == nullptr) return figures;
  HONE_ASSIGN_OR_RETURN(double peak, records.log.Peak(target, best->measured_on));
  peak *= static_cast<double>(threads);
  figures.update(
      {{"source", best->source_name()},
       {"stale", best->stale()},
       {"default_us", OrNull(best->default_us)},
       {"best_us", OrNull(best->best_us)},
       {"spread", OrNull(best->spread)},
       {"peak_macs_per_second", OrNull(peak)},
       {"peak_share", peak * best->best_us > 0 ? Json(ShareOfPeak(Macs(task), best->best_us, peak)) : Json()},
       {"measured_on", best->measured_on},
       {"schedule", ToString(best->schedule)}});
  return figures;
}

absl::StatusOr<Json> TaskView(const Records& records, const SlotId& slot) {
  HONE_ASSIGN_OR_RETURN(const std::string key, records.log.TaskKey(slot.task));
  HONE_ASSIGN_OR_RETURN(const Task task, ParseKey(key));
  HONE_ASSIGN_OR_RETURN(Json view, TaskFigures(records, {slot.task, key}, slot.target, slot.threads));
  HONE_ASSIGN_OR_RETURN(const std::vector<ModelRow> users, records.log.ModelsWith(slot.task, slot.target));
  Json models = Json::array();
  for (const ModelRow& model : users) models.push_back({{"id", model.id}, {"name", model.name}});

  HONE_ASSIGN_OR_RETURN(const std::vector<int64_t> ids, records.log.TrialIds(slot, TrialKind::kAny));
  const int64_t stride = std::max<int64_t>(CeilDiv(std::ssize(ids), kMostPoints), 1);
  std::vector<int64_t> plotted;
  for (int64_t i = 0; i < std::ssize(ids); i += stride) plotted.push_back(ids[i]);
  HONE_ASSIGN_OR_RETURN(Json points, TrialsJson(records, plotted, ids));
  for (Json& point : points) point.erase("message");
  HONE_ASSIGN_OR_RETURN(const Json failures, Failures(records, slot));
  view.update({{"cpu", slot.target},
               {"threads", slot.threads},
               {"models", models},
               {"words", ScheduleInWords(records, task, slot)},
               {"failures", failures},
               {"trial_count", ids.size()},
               {"point_stride", stride}});
  view["points"] = std::move(points);
  return view;
}

absl::StatusOr<Json> TrialList(const Records& records, const SlotId& slot, const Page& page) {
  HONE_RETURN_IF_ERROR(records.log.TaskKey(slot.task).status());
  HONE_ASSIGN_OR_RETURN(const std::vector<int64_t> ids, records.log.TrialIds(slot, TrialKind::kAny));
  const std::vector<int64_t> newest_first(ids.rbegin(), ids.rend());
  Json view = page.Describe(ids.size());
  HONE_ASSIGN_OR_RETURN(view["trials"], TrialsJson(records, page.Of(newest_first), ids));
  return view;
}

}  // namespace hone::dashboard
