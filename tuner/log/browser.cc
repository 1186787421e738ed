#include "tuner/log/browser.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace hone {

absl::StatusOr<std::vector<ModelRow>> LogBrowser::QueryModels(const std::string& condition,
                                                              const sqlite::Values& parameters) {
  return database_.Collect<std::vector<ModelRow>>(
      "SELECT id, name, sha256, inputs FROM models WHERE " + condition + " ORDER BY name, id", parameters,
      [](const sqlite::Row& row) { return ModelRow{row.Int(0), row.Text(1), row.Text(2), row.Text(3)}; });
}

absl::StatusOr<std::vector<ModelRow>> LogBrowser::Models() { return QueryModels("true", {}); }

absl::StatusOr<ModelRow> LogBrowser::Model(int64_t id) {
  HONE_ASSIGN_OR_RETURN(const std::vector<ModelRow> models, QueryModels("id = ?", {id}));
  if (models.empty()) return absl::NotFoundError(absl::StrCat("the log has no model ", id));
  return models.front();
}

absl::StatusOr<std::vector<ModelRow>> LogBrowser::ModelsWith(int64_t task, const std::string& target) {
  return QueryModels("id IN (SELECT model_id FROM layers WHERE task_id = ? AND target = ?)", {task, target});
}

absl::StatusOr<std::string> LogBrowser::TaskKey(int64_t id) {
  absl::StatusOr<std::string> key = absl::NotFoundError(absl::StrCat("the log has no task ", id));
  HONE_RETURN_IF_ERROR(
      database_.Query("SELECT key FROM tasks WHERE id = ?", {id}, [&](const sqlite::Row& row) { key = row.Text(0); }));
  return key;
}

absl::StatusOr<std::map<std::string, std::vector<LayerRow>>> LogBrowser::Layers(int64_t model) {
  std::map<std::string, std::vector<LayerRow>> layers;
  HONE_RETURN_IF_ERROR(database_.Query(
      "SELECT target, name, task_id, key FROM layers JOIN tasks ON tasks.id = task_id WHERE model_id = "
      "? ORDER BY target, position",
      {model},
      [&](const sqlite::Row& row) { layers[row.Text(0)].push_back({row.Text(1), {row.Int(2), row.Text(3)}}); }));
  return layers;
}

absl::StatusOr<std::vector<ModelTime>> LogBrowser::ModelTimes(const ModelRow& model, const std::string& target,
                                                              int64_t threads) {
  return database_.Collect<std::vector<ModelTime>>(
      "SELECT schedules, default_us, tuned_us, spread, measured_on FROM model_times "
      "LEFT JOIN model_spreads USING (model_id, target, threads, measured_on, created) "
      "WHERE model_id = ? AND target = ? AND threads = ? ORDER BY measured_on != target, created DESC",
      {model.id, target, threads}, [&](const sqlite::Row& row) {
        return Log::ReadModelTime({model.sha256, model.inputs, target, threads, row.Text(4)}, row);
      });
}

absl::StatusOr<std::vector<LayerShare>> LogBrowser::LayerShares(const ModelRow& model, const ModelSlot& slot) {
  return database_.Collect<std::vector<LayerShare>>(
      "SELECT name, kernel, algorithm, share FROM model_layers "
      "WHERE model_id = ? AND target = ? AND threads = ? AND measured_on = ? ORDER BY position",
      {model.id, slot.target, slot.threads, slot.measured_on},
      [](const sqlite::Row& row) { return LayerShare{row.Text(0), row.Text(1), row.Text(2), row.Real(3)}; });
}

absl::StatusOr<std::map<double, double>> LogBrowser::TimeHistory(const ModelRow& model, const ModelSlot& slot,
                                                                 int64_t count) {
  const char* of_slot = " WHERE model_id = ?1 AND target = ?2 AND threads = ?3 AND measured_on = ?4 ";
  return database_.Collect<std::map<double, double>>(
      absl::StrCat("SELECT created, tuned_us FROM model_history", of_slot,
                   "UNION SELECT created, tuned_us FROM model_times", of_slot, "ORDER BY 1 DESC LIMIT ?5"),
      {model.id, slot.target, slot.threads, slot.measured_on, count},
      [](const sqlite::Row& row) { return std::pair(row.Real(0), row.Real(1)); });
}

absl::StatusOr<double> LogBrowser::Peak(const std::string& target, const std::string& measured_on) {
  double peak = 0;
  HONE_RETURN_IF_ERROR(database_.Query(
      "SELECT max(macs_per_second) FROM peaks JOIN machines ON machines.id = machine_id WHERE target = ? AND cpu = ?",
      {target, measured_on}, [&](const sqlite::Row& row) { peak = row.Real(0); }));
  return peak;
}

absl::StatusOr<std::vector<int64_t>> LogBrowser::TrialIds(const SlotId& slot, TrialKind kind) {
  static constexpr std::array<const char*, 4> kConditions = {"true", "purpose = 'search'", "purpose = 'retime'",
                                                             "outcome != 'ok'"};
  std::vector<int64_t> ids;
  HONE_RETURN_IF_ERROR(database_.Query(
      absl::StrCat("SELECT id FROM trials WHERE task_id = ? AND target = ? AND threads = ? AND ",
                   kConditions[static_cast<int>(kind)]),
      {slot.task, slot.target, slot.threads}, [&](const sqlite::Row& row) { ids.push_back(row.Int(0)); }));
  if (!std::ranges::is_sorted(ids)) std::ranges::stable_sort(ids);  // They come in a few sorted runs.
  return ids;
}

absl::StatusOr<std::map<std::string, int64_t>> LogBrowser::CountFailures(const SlotId& slot) {
  return database_.Collect<std::map<std::string, int64_t>>(
      "SELECT outcome, count(*) FROM trials WHERE task_id = ? AND target = ? AND threads = ? AND "
      "outcome != 'ok' GROUP BY outcome",
      {slot.task, slot.target, slot.threads},
      [](const sqlite::Row& row) { return std::pair(row.Text(0), row.Int(1)); });
}

absl::StatusOr<std::vector<TrialRow>> LogBrowser::Trials(std::span<const int64_t> ids) {
  return database_.Collect<std::vector<TrialRow>>(
      "SELECT trials.id, created, purpose, outcome, message, schedule, cpu, generator, median_us, relative, predicted "
      "FROM json_each(?) AS wanted CROSS JOIN trials ON trials.id = wanted.value CROSS JOIN machines ON machines.id = "
      "machine_id",
      {"[" + absl::StrJoin(ids, ",") + "]"}, [](const sqlite::Row& row) {
        return TrialRow{row.Int(0),  row.Real(1), row.Text(2), row.Text(3), row.Text(4), row.Text(5),
                        row.Text(6), row.Int(7),  row.Real(8), row.Real(9), row.Real(10)};
      });
}

}  // namespace hone
