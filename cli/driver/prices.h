// The table of machines and what they cost for an hour; docs/capacity.md has the format.
#pragma once

#include <vector>

#include "hone/v1/capacity.pb.h"
#include "src/base/status.h"

namespace hone::driver {

// Their CPUs have their resolved names. A failure names the row.
absl::StatusOr<std::vector<v1::Price>> ReadPrices(const std::string& path);

}  // namespace hone::driver
