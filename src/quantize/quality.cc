#include "src/quantize/quality.h"

#include <cmath>

#include "src/base/arithmetic.h"

namespace hone::quantize {
namespace {

int64_t BestClass(const Array& scores, int64_t row, int64_t classes) {
  int64_t best = 0;
  for (int64_t i = 1; i < classes; ++i)
    best = scores.FloatAt(row * classes + i) > scores.FloatAt(row * classes + best) ? i : best;
  return best;
}

}  // namespace

void SignalToNoise::Add(const Array& exact, const Array& rounded, int64_t count) {
  const auto add = [&](auto truth_at, auto value_at) {
    double signal = 0;
    double noise = 0;
    for (int64_t i = 0; i < count; ++i) {
      const double truth = truth_at(i);
      if (!std::isfinite(truth)) continue;
      signal += truth * truth;
      noise += (value_at(i) - truth) * (value_at(i) - truth);
    }
    signal_ += signal;
    noise_ += noise;
  };
  if (!IsFloat(exact.dtype()))
    return add([&](int64_t i) { return exact.FloatAt(i); }, [&](int64_t i) { return rounded.FloatAt(i); });
  add([values = exact.As<float>()](int64_t i) { return values[i]; },
      [values = rounded.As<float>()](int64_t i) { return values[i]; });
}

double SignalToNoise::decibels() const {
  constexpr double kOnlyNoise = -99;
  if (noise_ == 0) return INFINITY;
  return signal_ > 0 && std::isfinite(noise_) ? std::max(10 * std::log10(signal_ / noise_), kOnlyNoise) : kOnlyNoise;
}

int64_t ClassesOf(const Graph& graph, int64_t batch_size) {
  SizeList sizes = graph.type(graph.outputs[0].tensor).shape;
  if (!sizes.empty() && !sizes[0].known() && !sizes[0].depends_on_data()) sizes[0] = batch_size;
  if (!sizes.known()) return 0;
  Shape shape = sizes.known_values();
  if (batch_size > 1 && (shape.empty() || shape[0] != batch_size)) return 0;
  if (batch_size > 1) shape[0] = 1;
  std::erase(shape, 1);
  return shape.size() == 1 ? shape[0] : 0;
}

absl::StatusOr<Quality> MeasureQuality(const Graph& graph, const TensorIds& layers, Probe& exact, Probe& rounded,
                                       const Samples& samples, const std::vector<int64_t>& labels,
                                       const OnSamples& on_samples) {
  Quality quality = {samples.count(), std::vector<SignalToNoise>(layers.size()),
                     std::vector<SignalToNoise>(graph.outputs.size())};
  const int64_t classes = ClassesOf(graph, samples.batch_size());
  int64_t agreed = 0;
  int64_t float_right = 0;
  int64_t quantized_right = 0;
  HONE_RETURN_IF_ERROR(samples.ForEach([&](const Batch& batch) -> absl::Status {
    HONE_RETURN_IF_ERROR(WithContext(exact.Run(batch.inputs), batch.place));
    HONE_RETURN_IF_ERROR(rounded.Run(batch.inputs));
    const auto compare = [&](SignalToNoise& ratio, const Array& truth, size_t result) {
      // Sizes that depend on data may differ, and then what both have is compared.
      const Array& own = rounded.results()[result];
      ratio.Add(truth, own, std::min(truth.size(), own.size()) * batch.count / samples.batch_size());
    };
    for (size_t i = 0; i < graph.outputs.size(); ++i) compare(quality.outputs[i], exact.results()[i], i);
    for (size_t i = 0; i < layers.size(); ++i)
      compare(quality.layers[i], exact.ValueOf(layers[i]), graph.outputs.size() + i);
    for (int64_t row = 0; row < batch.count && classes > 0; ++row) {
      const int64_t float_class = BestClass(exact.results()[0], row, classes);
      const int64_t quantized_class = BestClass(rounded.results()[0], row, classes);
      const int64_t label = labels.empty() ? -1 : labels[batch.first + row];
      agreed += float_class == quantized_class ? 1 : 0;
      float_right += float_class == label ? 1 : 0;
      quantized_right += quantized_class == label ? 1 : 0;
    }
    return on_samples(batch.count);
  }));
  if (classes > 0) quality.agreement = Ratio(agreed, samples.count());
  if (classes > 0 && !labels.empty())
    std::tie(quality.float_accuracy, quality.quantized_accuracy) =
        std::pair(Ratio(float_right, samples.count()), Ratio(quantized_right, samples.count()));
  return quality;
}

}  // namespace hone::quantize
