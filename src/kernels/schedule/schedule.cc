#include "src/kernels/schedule/schedule.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "src/base/text.h"
#include "src/runtime/pool.h"

namespace hone {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr uint32_t kMaxKilobytes = 1 << 16;

std::string KnobsToText(const Message& knobs) {
  std::string text;
  for (int index = 0; index < knobs.GetDescriptor()->field_count(); ++index) {
    const FieldDescriptor* field = knobs.GetDescriptor()->field(index);
    const uint32_t value = knobs.GetReflection()->GetUInt32(knobs, field);
    if (value != 0) absl::StrAppend(&text, text.empty() ? "" : ",", field->name(), "=", value);
  }
  return text;
}

absl::Status ReadKnobs(absl::string_view text, Message& knobs) {
  for (const absl::string_view setting : absl::StrSplit(text, ',')) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(setting, absl::MaxSplits('=', 1));
    uint32_t value = 0;
    if (!absl::SimpleAtoi(parts.second, &value)) return Invalid("'", Printable(setting), "' is not knob=number");
    const FieldDescriptor* field = knobs.GetDescriptor()->FindFieldByName(parts.first);
    if (field == nullptr)
      return Invalid("there is no knob '", Printable(parts.first), "'; it is misspelt, or from a newer hone");
    if (knobs.GetReflection()->GetUInt32(knobs, field) != 0) return Invalid("knob '", parts.first, "' is set twice");
    knobs.GetReflection()->SetUInt32(&knobs, field, value);
  }
  return absl::OkStatus();
}

}  // namespace

uint32_t GetKnob(const Schedule& schedule, int field) {
  return Schedule::GetReflection()->GetUInt32(schedule, Schedule::descriptor()->FindFieldByNumber(field));
}

void SetKnob(Schedule& schedule, int field, uint32_t value) {
  Schedule::GetReflection()->SetUInt32(&schedule, Schedule::descriptor()->FindFieldByNumber(field), value);
}

std::string ToString(const Schedule& schedule) { return KnobsToText(schedule); }

absl::StatusOr<Schedule> ParseSchedule(absl::string_view text) {
  Schedule schedule;
  HONE_RETURN_IF_ERROR(ReadKnobs(text, schedule));
  // It would be written as nothing, which does not read back.
  if (schedule.ByteSizeLong() == 0) return Invalid("every knob of the schedule is 0");
  return schedule;
}

std::string ToString(const Between& between) { return KnobsToText(between); }

absl::StatusOr<Between> ParseBetween(absl::string_view text) {
  Between between;
  if (!text.empty()) HONE_RETURN_IF_ERROR(ReadKnobs(text, between));
  HONE_RETURN_IF_ERROR(Validate(between));
  return between;
}

std::vector<std::string> Describe(const Between& between) {
  std::vector<std::string> sentences;
  if (between.fuse() == kNeverFuse) sentences.emplace_back("In a model, it is never fused with the layer before it.");
  if (between.fuse() == kAlwaysFuse)
    sentences.emplace_back("In a model, it is fused by rows with the layer before it.");
  if (between.band_kb() != 0)
    sentences.push_back(absl::StrCat("A fused kernel that ends with it works in bands of ", between.band_kb(), " KB."));
  if (between.copy_input() != 0) sentences.emplace_back("In a model, it pads a copy of its input.");
  if (between.threads() != 0)
    sentences.push_back(absl::StrCat("In a model, it gets ", Count(between.threads(), "thread"), "."));
  return sentences;
}

absl::Status Validate(const Between& between) {
  if (!Between::GetReflection()->GetUnknownFields(between).empty())
    return Invalid("a choice between layers is from a newer hone");
  const std::initializer_list<std::tuple<const char*, uint32_t, uint32_t>> limits = {
      {"fuse", between.fuse(), kAlwaysFuse},
      {"band_kb", between.band_kb(), kMaxKilobytes},
      {"copy_input", between.copy_input(), 1},
      {"threads", between.threads(), runtime::kMaxThreads}};
  for (const auto& [name, value, most] : limits) {
    if (value > most) return Invalid("knob '", name, "' is above its limit of ", most);
  }
  return absl::OkStatus();
}

}  // namespace hone
