// Tasks as --json lists them.
#pragma once

#include "cli/output.h"
#include "src/compiler/choices/task_calls.h"

namespace hone::cli {

// The keys that every listing of tasks has.
Json TaskJson(const Task& task, int64_t count);
Json ChoiceJson(const TaskChoice& task, const Target& target);

}  // namespace hone::cli
