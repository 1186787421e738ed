#include "src/quantize/rounding/statistics.h"

#include <cmath>

namespace hone::quantize {
namespace {

double VarianceOf(double sum, double squares, int64_t count) {
  const auto terms = static_cast<double>(std::max<int64_t>(count, 1));
  return std::max(squares / terms - sum / terms * (sum / terms), 0.0);
}

}  // namespace

int64_t ChannelsOf(const TensorType& type) {
  return type.rank() > 0 && type.shape.back().known() ? std::max<int64_t>(type.shape.back().known_value(), 1) : 1;
}

bool ChannelStatistics::Add(std::span<const float> values) {
  const size_t width = channels_.size();
  HONE_CHECK(values.size() % width == 0);
  // A list for each figure lets the compiler make vectors of the inner loop.
  std::vector<float> lows(width);
  std::vector<float> highs(width);
  std::vector<double> sums(width);
  std::vector<double> squares(width);
  for (size_t first = 0; first < values.size(); first += width) {
    for (size_t c = 0; c < width; ++c) {
      const float value = values[first + c];
      lows[c] = std::min(lows[c], value);
      highs[c] = std::max(highs[c], value);
      sums[c] += value;
      squares[c] += double{value} * value;
    }
  }
  for (size_t c = 0; c < width; ++c) {
    Channel& channel = channels_[c];
    const Range own = {lows[c], highs[c]};
    channel.range.Cover(own);
    if (runs_ % 2 == 0) channel.peak_of_half = std::max(channel.peak_of_half, own.magnitude());
    channel.sum += sums[c];
    channel.squares += squares[c];
    channel.sum_of_peaks += own.magnitude();
    channel.squares_of_peaks += own.magnitude() * own.magnitude();
  }
  ++runs_;
  values_in_channel_ += static_cast<int64_t>(values.size() / width);
  return std::ranges::all_of(squares, [](double sum) { return std::isfinite(sum); });
}

bool ChannelStatistics::tells_channels_apart() const {
  constexpr int64_t kFewestValues = 32;
  return values_in_channel_ >= kFewestValues;
}

double ChannelStatistics::Reach(int64_t channel, Runs runs) const {
  const Channel& own = channels_[channel];
  const double peak = runs == Runs::kAll ? own.range.magnitude() : own.peak_of_half;
  return peak + std::sqrt(VarianceOf(own.sum_of_peaks, own.squares_of_peaks, runs_));
}

double ChannelStatistics::Mean(int64_t channel) const {
  return channels_[channel].sum / static_cast<double>(std::max<int64_t>(values_in_channel_, 1));
}

std::vector<float> ChannelStatistics::Means() const {
  std::vector<float> means(channels());
  for (int64_t c = 0; c < channels(); ++c) means[c] = static_cast<float>(Mean(c));
  return means;
}

double ChannelStatistics::Variance(int64_t channel) const {
  return VarianceOf(channels_[channel].sum, channels_[channel].squares, values_in_channel_);
}

}  // namespace hone::quantize
