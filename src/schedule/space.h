// The schedules of a task that are worth trying, and the one to use until some have been.
#pragma once

#include <optional>
#include <random>
#include <vector>

#include "src/schedule/plan.h"

namespace hone {

struct KnobValues {
  int field;
  std::vector<uint32_t> values;
};

// Every schedule that this class gives is legal, and in the form that MakePlan leaves unchanged.
class Space {
 public:
  Space(Task task, const Isa& isa);
  // A part of it, in which only these knobs are set.
  Space(Task task, const Isa& isa, std::vector<KnobValues> knobs)
      : task_(std::move(task)), isa_(&isa), knobs_(std::move(knobs)) {}

  const std::vector<KnobValues>& knobs() const { return knobs_; }
  // Nothing if the schedule is illegal for this task.
  std::optional<Schedule> Normalize(const Schedule& schedule) const;
  std::optional<Schedule> Random(std::mt19937_64& random) const;
  // Changes one knob or a few.
  std::optional<Schedule> Mutate(Schedule schedule, std::mt19937_64& random) const;
  // Every schedule that differs in one knob.
  std::vector<Schedule> Neighbours(const Schedule& schedule) const;

 private:
  Task task_;
  const Isa* isa_;
  std::vector<KnobValues> knobs_;
};

// A pure function of its arguments. Fails only if no schedule keeps scratch memory within bounds.
absl::StatusOr<Schedule> DefaultSchedule(const Task& task, const Isa& isa, int threads);

}  // namespace hone
