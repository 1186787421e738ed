#include "src/records/records.h"

#include "absl/strings/ascii.h"

namespace hone {

std::optional<ValueClass> KnownValues(absl::string_view text) {
  const absl::StatusOr<ValueClass> values = ParseValueClass(text);
  return values.ok() ? std::optional(*values) : std::nullopt;
}

std::string OutcomeName(v1::Measurement::Outcome outcome) {
  return absl::AsciiStrToLower(v1::Measurement::Outcome_Name(outcome));
}

}  // namespace hone
