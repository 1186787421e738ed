// The changes that the search between layers can make to a model's records.
#pragma once

#include "src/compiler/choices/task_calls.h"

namespace hone {

// One change to one task.
struct Move {
  Revision revision;
  // What it changes. It stays the same when other moves change the task otherwise.
  std::string name;
  // Of moves for tasks that take equally long, those with more are tried first.
  double promise = 1;
};

// By the keys of tasks. A task that has no entry is left as it is.
using RunnersUp = std::map<std::string, std::vector<Schedule>>;

// `graph` is the region that will be timed, and `calls` have been planned from the records as they are.
std::vector<Move> ListMoves(const Graph& graph, const TaskCalls& calls, const RunnersUp& runners_up,
                            const VariantOptions& options);

inline constexpr int kMostRunnersUp = 4;

// From a task's trials, oldest first: schedules that come near the record's, and meet their neighbours in other ways.
std::vector<Schedule> ChooseRunnersUp(const BestRecord& record, const Isa& isa, const std::vector<TrialRecord>& trials);

}  // namespace hone
