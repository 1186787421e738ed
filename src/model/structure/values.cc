#include "src/model/structure/values.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace hone::structure {
namespace {

// Enough for a mean. The ends decide a class, so all values count for those.
constexpr int64_t kMostSampled = 1 << 12;

// To four significant bits.
double Coarse(double value) {
  constexpr int kBits = 4;
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::trunc(std::ldexp(fraction, kBits)), exponent - kBits);
}

template <typename Stored>
std::pair<double, double> EndsOf(const Array& values) {
  const auto [lowest, highest] = std::ranges::minmax(values.As<Stored>());
  return {lowest, highest};
}

double FiniteAt(const Array& values, int64_t index) {
  const double value = values.DoubleAt(index);
  return std::isfinite(value) ? value : 0;
}

std::pair<double, double> Ends(const Array& values) {
  if (IsByte(values.dtype())) return IsSigned(values.dtype()) ? EndsOf<int8_t>(values) : EndsOf<uint8_t>(values);
  double lowest = FiniteAt(values, 0);
  double highest = lowest;
  for (int64_t i = 1; i < values.size(); ++i) {
    lowest = std::min(lowest, FiniteAt(values, i));
    highest = std::max(highest, FiniteAt(values, i));
  }
  return {Coarse(lowest), Coarse(highest)};
}

}  // namespace

Summary Summarize(const Array& values) {
  Summary summary;
  if (values.size() == 0) return summary;
  std::vector<double> sample;
  const int64_t stride = values.size() / kMostSampled | 1;  // Odd, so that it does not keep to one column.
  for (int64_t i = 0; i < values.size(); i += stride) sample.push_back(FiniteAt(values, i));
  const auto count = static_cast<double>(sample.size());
  double mean = 0;
  double spread = 0;
  for (const double value : sample) mean += value / count;
  for (const double value : sample) spread += std::abs(value - mean) / count;

  const auto [lowest, highest] = Ends(values);
  summary.set_lowest(lowest);
  summary.set_highest(highest);
  summary.set_mean(IsByte(values.dtype()) ? std::round(mean) : Coarse(mean));
  summary.set_spread(Coarse(spread));
  return summary;
}

absl::StatusOr<Array> MakeUpValues(const TensorType& type, const Summary& summary, uint64_t seed) {
  // Values that are uniform over this width have the summary's spread.
  const double width = 4 * summary.spread();
  if (!std::isfinite(summary.mean() + width + summary.highest() - summary.lowest()) ||
      summary.lowest() > summary.highest()) {
    return Invalid("the figures of a constant are out of range");
  }
  const auto at = [&](double share) {
    const double value = std::clamp(summary.mean() + (share - 0.5) * width, summary.lowest(), summary.highest());
    return IsFloatingPoint(type.dtype) ? value : std::round(value);
  };
  // Drawing from a few values is much faster than converting each.
  constexpr int64_t kChoices = 256;
  Array choices({type.dtype, {kChoices}});
  for (int64_t i = 0; i < kChoices; ++i) choices.SetDouble(i, at((static_cast<double>(i) + 0.5) / kChoices));

  Array values(type);
  const int64_t size = SizeOf(type.dtype);
  std::mt19937_64 random(seed);
  uint64_t bits = 0;
  for (int64_t i = 0; i < values.size(); ++i, bits /= kChoices) {
    if (i % 8 == 0) bits = random();
    const char* chosen = choices.data() + bits % kChoices * size;
    if (size == 1) values.data()[i] = *chosen;
    if (size > 1) std::copy_n(chosen, size, values.data() + i * size);
  }
  if (values.size() > 0) {
    values.SetDouble(0, summary.lowest());
    values.SetDouble(values.size() - 1, summary.highest());
  }
  return values;
}

}  // namespace hone::structure
