// Models on CPUs: the overview of all, and the view of one.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "nlohmann/json.hpp"
#include "server/dashboard/views.h"
#include "src/base/text.h"
#include "src/records/book/lock_file.h"

namespace hone::dashboard {
namespace {

// The tuning curve reads about this many, which bounds its work on a log of any size.
constexpr int64_t kMostRetimings = 20'000;
constexpr int64_t kMostEarlierTimes = 20;

std::set<std::string> KeysOf(const std::vector<LayerRow>& layers) {
  std::set<std::string> keys;
  for (const LayerRow& layer : layers) keys.insert(layer.task.key);
  return keys;
}

// Those with a record for any of the tasks, or else 1.
std::set<int64_t> ThreadCounts(const Records& records, const std::string& target, const std::vector<LayerRow>& layers) {
  const std::map<Slot, BestRecord>& all = records.book.records();
  std::set<int64_t> counts;
  for (const std::string& key : KeysOf(layers)) {
    for (auto entry = all.lower_bound({key, target, 0});
         entry != all.end() && entry->first.task == key && entry->first.target == target; ++entry)
      counts.insert(entry->first.threads);
  }
  return counts.empty() ? std::set<int64_t>{1} : counts;
}

struct BuiltModel {
  ModelTime time;
  bool is_current = false;
};

// A time of today's schedules is preferred to one of earlier schedules.
absl::StatusOr<std::optional<BuiltModel>> FindBuiltModel(const Records& records, const ModelOnCpu& subject) {
  HONE_ASSIGN_OR_RETURN(const std::vector<ModelTime> times,
                        records.log.ModelTimes(subject.model, subject.target, subject.threads));
  if (times.empty()) return std::nullopt;
  const std::string digest = records.book.Digest(KeysOf(subject.layers), subject.target, subject.threads);
  const auto current = std::ranges::find(times, digest, &ModelTime::schedules);
  return current == times.end() ? BuiltModel{times.front()} : BuiltModel{*current, /*is_current=*/true};
}

absl::StatusOr<Json> BuiltModelJson(const Records& records, const ModelOnCpu& subject) {
  HONE_ASSIGN_OR_RETURN(const std::optional<BuiltModel> built, FindBuiltModel(records, subject));
  if (!built) return Json();
  const ModelTime& time = built->time;
  HONE_ASSIGN_OR_RETURN(const auto times, records.log.TimeHistory(subject.model, time.slot, kMostEarlierTimes));
  Json history = Json::array();
  for (const auto& [created, us] : times) history.push_back({{"created", created}, {"tuned_us", us}});
  return Json{{"default_us", time.default_us},
              {"tuned_us", time.tuned_us},
              {"spread", time.spread > 0 ? Json(time.spread) : Json()},
              {"measured_on", time.slot.measured_on},
              {"current", built->is_current},
              {"history", history}};
}

absl::StatusOr<Json> BuiltLayers(const Records& records, const ModelOnCpu& subject) {
  HONE_ASSIGN_OR_RETURN(const std::optional<BuiltModel> built, FindBuiltModel(records, subject));
  Json list = Json::array();
  if (!built) return list;
  HONE_ASSIGN_OR_RETURN(const std::vector<LayerShare> layers, records.log.LayerShares(subject.model, built->time.slot));
  for (const LayerShare& layer : layers) {
    list.push_back({{"name", layer.name},
                    {"kernel", layer.kernel},
                    {"algorithm", layer.algorithm},
                    {"share", layer.share},
                    {"us", layer.share * built->time.tuned_us}});
  }
  return list;
}

absl::StatusOr<Json> Summary(const Records& records, const ModelOnCpu& subject) {
  std::set<std::string> tuned;
  std::set<std::string> stale;
  std::set<std::string> stand_ins;
  std::set<std::string> measured_on;
  double default_us = 0;
  double best_us = 0;
  double spread_us = 0;
  for (const LayerRow& layer : subject.layers) {
    const BestRecord* best = records.Best(layer.task.key, subject.target, subject.threads);
    if (best == nullptr) continue;
    tuned.insert(layer.task.key);
    if (best->stale()) stale.insert(layer.task.key);
    if (best->stand_in()) stand_ins.insert(layer.task.key);
    measured_on.insert(best->measured_on);
    default_us += best->default_us;
    best_us += best->best_us;
    spread_us += best->best_us * best->spread;
  }
  HONE_ASSIGN_OR_RETURN(const Json built, BuiltModelJson(records, subject));
  const bool measured = !built.is_null() && built["current"];
  const double latency_us = measured ? built["tuned_us"].get<double>() : best_us;
  const double untuned_us = measured ? built["default_us"].get<double>() : default_us;
  return Json{{"cpu", subject.target},
              {"threads", subject.threads},
              {"basis", measured        ? "measured"
                        : tuned.empty() ? "none"
                                        : "sum"},
              {"latency_us", latency_us > 0 ? Json(latency_us) : Json()},
              {"runs_per_second", measured ? Json(1e6 / latency_us) : Json()},
              {"gain", latency_us > 0 ? Json(untuned_us / latency_us) : Json()},
              {"spread", measured        ? built["spread"]
                         : spread_us > 0 ? Json(spread_us / best_us)
                                         : Json()},
              {"task_count", KeysOf(subject.layers).size()},
              {"tuned_task_count", tuned.size()},
              {"stand_in_task_count", stand_ins.size()},
              {"stale_task_count", stale.size()},
              {"measured_on", measured_on},
              {"sum_default_us", default_us},
              {"sum_best_us", best_us},
              {"built", built}};
}

absl::StatusOr<Json> ModelWithResults(const Records& records, const ModelRow& model) {
  HONE_ASSIGN_OR_RETURN(const auto layers_by_target, records.log.Layers(model.id));
  Json results = Json::array();
  for (const auto& [target, layers] : layers_by_target) {
    for (const int64_t threads : ThreadCounts(records, target, layers)) {
      HONE_ASSIGN_OR_RETURN(results.emplace_back(), Summary(records, {model, target, threads, layers}));
    }
  }
  return Json{
      {"id", model.id}, {"name", model.name}, {"sha256", model.sha256}, {"inputs", model.inputs}, {"results", results}};
}

// The sum of the tasks' times against the candidates tried. It follows retimings, since a single trial can be lucky,
// and goes no lower than the best records.
class Curve {
 public:
  absl::Status AddTask(const Records& records, const SlotId& slot, const BestRecord& best, int64_t uses,
                       std::vector<int64_t> candidates, int64_t most_retimings) {
    candidates_.push_back(std::move(candidates));
    HONE_ASSIGN_OR_RETURN(const std::vector<int64_t> ids, records.log.TrialIds(slot, TrialKind::kRetime));
    HONE_ASSIGN_OR_RETURN(const std::vector<TrialRow> retimings, records.log.Trials(Page{0, most_retimings}.Of(ids)));
    double us = best.default_us;
    int64_t last = 0;
    for (const TrialRow& trial : retimings) {
      const double now = std::max(trial.relative * best.default_us, best.best_us);
      if (trial.relative == 0 || trial.measured_on != best.measured_on || trial.generator != best.generator) continue;
      last = trial.id;
      if (now < us) gains_[trial.id] += static_cast<double>(uses) * (std::exchange(us, now) - now);
    }
    // What is left came from an import, or from trials that were pruned or not read.
    if (us > best.best_us) gains_[last] += static_cast<double>(uses) * (us - best.best_us);
    start_us_ += static_cast<double>(uses) * best.default_us;
    return absl::OkStatus();
  }

