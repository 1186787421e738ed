// What the samples show of each channel of a tensor.
#pragma once

#include <map>

#include "src/model/graph/graph.h"
#include "src/quantize/rounding/ranges.h"

namespace hone::quantize {

// Channels lie along the last axis. Where that is open, the whole tensor is one.
int64_t ChannelsOf(const TensorType& type);

class ChannelStatistics {
 public:
  enum class Runs : uint8_t { kAll, kHalf };

  explicit ChannelStatistics(int64_t channels) : channels_(channels) {}

  // Takes the tensor of one run. False, and of no use afterwards, if a value is not finite.
  bool Add(std::span<const float> values);

  int64_t channels() const { return std::ssize(channels_); }
  int64_t runs() const { return runs_; }
  bool is_empty() const { return values_in_channel_ == 0; }
  int64_t values_in_channel() const { return values_in_channel_; }
  // Whether each channel has had enough values to say anything of it alone.
  bool tells_channels_apart() const;

  const Range& Seen(int64_t channel) const { return channels_[channel].range; }
  // The largest magnitude that the runs, or every other one, lead one to expect. The more it varies between runs, the
  // further that lies beyond what they showed.
  double Reach(int64_t channel, Runs runs = Runs::kAll) const;
  double Mean(int64_t channel) const;
  std::vector<float> Means() const;
  double Variance(int64_t channel) const;

 private:
  struct Channel {
    Range range;
    double peak_of_half = 0;
    double sum = 0;
    double squares = 0;
    // The same of each run's largest magnitude.
    double sum_of_peaks = 0;
    double squares_of_peaks = 0;
  };

  std::vector<Channel> channels_;
  int64_t runs_ = 0;
  int64_t values_in_channel_ = 0;
};

using Statistics = std::map<TensorId, ChannelStatistics>;

}  // namespace hone::quantize
