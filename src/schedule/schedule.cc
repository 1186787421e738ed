#include "src/schedule/schedule.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "src/base/text.h"

namespace hone {

uint32_t GetKnob(const Schedule& schedule, int field) {
  return Schedule::GetReflection()->GetUInt32(schedule, Schedule::descriptor()->FindFieldByNumber(field));
}

void SetKnob(Schedule& schedule, int field, uint32_t value) {
  Schedule::GetReflection()->SetUInt32(&schedule, Schedule::descriptor()->FindFieldByNumber(field), value);
}

std::string ToString(const Schedule& schedule) {
  std::string text;
  for (int index = 0; index < Schedule::descriptor()->field_count(); ++index) {
    const google::protobuf::FieldDescriptor& field = *Schedule::descriptor()->field(index);
    const uint32_t value = GetKnob(schedule, field.number());
    if (value != 0) absl::StrAppend(&text, text.empty() ? "" : ",", field.name(), "=", value);
  }
  return text;
}

absl::StatusOr<Schedule> ParseSchedule(absl::string_view text) {
  Schedule schedule;
  for (const absl::string_view setting : absl::StrSplit(text, ',')) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(setting, absl::MaxSplits('=', 1));
    uint32_t value = 0;
    if (!absl::SimpleAtoi(parts.second, &value)) return Invalid("'", Printable(setting), "' is not knob=number");
    const google::protobuf::FieldDescriptor* field = Schedule::descriptor()->FindFieldByName(parts.first);
    if (field == nullptr)
      return Invalid("there is no knob '", Printable(parts.first), "'; it is misspelt, or from a newer hone");
    if (GetKnob(schedule, field->number()) != 0) return Invalid("knob '", parts.first, "' is set twice");
    SetKnob(schedule, field->number(), value);
  }
  // It would be written as nothing, which does not read back.
  if (schedule.ByteSizeLong() == 0) return Invalid("every knob of the schedule is 0");
  return schedule;
}

}  // namespace hone
