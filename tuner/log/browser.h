// The questions that a person asks of a log. None reads more trials than it gives back, except from an index.
#pragma once

#include <span>

#include "tuner/log/log.h"

namespace hone {

struct ModelRow {
  int64_t id = 0;
  std::string name;
  std::string sha256;
  std::string inputs;
};

struct TaskRow {
  int64_t id = 0;
  std::string key;
};

struct LayerRow {
  std::string name;
  TaskRow task;
};

struct TrialRow {
  int64_t id = 0;
  double created = 0;  // Seconds since 1970.
  std::string purpose;
  std::string outcome;
  std::string message;
  std::string schedule;
  std::string measured_on;
  int64_t generator = 0;
  // Each is 0 where the log has none.
  double median_us = 0;
  double relative = 0;
  double predicted = 0;
};

// A Slot, with its task by id.
struct SlotId {
  int64_t task = 0;
  std::string target;
  int64_t threads = 1;
};

enum class TrialKind : uint8_t { kAny, kSearch, kRetime, kFailed };

class LogBrowser {
 public:
  // `log` must outlive it.
  explicit LogBrowser(Log& log) : database_(log.database_) {}

  // By name.
  absl::StatusOr<std::vector<ModelRow>> Models();
  // NotFound if there is none.
  absl::StatusOr<ModelRow> Model(int64_t id);
  absl::StatusOr<std::string> TaskKey(int64_t id);
  // By target, each in the order in which they run.
  absl::StatusOr<std::map<std::string, std::vector<LayerRow>>> Layers(int64_t model);
  absl::StatusOr<std::vector<ModelRow>> ModelsWith(int64_t task, const std::string& target);
  // Those of the target's own CPU first, then the newest.
  absl::StatusOr<std::vector<ModelTime>> ModelTimes(const ModelRow& model, const std::string& target, int64_t threads);
  // Of the last time for the slot, in order.
  absl::StatusOr<std::vector<LayerShare>> LayerShares(const ModelRow& model, const ModelSlot& slot);
  // The last `count` times for the slot in microseconds, by when they were taken.
  absl::StatusOr<std::map<double, double>> TimeHistory(const ModelRow& model, const ModelSlot& slot, int64_t count);
  // 0 if none was measured.
  absl::StatusOr<double> Peak(const std::string& target, const std::string& measured_on);

  // These three are in load_times.cc.

  absl::StatusOr<std::vector<ModelRow>> ModelsUnderLoad();
  // The model's newest, with the prices of the newest that has any. NotFound if there is none.
  absl::StatusOr<v1::CapacityQuestion> LastQuestion(int64_t model);
  // The newest search for each CPU. One on the CPU itself goes before any on a stand-in.
  absl::StatusOr<std::vector<CpuCapacity>> LastLoadSearches(int64_t model);

  // Oldest first.
  absl::StatusOr<std::vector<int64_t>> TrialIds(const SlotId& slot, TrialKind kind);
  // By outcome.
  absl::StatusOr<std::map<std::string, int64_t>> CountFailures(const SlotId& slot);
  // Leaves out those that have been pruned since.
  absl::StatusOr<std::vector<TrialRow>> Trials(std::span<const int64_t> ids);

 private:
  absl::StatusOr<std::vector<ModelRow>> QueryModels(const std::string& condition, const sqlite::Values& parameters);

  sqlite::Database& database_;
};

}  // namespace hone
