#include "server/dashboard/api.h"

#include "absl/strings/numbers.h"
#include "nlohmann/json.hpp"
#include "server/dashboard/csv.h"
#include "server/dashboard/views.h"
#include "src/base/text.h"
#include "src/runtime/pool.h"

namespace hone::dashboard {
namespace {

constexpr int64_t kUsualLimit = 50;
constexpr int64_t kLargestLimit = 1000;
constexpr int64_t kLargestCsv = 100'000;

absl::StatusOr<Document> AsJson(const absl::StatusOr<Json>& json) {
  HONE_RETURN_IF_ERROR(json.status());
  return Document{"application/json; charset=utf-8", json->dump(-1, ' ', false, Json::error_handler_t::replace)};
}
Document AsCsv(const std::vector<std::string>& columns, const Json& rows) {
  return {"text/csv; charset=utf-8", ToCsv(columns, rows)};
}
Document AsText(std::string text) { return {"text/plain; charset=utf-8", std::move(text)}; }

absl::StatusOr<std::string> Text(const Query& query, const std::string& name) {
  if (!query.contains(name)) return Invalid("the parameter '", name, "' is missing");
  return query.at(name);
}

absl::StatusOr<int64_t> Number(const Query& query, const std::string& name, int64_t lowest, int64_t highest,
                               std::optional<int64_t> usual = std::nullopt) {
  if (usual && !query.contains(name)) return *usual;
  HONE_ASSIGN_OR_RETURN(const std::string text, Text(query, name));
  int64_t value = 0;
  if (absl::SimpleAtoi(text, &value) && value >= lowest && value <= highest) return value;
  return Invalid("the parameter '", name, "' must be a whole number from ", lowest, " to ", highest);
}

absl::StatusOr<Page> PageOf(const Query& query, int64_t usual = kUsualLimit, int64_t largest = kLargestLimit) {
  HONE_ASSIGN_OR_RETURN(const int64_t offset, Number(query, "offset", 0, INT32_MAX, 0));
  HONE_ASSIGN_OR_RETURN(const int64_t limit, Number(query, "limit", 1, largest, usual));
  return Page{offset, limit};
}

struct Subject {
  int64_t id;  // A model's or a task's.
  std::string cpu;
  int64_t threads;
};

absl::StatusOr<Subject> SubjectOf(const Query& query) {
  HONE_ASSIGN_OR_RETURN(const int64_t id, Number(query, "id", 1, INT32_MAX));
  HONE_ASSIGN_OR_RETURN(const std::string cpu, Text(query, "cpu"));
  HONE_ASSIGN_OR_RETURN(const int64_t threads, Number(query, "threads", 1, runtime::kMaxThreads, 1));
  return Subject{id, cpu, threads};
}

absl::StatusOr<Document> AnswerOverview(const Records& records, const std::string& route, const Query& query) {
  HONE_ASSIGN_OR_RETURN(const Page page, route == "overview" ? PageOf(query) : PageOf(query, kLargestCsv, kLargestCsv));
  HONE_ASSIGN_OR_RETURN(const Json view, Overview(records, page));
  if (route == "overview") return AsJson(view);
  Json rows = Json::array();
  for (const Json& model : view["models"]) {
    for (const Json& result : model["results"]) {
      rows.emplace_back(result).update({{"model", model["name"]}, {"inputs", model["inputs"]}});
      rows.back()["built_on"] = result["basis"] == "measured" ? result["built"]["measured_on"] : Json();
    }
  }
  return AsCsv({"model", "inputs", "cpu", "threads", "basis", "latency_us", "gain", "task_count", "tuned_task_count",
                "stand_in_task_count", "stale_task_count", "measured_on", "built_on", "sum_default_us", "sum_best_us",
                "runs_per_second"},
               rows);
}

absl::StatusOr<Document> AnswerModel(const Records& records, const std::string& route, const Query& query) {
  HONE_ASSIGN_OR_RETURN(const Subject wanted, SubjectOf(query));
  HONE_ASSIGN_OR_RETURN(const ModelOnCpu subject, FindModelOnCpu(records, wanted.id, wanted.cpu, wanted.threads));
  if (route == "lock") return AsText(LockFileOf(records, subject));
  HONE_ASSIGN_OR_RETURN(const Json view, ModelView(records, subject));
  if (route == "model") return AsJson(view);
  std::map<int64_t, Json> tasks;
  for (const Json& task : view["tasks"]) tasks[task["id"]] = task;
  Json rows = Json::array();
  for (const Json& layer : view["layers"]) rows.emplace_back(tasks.at(layer["task"]))["layer"] = layer["name"];
  return AsCsv({"layer", "key", "macs", "bytes", "trials", "default_us", "best_us", "peak_share", "source",
                "measured_on", "stale", "schedule"},
               rows);
}

absl::StatusOr<Document> AnswerTask(const Records& records, const std::string& route, const Query& query) {
  HONE_ASSIGN_OR_RETURN(const Subject wanted, SubjectOf(query));
  const SlotId slot = {wanted.id, wanted.cpu, wanted.threads};
  if (route == "task") return AsJson(TaskView(records, slot));
  if (route == "assembly") {
    HONE_ASSIGN_OR_RETURN(std::string text, AssemblyOf(records, slot));
    return AsText(std::move(text));
  }
  HONE_ASSIGN_OR_RETURN(const Page page, route == "trials" ? PageOf(query) : PageOf(query, kLargestCsv, kLargestCsv));
  HONE_ASSIGN_OR_RETURN(const Json view, TrialList(records, slot, page));
  if (route == "trials") return AsJson(view);
  return AsCsv({"number", "created", "purpose", "outcome", "median_us", "relative", "predicted", "measured_on", "stale",
                "schedule", "message"},
               view["trials"]);
}

absl::StatusOr<Document> AnswerLoads(const Records& records, const std::string& route, const Query& query) {
  std::optional<int64_t> model;
  if (query.contains("id")) {
    HONE_ASSIGN_OR_RETURN(model, Number(query, "id", 1, INT32_MAX));
  }
  HONE_ASSIGN_OR_RETURN(const Json view, CapacityView(records, model));
  if (route == "capacity") return AsJson(view);
  return AsCsv({"name", "cpu", "cores", "instances", "threads", "batch", "inferences_per_second", "p99_ms", "price",
                "cost_per_million", "extrapolated", "measured_on"},
               view.value("rows", Json::array()));
}

absl::StatusOr<Document> AnswerFarm(const Source& source, const Query& query) {
  HONE_ASSIGN_OR_RETURN(const int64_t ended_jobs, Number(query, "ended_jobs", 1, kLargestLimit, kUsualEndedJobs));
  HONE_ASSIGN_OR_RETURN(const Page workers, PageOf(query));
  HONE_ASSIGN_OR_RETURN(const v1::ListResponse farm, source.farm(static_cast<int>(ended_jobs)));
  return AsJson(FarmView(farm, source.live, workers));
}

}  // namespace

Document Refusal(const absl::Status& status) { return *AsJson(Json{{"error", std::string(status.message())}}); }

absl::StatusOr<Document> Api::Answer(const std::string& route, const Query& query) {
  static const std::map<std::string, decltype(&AnswerTask)> routes = {
      {"overview", AnswerOverview}, {"overview.csv", AnswerOverview},
      {"model", AnswerModel},       {"layers.csv", AnswerModel},
      {"lock", AnswerModel},        {"task", AnswerTask},
      {"trials", AnswerTask},       {"trials.csv", AnswerTask},
      {"assembly", AnswerTask},     {"capacity", AnswerLoads},
      {"capacity.csv", AnswerLoads}};
  if (route == "farm") return AnswerFarm(source_, query);
  if (!routes.contains(route)) return absl::NotFoundError(absl::StrCat("there is no route /api/", Printable(route)));
  if (!log_) {
    HONE_ASSIGN_OR_RETURN(Log log, Log::Open(source_.log, LogAccess::kRead));
    HONE_ASSIGN_OR_RETURN(const std::vector<BestRecord> best, log.AllBest());
    book_ = ScheduleBook(best);
    log_ = std::move(log);
  }
  LogBrowser browser(*log_);
  return routes.at(route)({browser, book_}, route, query);
}

}  // namespace hone::dashboard
