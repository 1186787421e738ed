// Reductions of timing samples.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <vector>

namespace hone {

// REQUIRES: `samples` is not empty.
template <typename Samples>
double Median(const Samples& samples) {
  std::vector<double> sorted(std::begin(samples), std::end(samples));
  std::sort(sorted.begin(), sorted.end());
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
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

}  // namespace hone
