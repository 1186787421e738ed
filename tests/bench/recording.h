// Every point of a grid of schedules, timed three times over, for searches to be replayed on.
#pragma once

#include <filesystem>
#include <map>

#include "src/kernels/families/defaults.h"
#include "src/kernels/families/space.h"
#include "worker/trial/trial_process.h"

namespace hone {

// Multiples of the default schedule's time, each from a request of its own.
struct RecordedTimes {
  double trial = 1;       // What a search sees.
  double confirming = 1;  // What decides whether it replaces the best.
  double truth = 1;       // What scores a pick. No search sees it.
};

struct Recording {
  Task task;
  Target target;
  std::vector<Schedule> defaults;  // Of each algorithm. Searches start at the first.
  Space space;
  std::map<std::string, RecordedTimes> points;  // By the schedule's text, the default among them.

  double Best() const;
  // The same times, as a search would see them whose default is not in the best schedule's family.
  std::optional<Recording> FromWrongFamily() const;
};

// Reads the task's file in `folder`, or else measures and writes it.
absl::StatusOr<Recording> LoadOrRecord(const std::string& key, const Target& target,
                                       const std::filesystem::path& folder, TrialProcess& process);

}  // namespace hone
