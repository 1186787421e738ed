// The tuning log: every trial, and the confirmed best schedules.
#pragma once

#include <map>

#include "src/kernels/task/extract.h"
#include "src/records/capacity.h"
#include "src/records/records.h"
#include "tuner/log/schema.h"

namespace hone {

// Each write is one transaction, which survives the death of the process. Processes can share a file.
class Log {
 public:
  static absl::StatusOr<Log> Open(const std::filesystem::path& path, LogAccess access);

  // Who measures. Gives the id that the other calls take.
  absl::StatusOr<int64_t> AddMachine(const v1::Machine& machine);
  absl::Status SetPeak(int64_t machine, const std::string& target, double macs_per_second);
  // `inputs` tells apart the shapes that one file is used with.
  absl::Status AddModel(const std::string& sha256, const std::string& inputs, const std::string& name,
                        const std::string& target, const std::vector<TaskUses>& tasks);

  // Also stores `best`, if the trials have confirmed one.
  absl::Status AddTrials(int64_t machine, const std::string& llvm_version, const std::vector<TrialRecord>& trials,
                         const std::optional<BestRecord>& best = std::nullopt);

  // Oldest first, from this generator version, measured on this kind of CPU. With an empty task key, the last `limit`
  // search trials of any task. Samples are left out.
  absl::StatusOr<std::vector<TrialRecord>> Trials(const Slot& slot, const std::string& measured_on, int64_t limit = -1);

  absl::StatusOr<std::optional<BestRecord>> Best(const Slot& slot, const std::string& measured_on);
  // Oldest first. Rows that are damaged, or from a newer hone, are left out here and in Best, and stay in the file.
  absl::StatusOr<std::vector<BestRecord>> AllBest();
  // A notice, if any have been.
  std::optional<std::string> DescribeUnusable() const;
  // The CPU behind this code generator's oldest best record for these, which among stand-ins is the one that builds
  // take. Empty if there is none.
  absl::StatusOr<std::string> FirstToMeasure(const std::string& target, int64_t threads);
  absl::StatusOr<std::map<Slot, int64_t>> CountSearchTrials();
  // The caches of the newest machine with each kind of CPU, by that CPU's name.
  absl::StatusOr<std::map<std::string, v1::Machine>> Machines();

  // Makes one transaction of several writes.
  absl::Status Transaction(const std::function<absl::Status()>& writes) { return database_.Transaction(writes); }
  // From now on a commit also survives the loss of power, and waits for the disk.
  absl::Status SyncEachCommit() { return database_.Script("PRAGMA synchronous = FULL"); }

  // In model_times.cc.

  // A demotion is stored as a trial. A best record that has changed since is left alone. NotFound without the model.
  absl::Status AddModelTime(const v1::Machine& machine, const std::string& llvm_version, const ModelTime& time,
                            const std::vector<Demotion>& demotions);
  absl::StatusOr<std::optional<ModelTime>> FindModelTime(const ModelSlot& slot);

  // In load_times.cc.

  // Stores the last of the search's times, and the question if it is new. NotFound without the model.
  absl::Status AddLoadTime(const std::string& sha256, const std::string& inputs, const v1::CapacityQuestion& question,
                           const CpuCapacity& search);

  // In jobs.cc. The log does not look into a job's spec or status.

  absl::StatusOr<int64_t> AddJob(const std::string& spec, const std::string& status);
  absl::Status UpdateJob(const JobRow& job);
  // Those that have not ended, and the last `ended` of the others; oldest first.
  absl::StatusOr<std::vector<JobRow>> Jobs(int64_t ended);
  absl::StatusOr<JobRow> Job(int64_t id);
  absl::StatusOr<std::string> JobSpec(int64_t id);

  // The rest is in upkeep.cc.

  struct Changes {
    int64_t trials = 0;
    int64_t best = 0;
  };
  // A record from elsewhere replaces one of ours if its generator is newer, or else if it gains more over the default.
  absl::StatusOr<Changes> Import(const std::vector<BestRecord>& records);
  // Merging twice adds nothing.
  absl::StatusOr<Changes> Merge(const std::filesystem::path& other);

  struct Pruning {
    // For each slot, measuring CPU and code generator, this many of the fastest trials stay.
    int64_t keep_trials = 0;
    bool stale = false;  // Also drop all trials and best records of older generators.
  };
  absl::StatusOr<Changes> Prune(const Pruning& pruning);
  // Drops the trials that failed, so that a later job may try their schedules again.
  absl::StatusOr<Changes> ForgetFailures();

 private:
  friend class LogBrowser;

  explicit Log(sqlite::Database database) : database_(std::move(database)) {}
  absl::StatusOr<int64_t> AddTask(const std::string& key);
  // Gives the number of rows changed. `condition` says when an existing row gives way.
  absl::StatusOr<int64_t> PutBest(const BestRecord& record, const std::string& condition);
  absl::StatusOr<std::vector<BestRecord>> QueryBest(const std::string& condition, const sqlite::Values& parameters);
  absl::StatusOr<std::vector<JobRow>> QueryJobs(const std::string& condition, const sqlite::Values& parameters);
  // The row has the columns `schedules`, `default_us`, `tuned_us` and `spread` first.
  static ModelTime ReadModelTime(const ModelSlot& slot, const sqlite::Row& row);
  absl::Status AddLayers(const ModelTime& time);
  absl::Status DropOutdatedLayers();
  absl::Status AddQuestion(int64_t model, const v1::CapacityQuestion& question);
  absl::StatusOr<int64_t> OfferBest(const std::vector<BestRecord>& records);

  sqlite::Database database_;
  std::map<int64_t, std::string> unusable_;  // Why, by row.
};

}  // namespace hone