  Json Points() const {
    Json points = Json::array();
    double us = start_us_;
    const auto add = [&](int64_t id) {
      int64_t trials = 0;
      for (const std::vector<int64_t>& ids : candidates_) trials += std::ranges::upper_bound(ids, id) - ids.begin();
      points.push_back({{"trials", trials}, {"us", us}});
    };
    if (candidates_.empty()) return points;
    add(0);
    for (const auto& [id, gain] : gains_) {
      us -= gain;
      add(id);
    }
    add(INT64_MAX);
    return points;
  }

 private:
  std::vector<std::vector<int64_t>> candidates_;  // The ids of each task's.
  std::map<int64_t, double> gains_;               // By the id of the retiming.
  double start_us_ = 0;
};

std::string LockFileName(const ModelOnCpu& subject) {
  std::string stem = std::filesystem::path(subject.model.name).stem().string();
  std::ranges::replace_if(stem, [](char c) { return !absl::ascii_isalnum(c) && c != '_'; }, '_');
  return stem + ".lock";
}

std::string Command(const char* verb, const ModelOnCpu& subject) {
  return absl::StrCat("hone ", verb, " ", ShellPath(subject.model.name), " --cpu ", ShellWord(subject.target),
                      subject.threads == 1 ? "" : absl::StrCat(" --threads ", subject.threads));
}

}  // namespace

Json Page::Describe(size_t total) const { return {{"total", total}, {"offset", offset}, {"limit", limit}}; }

absl::StatusOr<Json> Overview(const Records& records, const Page& page) {
  HONE_ASSIGN_OR_RETURN(const std::vector<ModelRow> models, records.log.Models());
  Json view = page.Describe(models.size());
  Json& list = view["models"] = Json::array();
  for (const ModelRow& model : page.Of(models)) {
    HONE_ASSIGN_OR_RETURN(list.emplace_back(), ModelWithResults(records, model));
  }
  return view;
}

absl::StatusOr<ModelOnCpu> FindModelOnCpu(const Records& records, int64_t id, const std::string& target,
                                          int64_t threads) {
  HONE_ASSIGN_OR_RETURN(const ModelRow model, records.log.Model(id));
  HONE_ASSIGN_OR_RETURN(auto layers, records.log.Layers(id));
  ModelOnCpu subject = {model, target, threads, std::move(layers[target])};
  if (!subject.layers.empty()) return subject;
  return absl::NotFoundError(absl::StrCat(model.name, " has not been tuned for ", Printable(target)));
}

absl::StatusOr<Json> ModelView(const Records& records, const ModelOnCpu& subject) {
  Json layers = Json::array();
  std::map<int64_t, int64_t> uses;
  std::vector<TaskRow> distinct;
  for (const LayerRow& layer : subject.layers) {
    layers.push_back({{"name", layer.name}, {"task", layer.task.id}});
    if (++uses[layer.task.id] == 1) distinct.push_back(layer.task);
  }
  Json tasks = Json::array();
  Curve curve;
  for (const TaskRow& task : distinct) {
    const SlotId slot = {task.id, subject.target, subject.threads};
    HONE_ASSIGN_OR_RETURN(std::vector<int64_t> candidates, records.log.TrialIds(slot, TrialKind::kSearch));
    HONE_ASSIGN_OR_RETURN(tasks.emplace_back(), TaskFigures(records, task, subject.target, subject.threads));
    tasks.back().update({{"count", uses[task.id]}, {"trials", candidates.size()}});
    if (const BestRecord* best = records.Best(task.key, subject.target, subject.threads))
      HONE_RETURN_IF_ERROR(curve.AddTask(records, slot, *best, uses[task.id], std::move(candidates),
                                         kMostRetimings / std::ssize(distinct) + 50));
  }
  HONE_ASSIGN_OR_RETURN(const Json model, ModelWithResults(records, subject.model));
  HONE_ASSIGN_OR_RETURN(const Json summary, Summary(records, subject));
  HONE_ASSIGN_OR_RETURN(const Json built_layers, BuiltLayers(records, subject));
  return Json{{"model", model},
              {"summary", summary},
              {"lock_file", LockFileName(subject)},
              {"build_command",
               absl::StrCat(Command("build", subject), " --lock ", LockFileName(subject), " --output-dir out")},
              {"tune_command", Command("tune", subject)},
              {"layers", layers},
              {"built_layers", built_layers},
              {"tasks", tasks},
              {"curve", curve.Points()}};
}

std::string LockFileOf(const Records& records, const ModelOnCpu& subject) {
  std::vector<BestRecord> chosen;
  for (const std::string& key : KeysOf(subject.layers)) {
    if (const BestRecord* best = records.Best(key, subject.target, subject.threads)) chosen.push_back(*best);
  }
  return WriteLockFile(chosen);
}

}  // namespace hone::dashboard
