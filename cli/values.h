// Flag values as people type them.
#pragma once

#include <string>
#include <utility>

#include "absl/time/time.h"
#include "src/model/graph/open_axes.h"

namespace hone::cli {

// "NAME=1x224x224x3" or "NAME=1,224,224,3". Between x's, a size may be any that --dim takes. The name may be left out,
// with its "=", and is then empty.
absl::StatusOr<std::pair<std::string, std::vector<AxisSizes>>> ParseShapeFlag(const std::string& text);

// "NAME=128", "NAME=1..512" or "NAME=224,320". A list may hold ranges.
absl::StatusOr<std::pair<std::string, AxisSizes>> ParseDimFlag(const std::string& text);

// The flags that give these sizes, and the same for a shell, each after a space.
std::vector<std::string> SizeWords(const GivenSizes& sizes);
std::string SizeFlags(const GivenSizes& sizes);

absl::StatusOr<int64_t> ParseMostBatch(const std::string& text);

// "90", "90s", "1.5m" or "1h30m".
absl::StatusOr<absl::Duration> ParseBudget(const std::string& text);

// The same, but with a unit: "20ms".
absl::StatusOr<absl::Duration> ParseLatency(const std::string& text);

// As a budget, of a second or more.
absl::StatusOr<absl::Duration> ParseLease(const std::string& text);

// Bytes: "0", "500kB", "1.5G" or "64 MiB".
absl::StatusOr<int64_t> ParseSize(const std::string& text);

}  // namespace hone::cli
