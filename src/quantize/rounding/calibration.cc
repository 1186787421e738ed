#include "src/quantize/rounding/calibration.h"

namespace hone::quantize {
namespace {

using Observe = std::function<absl::Status(size_t group, TensorId source, const Batch& batch)>;

absl::Status MakePass(const std::vector<ScaleGroup>& groups, Probe& probe, const Samples& samples,
                      const OnSamples& on_samples, const Observe& observe) {
  return samples.ForEach([&](const Batch& batch) -> absl::Status {
    HONE_RETURN_IF_ERROR(WithContext(probe.Run(batch.inputs), batch.place));
    for (size_t group = 0; group < groups.size(); ++group) {
      for (const TensorId source : groups[group].sources) HONE_RETURN_IF_ERROR(observe(group, source, batch));
    }
    return on_samples(batch.count);
  });
}

}  // namespace

std::vector<Range> GlobalRanges(const Graph& graph, const std::vector<ScaleGroup>& groups, double bound) {
  std::vector<Range> ranges;
  for (const ScaleGroup& group : groups) {
    Range range;
    for (const TensorId source : group.sources) {
      const Node* maker = graph.producer(source);
      const op::Clamp clamp = maker != nullptr && maker->As<op::Clamp>() ? *maker->As<op::Clamp>() : op::Clamp();
      range = {std::min<double>(range.low, clamp.min), std::max<double>(range.high, clamp.max)};
    }
    ranges.push_back(range.Within(bound));
  }
  return ranges;
}

absl::StatusOr<std::vector<Range>> Calibrate(const Graph& graph, const std::vector<ScaleGroup>& groups, Probe& probe,
                                             const Samples& samples, Method method, double percentile,
                                             const OnSamples& on_samples) {
  HONE_CHECK(PassesOf(method) > 0);
  std::vector<Range> ranges(groups.size());
  HONE_RETURN_IF_ERROR(
      MakePass(groups, probe, samples, on_samples, [&](size_t group, TensorId source, const Batch& batch) {
        if (ranges[group].Cover(probe.ValueOf(source).As<float>())) return absl::OkStatus();
        const Node* maker = graph.producer(source);
        return Invalid(maker == nullptr ? "a constant" : graph.origins[maker->origin].Describe(),
                       " gives a NaN or an infinity for ", batch.place,
                       ". Check that the samples are prepared as for training, with --mean and --std");
      }));
  if (method == Method::kMinMax) return ranges;

  std::vector<Histogram> histograms(ranges.begin(), ranges.end());
  HONE_RETURN_IF_ERROR(MakePass(groups, probe, samples, on_samples, [&](size_t group, TensorId source, const Batch&) {
    histograms[group].Add(probe.ValueOf(source).As<float>());
    return absl::OkStatus();
  }));
  for (size_t i = 0; i < groups.size(); ++i) {
    if (!groups[i].leaves_integers)
      ranges[i] = method == Method::kKl ? histograms[i].LeastDivergence() : histograms[i].Percentile(percentile);
  }
  return ranges;
}

}  // namespace hone::quantize
