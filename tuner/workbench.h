// What all jobs on one kind of CPU share: the cost model, and a tuner for each task, so that none is tuned twice.
#pragma once

#include <set>

#include "tuner/log/log.h"
#include "tuner/task_tuner.h"

namespace hone {

class Workbench {
 public:
  // A target's ISA, as far as a kind of CPU can time it. Null for a target that is unknown.
  using IsaFinder = std::function<const Isa*(const std::string& target, const std::string& measured_on)>;

  // `log` is only read, and must outlive this.
  Workbench(v1::Machine machine, Log& log, uint64_t seed, IsaFinder isa_of)
      : machine_(std::move(machine)), log_(log), isa_of_(std::move(isa_of)), model_(seed) {}

  // A tuner lives while someone holds it, and is then resumed from the log again.
  absl::StatusOr<std::shared_ptr<TaskTuner>> TunerFor(const TuningTask& task);
  // For where another process may have logged a better schedule.
  absl::Status RefreshBest(TaskTuner& tuner);

  // Earlier trials teach the cost model, whichever network they were for: those for this target and thread count, and
  // while they are few, those for the most similar others with its ISA. Only the first call for them does anything, and
  // it gives up after `limit`.
  absl::Status LearnFromLog(const Target& target, int threads, absl::Duration limit);
  CostModel& model() { return model_; }
  // What LearnFromLog found to have won on this task elsewhere, and on other tasks in a family of its own.
  Hints HintsFor(const TuningTask& task) const;

 private:
  // Trials of one target and thread count, on one kind of CPU.
  struct Source {
    std::string target;
    int64_t threads;
    std::string measured_on;

    auto operator<=>(const Source&) const = default;
  };
  struct Winner {
    const Isa* isa;
    BestRecord record;
  };

  absl::Status ReadWinners();
  // The most similar first.
  std::vector<Source> SourcesFor(const Target& target, int threads) const;
  absl::StatusOr<std::vector<CostModel::Example>> ReadExamples(const Source& source, int64_t count,
                                                               absl::Time deadline);

  v1::Machine machine_;
  Log& log_;
  IsaFinder isa_of_;
  CostModel model_;
  QuietLevels quiet_levels_;
  std::map<Slot, std::weak_ptr<TaskTuner>> tuners_;
  std::set<std::pair<std::string, int>> prepared_;
  std::set<Source> learnt_;
  std::vector<Winner> winners_;  // The newest first.
};

}  // namespace hone
