// What each route of the API says, as JSON.
#pragma once

#include "hone/v1/farm.pb.h"
#include "nlohmann/json_fwd.hpp"
#include "src/records/book/lookup.h"
#include "tuner/log/browser.h"

namespace hone::dashboard {

using Json = nlohmann::ordered_json;

struct Page {
  int64_t offset = 0;
  int64_t limit = 0;

  template <typename Item>
  std::span<const Item> Of(const std::vector<Item>& all) const {
    const int64_t first = std::min(offset, std::ssize(all));
    return std::span(all).subspan(first, std::min(limit, std::ssize(all) - first));
  }
  // The keys that every paged answer starts with.
  Json Describe(size_t total) const;
};

// A log, and the schedules that a build would take from it.
struct Records {
  LogBrowser& log;
  const ScheduleBook& book;

  const BestRecord* Best(const std::string& key, const std::string& target, int64_t threads) const {
    const auto found = book.records().find({key, target, threads});
    return found == book.records().end() ? nullptr : &found->second;
  }
};

struct ModelOnCpu {
  ModelRow model;
  std::string target;
  int64_t threads = 1;
  std::vector<LayerRow> layers;
};

// In model_views.cc.
absl::StatusOr<Json> Overview(const Records& records, const Page& page);
absl::StatusOr<ModelOnCpu> FindModelOnCpu(const Records& records, int64_t id, const std::string& target,
                                          int64_t threads);
absl::StatusOr<Json> ModelView(const Records& records, const ModelOnCpu& subject);
std::string LockFileOf(const Records& records, const ModelOnCpu& subject);

// In task_views.cc.
absl::StatusOr<Json> TaskView(const Records& records, const SlotId& slot);
// The newest first.
absl::StatusOr<Json> TrialList(const Records& records, const SlotId& slot, const Page& page);
// The keys that a task has in every view. Times are null without a record.
absl::StatusOr<Json> TaskFigures(const Records& records, const TaskRow& task, const std::string& target,
                                 int64_t threads);

// In assembly.cc. Of the schedule that a build would take.
absl::StatusOr<std::string> AssemblyOf(const Records& records, const SlotId& slot);

// In capacity_views.cc. Without a model, it is the first that has been timed under load.
absl::StatusOr<Json> CapacityView(const Records& records, std::optional<int64_t> model);
// `hone capacity` prints the same. `flags` end each command.
Json CapacityJson(const v1::CapacityQuestion& question, const std::vector<CpuCapacity>& searches,
                  const std::string& model, const std::string& flags);

// In farm_views.cc. `hone jobs` prints the same.
Json JobJson(const v1::Job& job);
Json WorkerJson(const v1::WorkerStatus& status);
Json FarmView(const v1::ListResponse& farm, bool live, const Page& workers);

}  // namespace hone::dashboard
