#include "src/quantize/rounding/ranges.h"

#include <array>
#include <cmath>
#include <numeric>

namespace hone::quantize {
namespace {

constexpr size_t kBins = 4096;
constexpr double kSteps = 255;
// With fewer bins than this, a step would hold too few to tell what rounding loses.
constexpr size_t kFewestKept = 512;
constexpr size_t kBetweenThresholds = 16;

double Real(size_t value) { return static_cast<double>(value); }

}  // namespace

// It counts, since a search that may end early makes no vectors.
bool AreFinite(std::span<const float> values) {
  return std::ranges::count_if(values, [](float value) { return std::isfinite(value); }) == std::ssize(values);
}

void Range::Cover(std::span<const float> values) {
  // In independent lanes, which the compiler can make vectors of.
  constexpr size_t kLanes = 16;
  std::array<float, kLanes> lows{};
  std::array<float, kLanes> highs{};
  const auto take = [&](size_t lane, float value) {
    lows[lane] = std::min(lows[lane], value);
    highs[lane] = std::max(highs[lane], value);
  };
  size_t first = 0;
  for (; first + kLanes <= values.size(); first += kLanes) {
    for (size_t lane = 0; lane < kLanes; ++lane) take(lane, values[first + lane]);
  }
  for (const float value : values.subspan(first)) take(0, value);
  low = std::min<double>(low, std::ranges::min(lows));
  high = std::max<double>(high, std::ranges::max(highs));
}

Histogram::Histogram(const Range& range) : range_(range), counts_(kBins) {}

void Histogram::Add(std::span<const float> values) {
  if (range_.magnitude() == 0) return;
  const double bins_for_one = Real(kBins) / range_.magnitude();
  for (const float value : values)
    counts_[static_cast<int64_t>(std::min(Real(kBins - 1), std::abs(value) * bins_for_one))] += value != 0 ? 1 : 0;
}

double Histogram::EdgeOf(size_t bin) const { return range_.magnitude() * Real(bin) / Real(kBins); }

Range Histogram::Percentile(double percent) const {
  double may_clip = std::accumulate(counts_.begin(), counts_.end(), 0.0) * (1 - percent / 100);
  size_t kept = kBins;
  for (; kept > 1 && static_cast<double>(counts_[kept - 1]) <= may_clip; --kept)
    may_clip -= static_cast<double>(counts_[kept - 1]);
  return range_.Within(EdgeOf(kept));
}

double Histogram::StepFor(size_t kept) const {
  const Range clipped = range_.Within(EdgeOf(kept));
  return (clipped.high - clipped.low) / kSteps / EdgeOf(1);
}

double Histogram::SquaredError(size_t kept, double weight_of_clipping) const {
  const double step = StepFor(kept);
  double sum = 0;
  for (size_t bin = 0; bin < kBins; ++bin) {
    const double beyond = Real(bin) + 0.5 - Real(kept);
    sum += static_cast<double>(counts_[bin]) * (bin < kept ? step * step / 12 : weight_of_clipping * beyond * beyond);
  }
  return sum;
}

// The Kullback-Leibler divergence of what the steps can tell, spread evenly over their bins that hold anything, from
// the histogram with the clipped values piled up in its last bin.
double Histogram::Divergence(size_t kept) const {
  const double total = std::accumulate(counts_.begin(), counts_.end(), 0.0);
  const double clipped = std::accumulate(counts_.begin() + static_cast<int64_t>(kept), counts_.end(), 0.0);
  const double step = StepFor(kept);
  const auto truth = [&](size_t bin) { return static_cast<double>(counts_[bin]) + (bin + 1 == kept ? clipped : 0); };
  double divergence = 0;
  for (size_t first = 0, level = 1; first < kept; ++level) {
    const size_t end = std::min(static_cast<size_t>(std::lround(Real(level) * step)), kept);
    double mass = 0;
    double filled = 0;
    for (size_t bin = first; bin < end; ++bin) {
      mass += static_cast<double>(counts_[bin]);
      filled += truth(bin) > 0 ? 1 : 0;
    }
    for (; first < end; ++first) {
      if (truth(first) > 0)
        divergence += truth(first) *
                      std::log(truth(first) / total / (std::max(mass, 0.5) / filled / std::max(total - clipped, 1.0)));
    }
  }
  return divergence;
}

Range Histogram::LeastDivergence() const {
  if (range_.magnitude() == 0) return range_;
  const double unclipped_error = SquaredError(kBins);
  std::pair<double, size_t> best = {Divergence(kBins), kBins};
  for (size_t kept = kFewestKept; kept < kBins; kept += kBetweenThresholds) {
    if (SquaredError(kept) <= unclipped_error) best = std::min(best, {Divergence(kept), kept});
  }
  return range_.Within(EdgeOf(best.second));
}

Range Histogram::LeastError() const {
  // Rounding errors cancel in the next sum. Those of clipping all have one sign, and hit the values that matter most.
  constexpr double kWeightOfClipping = 3;
  if (range_.magnitude() == 0) return range_;
  std::pair<double, size_t> best = {INFINITY, kBins};
  for (size_t kept = kFewestKept; kept <= kBins; kept += kBetweenThresholds)
    best = std::min(best, {SquaredError(kept, kWeightOfClipping), kept});
  return range_.Within(EdgeOf(best.second));
}

}  // namespace hone::quantize
