#include "src/schedule/space.h"

#include <set>

namespace hone {

Space::Space(Task task, const Isa& isa) : task_(std::move(task)), isa_(&isa) {
  std::vector<uint32_t> widths;
  // Narrow vectors pay only where wide ones would be left partly empty.
  const int64_t channels = task_.output_channels() / (UsesDepthwisePlan(task_) ? 1 : task_.groups());
  for (int64_t bits = isa.vector_bits; bits >= 128; bits /= 2) {
    widths.push_back(static_cast<uint32_t>(bits));
    if (channels % (bits / 32) == 0 && widths.size() >= 2) break;
  }
  const std::vector<uint32_t> flag = {0, 1};
  knobs_ = {{Schedule::kVectorBitsFieldNumber, widths},
            {Schedule::kBlockChannelsFieldNumber, {0, 1, 2, 3, 4, 6, 8, 16}},
            {Schedule::kChannelBlocksOuterFieldNumber, flag}};
  if (UsesDepthwisePlan(task_)) {
    knobs_.insert(knobs_.end(), {{Schedule::kTileRowsFieldNumber, {1, 2, 3, 4}},
                                 {Schedule::kTilePixelsFieldNumber, {1, 2, 3, 4, 5, 6, 7, 8, 14}},
                                 {Schedule::kTileVectorsFieldNumber, {1, 2, 3, 4}},
                                 {Schedule::kBlockRowsFieldNumber, {0, 2, 4, 8, 16, 32, 64}},
                                 {Schedule::kBlockColumnsFieldNumber, {0, 1, 2, 4, 7, 14, 28}},
                                 {Schedule::kHoldWeightsFieldNumber, flag}});
    if (CanInterleaveInRegisters(task_, isa.operand) && !IsFloat(task_)) {
      knobs_.insert(knobs_.end(),
                    {{Schedule::kRowPartsFieldNumber, {0, 1, 2, 4}}, {Schedule::kChannelTilesOuterFieldNumber, flag}});
    }
  } else {
    knobs_.insert(knobs_.end(),
                  {{Schedule::kTilePixelsFieldNumber, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 20, 24, 28}},
                   {Schedule::kTileVectorsFieldNumber, {1, 2, 3, 4, 5, 6, 8, 9, 12}},
                   {Schedule::kUnrollFieldNumber, {1, 2, 4, 8, 12}},
                   {Schedule::kBlockRowsFieldNumber, {0, 1, 2, 4, 7, 14, 28, 64, 256}},
                   {Schedule::kChannelTilesOuterFieldNumber, flag},
                   {Schedule::kStageInputFieldNumber, flag},
                   {Schedule::kCrossRowsFieldNumber, flag},
                   {Schedule::kPrefetchNextTileFieldNumber, flag},
                   {Schedule::kPrefetchFieldNumber, {0, 512, 1536, 4096}}});
    if (channels % (isa.vector_bits / 32) != 0) knobs_.push_back({Schedule::kLanesPerChannelFieldNumber, {0, 2, 4}});
  }
}

std::optional<Schedule> Space::Normalize(const Schedule& schedule) const {
  const absl::StatusOr<Plan> plan = MakePlan(task_, *isa_, schedule);
  return plan.ok() ? std::optional(ScheduleOf(*plan)) : std::nullopt;
}

std::optional<Schedule> Space::Random(std::mt19937_64& random) const {
  constexpr int kAttempts = 64;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    Schedule schedule;
    for (const KnobValues& knob : knobs_) SetKnob(schedule, knob.field, knob.values[random() % knob.values.size()]);
    if (std::optional<Schedule> legal = Normalize(schedule)) return legal;
  }
  return std::nullopt;
}

std::optional<Schedule> Space::Mutate(Schedule schedule, std::mt19937_64& random) const {
  for (uint64_t changes = 1 + random() % 3; changes > 0; --changes) {
    const KnobValues& knob = knobs_[random() % knobs_.size()];
    SetKnob(schedule, knob.field, knob.values[random() % knob.values.size()]);
  }
  return Normalize(schedule);
}

std::vector<Schedule> Space::Neighbours(const Schedule& schedule) const {
  std::vector<Schedule> neighbours;
  std::set<std::string> seen = {schedule.SerializeAsString()};
  for (const KnobValues& knob : knobs_) {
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
