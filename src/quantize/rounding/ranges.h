// From the values that a tensor takes to the range that its 8 bits cover.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace hone::quantize {

bool AreFinite(std::span<const float> values);

// It always holds 0, which must be exact because padding is.
struct Range {
  double low = 0;
  double high = 0;

  double magnitude() const { return std::max(-low, high); }
  Range Within(double threshold) const { return {std::max(low, -threshold), std::min(high, threshold)}; }
  Range Times(double factor) const { return {low * factor, high * factor}; }
  void Cover(const Range& other) { *this = {std::min(low, other.low), std::max(high, other.high)}; }
  void Cover(std::span<const float> values);
};

// Of the magnitudes of values that are not 0. Zeros are exact at any scale, and after a ReLU they would drown the rest.
class Histogram {
 public:
  // Values are expected in `range`.
  explicit Histogram(const Range& range);

  void Add(std::span<const float> values);

  // Holds this many in a hundred of the values.
  Range Percentile(double percent) const;
  // Rounding to it loses the least information, among the ranges whose squared error is no worse than without clipping.
  Range LeastDivergence() const;
  // Rounding to it, and clipping what lies beyond, gives the least squared error.
  Range LeastError() const;

 private:
  double EdgeOf(size_t bin) const;
  // Of the stored values, in bins, when those from `kept` on are clipped.
  double StepFor(size_t kept) const;
  double SquaredError(size_t kept, double weight_of_clipping = 1) const;
  double Divergence(size_t kept) const;

  Range range_;
  std::vector<int64_t> counts_;
};

}  // namespace hone::quantize
