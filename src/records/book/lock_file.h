// The lock file: best schedules as text for version control. docs/log.md has the format.
#pragma once

#include "src/records/records.h"

namespace hone {

// With its line end.
std::string WriteLockLine(const BestRecord& record);

// Sorted, one line for each record. REQUIRES: no two have the same slot.
std::string WriteLockFile(const std::vector<BestRecord>& records);

// Each record replaces the line of its slot, or else goes before the first line that sorts after it. All other lines
// stay as they are, comments included. REQUIRES: the text is a lock file.
std::string PutInLockFile(absl::string_view text, const std::vector<BestRecord>& records);

// A failure starts with "line N".
absl::StatusOr<std::vector<BestRecord>> ParseLockFile(absl::string_view text);

}  // namespace hone
