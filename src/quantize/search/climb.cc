#include "src/quantize/search/climb.h"

#include <algorithm>

namespace hone::quantize {
namespace {

// After so many, the harms have proved a poor guide, and the search halves what is left.
constexpr int kGuidedBuilds = 3;
// No build is made to save less than this of the time, nor for a rung whose noise is expected this far beyond the
// bound.
constexpr double kSameCost = 1.02;
constexpr double kSurelyTooMuch = 1.15;
// A search that is out of time aims this far inside the bound, so that its next build is its last.
constexpr double kHurriedMargin = 2;

int64_t FirstWithin(const std::vector<Rung>& ladder, double harm) {
  return std::ranges::find_if(ladder, [&](const Rung& rung) { return rung.harm <= harm; }) - ladder.begin();
}

// The harm that the bound allows, if noise goes with harm as it did on this rung.
double AllowedHarm(const Rung& rung, double excess) { return excess > 0 ? rung.harm / excess : INFINITY; }

absl::StatusOr<int64_t> Search(const std::vector<Rung>& ladder, const RungTests& tests) {
  int64_t failed = -1;
  int64_t passed = std::ssize(ladder) - 1;
  std::optional<double> allowed = 1;  // The default bound's, which is the best first guess for any other.
  for (int builds = 0; passed - failed > 1; ++builds) {
    const bool has_a_result = passed < std::ssize(ladder) - 1;
    const bool hurries = builds > 0 && tests.must_hurry();
    const bool is_near_enough = ladder[passed].cost <= kSameCost * ladder[failed + 1].cost ||
                                (allowed && ladder[passed - 1].harm > kSurelyTooMuch * *allowed);
    if (has_a_result && (hurries || is_near_enough)) break;

    const int64_t guess = allowed && builds < kGuidedBuilds
                              ? FirstWithin(ladder, *allowed / (hurries ? kHurriedMargin : 1))
                              : (failed + passed) / 2;
    const int64_t rung = std::clamp(guess, failed + 1, passed - 1);
    HONE_ASSIGN_OR_RETURN(const Verdict verdict, tests.search(rung));
    (verdict.holds ? passed : failed) = rung;
    allowed = verdict.excess ? std::optional(AllowedHarm(ladder[rung], *verdict.excess)) : std::nullopt;
  }
  return passed;
}

}  // namespace

absl::StatusOr<std::optional<size_t>> Climb(const std::vector<Rung>& ladder, const RungTests& tests) {
  HONE_ASSIGN_OR_RETURN(int64_t rung, Search(ladder, tests));
  const int64_t last = std::ssize(ladder) - 1;
  for (int64_t stride = 1;; stride *= 2) {
    HONE_ASSIGN_OR_RETURN(const Verdict verdict, tests.confirm(rung));
    if (verdict.holds) return rung;
    if (rung == last) return std::nullopt;
    const int64_t guess = verdict.excess ? FirstWithin(ladder, AllowedHarm(ladder[rung], *verdict.excess)) : 0;
    rung = std::min(std::max(guess, rung + stride), last);
  }
}

}  // namespace hone::quantize
