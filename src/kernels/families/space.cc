#include "src/kernels/families/space.h"

#include <set>

#include "src/kernels/families/shared_weights.h"

namespace hone {
namespace {

void Draw(const KnobValues& knob, Schedule& schedule, std::mt19937_64& random) {
  SetKnob(schedule, knob.field, knob.values[random() % knob.values.size()]);
}

}  // namespace

Space::Space(Task task, const Isa& isa) : task_(std::move(task)), isa_(&isa) {
  for (const auto& [number, family] : FamiliesFor(task_, isa)) knobs_[number] = family->knobs(task_, isa);
}

std::optional<Schedule> Space::Normalize(const Schedule& schedule) const {
  const PlanPtr plan = PlanThatSharesWeights(task_, *isa_, schedule);
  return plan ? std::optional(plan->schedule) : std::nullopt;
}

std::string Space::AlgorithmOf(const Schedule& schedule) const {
  const absl::StatusOr<PlanPtr> plan = MakePlan(task_, *isa_, schedule);
  HONE_CHECK(plan.ok());
  return (*plan)->algorithm();
}

std::optional<Schedule> Space::Random(std::mt19937_64& random) const {
  constexpr int kAttempts = 64;
  const auto& [family, knobs] = *std::next(knobs_.begin(), static_cast<int64_t>(random() % knobs_.size()));
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    Schedule schedule;
    schedule.set_algorithm(family);
    for (const KnobValues& knob : knobs) Draw(knob, schedule, random);
    if (std::optional<Schedule> legal = Normalize(schedule)) return legal;
  }
  return std::nullopt;
}

const std::vector<KnobValues>& Space::KnobsOf(const Schedule& schedule) const {
  HONE_CHECK(knobs_.contains(schedule.algorithm()));
  return knobs_.at(schedule.algorithm());
}

std::optional<Schedule> Space::Mutate(Schedule schedule, std::mt19937_64& random) const {
  const std::vector<KnobValues>& knobs = KnobsOf(schedule);
  for (uint64_t changes = 1 + random() % 3; changes > 0; --changes)
    Draw(knobs[random() % knobs.size()], schedule, random);
  return Normalize(schedule);
}

std::vector<Schedule> Space::Neighbours(Schedule schedule) const {
  std::vector<Schedule> neighbours;
  std::set<std::string> seen = {schedule.SerializeAsString()};
  for (const KnobValues& knob : KnobsOf(schedule)) {
    for (const uint32_t value : knob.values) {
      Schedule changed = schedule;
      SetKnob(changed, knob.field, value);
      const std::optional<Schedule> legal = Normalize(changed);
      if (legal && seen.insert(legal->SerializeAsString()).second) neighbours.push_back(*legal);
    }
  }
  return neighbours;
}

}  // namespace hone
