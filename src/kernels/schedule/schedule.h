// Schedules as text, and their knobs by number.
#pragma once

#include <string>
#include <vector>

#include "hone/v1/schedule.pb.h"
#include "src/base/status.h"

namespace hone {

using v1::Between;
using v1::Schedule;

// Goes up whenever emitted code or a default schedule changes, since the log's times then no longer hold.
inline constexpr int kGeneratorVersion = 5;
// Records of earlier versions were chosen without AMX having been tried.
inline constexpr int kFirstGeneratorWithTiles = 4;

// "vector_bits=512,tile_pixels=6,...", in field order and without zeros. Equal schedules have equal text.
std::string ToString(const Schedule& schedule);
absl::StatusOr<Schedule> ParseSchedule(absl::string_view text);

// Likewise. Where all is left to the rules, the text is empty.
std::string ToString(const Between& between);
absl::StatusOr<Between> ParseBetween(absl::string_view text);
absl::Status Validate(const Between& between);
// A sentence for each choice, for the dashboard.
std::vector<std::string> Describe(const Between& between);

// The values of Between::fuse.
inline constexpr uint32_t kNeverFuse = 1;
inline constexpr uint32_t kAlwaysFuse = 2;

// They are numbered from 1.
inline constexpr int kKnobs = 28;

// `field` is a Schedule::k...FieldNumber.
uint32_t GetKnob(const Schedule& schedule, int field);
void SetKnob(Schedule& schedule, int field, uint32_t value);

}  // namespace hone
