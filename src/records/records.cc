#include "src/records/records.h"

#include "absl/strings/ascii.h"

namespace hone {

void Verdicts::ApplyTo(BestRecord& record) const {
  for (const Demotion& demotion : demotions) {
    if (demotion.slot == record.slot) demotion.ApplyTo(record);
  }
  for (const Revision& revision : revisions) {
    if (revision.slot == record.slot) revision.ApplyTo(record);
  }
}

std::optional<ValueClass> KnownValues(absl::string_view text) {
  const absl::StatusOr<ValueClass> values = ParseValueClass(text);
  return values.ok() ? std::optional(*values) : std::nullopt;
}

std::string OutcomeName(v1::Measurement::Outcome outcome) {
  return absl::AsciiStrToLower(v1::Measurement::Outcome_Name(outcome));
}

}  // namespace hone
