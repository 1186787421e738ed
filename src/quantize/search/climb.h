// Finds the lowest rung whose built model is within the bound, with few builds.
#pragma once

#include <functional>

#include "src/quantize/quality/bound.h"
#include "src/quantize/search/ladder.h"

namespace hone::quantize {

// Both build the rung, and run it.
struct RungTests {
  std::function<absl::StatusOr<Verdict>(size_t rung)> search;
  // On samples that no choice was made by.
  std::function<absl::StatusOr<Verdict>(size_t rung)> confirm;
  std::function<bool()> must_hurry = [] { return false; };
};

// A rung that fails its confirmation gives way to a higher one. Nothing if even the last does.
absl::StatusOr<std::optional<size_t>> Climb(const std::vector<Rung>& ladder, const RungTests& tests);

}  // namespace hone::quantize
