// The schedules of a task that are worth trying: the union of its families' spaces.
#pragma once

#include <map>
#include <optional>
#include <random>
#include <vector>

#include "src/kernels/families/families.h"

namespace hone {

// Every schedule that this class gives is legal, and in normal form.
class Space {
 public:
  // By the family's number.
  using Knobs = std::map<uint32_t, std::vector<KnobValues>>;

  Space(Task task, const Isa& isa);
  // A part of it, in which only these knobs are set.
  Space(Task task, const Isa& isa, Knobs knobs) : task_(std::move(task)), isa_(&isa), knobs_(std::move(knobs)) {}

  const Knobs& knobs() const { return knobs_; }
  // Nothing if the schedule is illegal for this task.
  std::optional<Schedule> Normalize(const Schedule& schedule) const;
  // REQUIRES: the schedule is legal.
  std::string AlgorithmOf(const Schedule& schedule) const;
  // Each family is as likely to be drawn from as another.
  std::optional<Schedule> Random(std::mt19937_64& random) const;

  // These two keep to the schedule's family: its knobs would make a poor schedule of another.

  // Changes one knob or a few.
  std::optional<Schedule> Mutate(Schedule schedule, std::mt19937_64& random) const;
  // Every schedule that differs in one knob.
  std::vector<Schedule> Neighbours(Schedule schedule) const;

 private:
  // Those of the schedule's family.
  const std::vector<KnobValues>& KnobsOf(const Schedule& schedule) const;

  Task task_;
  const Isa* isa_;
  Knobs knobs_;
};

}  // namespace hone
