// Reductions of timing samples.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <iterator>
#include <vector>

#include "src/base/check.h"

namespace hone {

// REQUIRES: `samples` is not empty.
template <typename Samples>
double Median(const Samples& samples) {
  std::vector<double> sorted(std::begin(samples), std::end(samples));
  HONE_CHECK(!sorted.empty());
  std::sort(sorted.begin(), sorted.end());
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

// The least sample that this share of all do not exceed. REQUIRES: `samples` is not empty.
template <typename Samples>
double Quantile(const Samples& samples, double share) {
  std::vector<double> sorted(std::begin(samples), std::end(samples));
  HONE_CHECK(!sorted.empty() && share > 0 && share <= 1);
  const auto place = sorted.begin() + static_cast<ptrdiff_t>(std::ceil(share * static_cast<double>(sorted.size()))) - 1;
  std::nth_element(sorted.begin(), place, sorted.end());
  return *place;
}

// Half the distance between the quartiles, over the median. REQUIRES: `samples` is not empty.
inline double Spread(const std::vector<double>& samples) {
  return (Quantile(samples, 0.75) - Quantile(samples, 0.25)) / 2 / Median(samples);
}

// a[i] / b[i] for samples that were taken back to back, which cancels the machine's drift.
template <typename Samples>
std::vector<double> PairedRatios(const Samples& a, const Samples& b) {
  std::vector<double> ratios;
  for (auto x = std::begin(a), y = std::begin(b); x != std::end(a) && y != std::end(b); ++x, ++y) {
    ratios.push_back(*x / *y);
  }
  return ratios;
}

// A challenger must be this much faster in the median.
inline constexpr double kClearWin = 0.992;

// Whether the first of two paired series is the faster, by more than chance: in the median, and in three rounds of
// four.
template <typename Samples>
bool Beats(const Samples& challenger, const Samples& incumbent) {
  const std::vector<double> ratios = PairedRatios(challenger, incumbent);
  const auto wins = std::ranges::count_if(ratios, [](double ratio) { return ratio < 1; });
  return !ratios.empty() && Median(ratios) < kClearWin && 4 * wins >= 3 * std::ssize(ratios);
}

// Whether a fixed kernel's time shows a neighbour at work. A change of the clock's rate alone stays below this.
inline bool IsDisturbed(double us, double quiet_us) { return us > 1.15 * quiet_us; }

}  // namespace hone
