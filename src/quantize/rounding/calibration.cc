#include "src/quantize/rounding/calibration.h"

namespace hone::quantize {
namespace {

// 16 bits have steps to spare for inputs that reach further than the samples did.
constexpr double kRoomInSixteenBits = 2;
// Batches, however short the budget. With fewer, new inputs are clipped so often that little could stay in 8 bits.
constexpr int64_t kFewestToCalibrateOn = 24;

// REQUIRES: the quantization is to uint8.
void ReplaceWithRoundingErrors(const Quantization& q, std::span<float> values) {
  const float step = q.scale();
  const auto zero_point = static_cast<float>(q.zero_point());
  for (float& value : values) {
    // What is not negative rounds by a half and a cast, which the compiler can make vectors of.
    const float above = std::min(std::max(value / step + zero_point, 0.0F), float{UINT8_MAX}) + 0.5F;
    value = (static_cast<float>(static_cast<int32_t>(above)) - zero_point) * step - value;
  }
}

class Calibrator {
 public:
  Calibrator(const Graph& graph, const Parts& parts, const QuantizationPlan& plan, const RoundingOptions& options,
             FloatModel& exact)
      : graph_(graph), parts_(parts), plan_(plan), options_(options), exact_(exact) {}

  absl::StatusOr<Calibration> Run(const Samples& samples, Pace& pace) {
    for (const TensorId id : ObservedTensors(parts_, plan_))
      result_.statistics.try_emplace(id, ChannelsOf(graph_.type(id)));
    const bool clips = options_.method != Method::kMinMax && (options_.method != Method::kAuto || IsNarrow());
    HONE_RETURN_IF_ERROR(pace.WalkInTime(samples, {0, clips ? 0.4 : 1}, kFewestToCalibrateOn,
                                         [&](const Batch& batch) { return AddToStatistics(batch); }));
    // Factors would only widen the weights under one scale, and blocks multiply float inputs.
    if (options_.method == Method::kAuto && IsNarrow() && options_.weights.per_channel && options_.weights.block == 0)
      result_.factors = Equalize(graph_, plan_, result_.statistics, options_.weights.bits);

    std::vector<Histogram> histograms;
    for (const ScaleGroup& group : plan_.groups) histograms.emplace_back(Seen(group));
    if (clips) {
      // On the samples that there was time for, since a histogram of fewer would clip what it has not seen.
      const int64_t runs = result_.statistics.begin()->second.runs();
      HONE_RETURN_IF_ERROR(pace.WalkAll(samples.Only([&](int64_t place) { return place < runs; }), {0.4, 0.85},
                                        [&](const Batch& batch) { return AddToHistograms(batch, histograms); }));
    }
    for (size_t i = 0; i < histograms.size(); ++i) {
      const Range range = ChooseRange(plan_.groups[i], histograms[i]);
      for (const TensorId member : plan_.groups[i].members) result_.ranges[member] = range;
    }
    if (options_.method == Method::kAuto && IsNarrow()) HONE_RETURN_IF_ERROR(MeasureShifts(samples, pace));
    return std::move(result_);
  }

 private:
  // Values that are small beside a step, or nearly constant, are not rounded up as often as down.
  absl::Status MeasureShifts(const Samples& samples, Pace& pace) {
    constexpr int64_t kEnoughBatches = 32;
    Statistics errors;
    for (const auto& [reader, id] : plan_.integer_reads) {
      if (reader->As<op::Conv>()) errors.try_emplace(id, ChannelsOf(graph_.type(id)));
    }
    HONE_RETURN_IF_ERROR(
        pace.WalkInTime(samples.AtMost(kEnoughBatches), {0.85, 1}, /*fewest_batches=*/4, [&](const Batch& batch) {
          HONE_RETURN_IF_ERROR(exact_.Run(batch));
          for (auto& [id, statistics] : errors) {
            std::vector<float> values = Equalized(exact_.ValueOf(id).As<float>(), FactorsOf(result_.factors, id));
            ReplaceWithRoundingErrors(ActivationScale(result_.ranges.at(id), DType::kUInt8), values);
            statistics.Add(values);
          }
          return absl::OkStatus();
        }));
    for (const auto& [id, statistics] : errors) {
      if (statistics.tells_channels_apart()) result_.shifts[id] = statistics.Means();
    }
    return absl::OkStatus();
  }

  bool IsNarrow() const { return IsByte(options_.activations); }

  absl::Status AddToStatistics(const Batch& batch) {
    HONE_RETURN_IF_ERROR(exact_.Run(batch));
    std::set<TensorId> broken;
    for (auto& [id, statistics] : result_.statistics) {
      if (!statistics.Add(exact_.ValueOf(id).As<float>())) broken.insert(id);
    }
    // A layer's result is checked even where it is not rounded.
    for (const TensorId id : parts_.results) {
      if (!AreFinite(exact_.ValueOf(id).As<float>())) broken.insert(id);
    }
    if (broken.empty()) return absl::OkStatus();
    const Node* maker = graph_.producer(*broken.begin());
    return Invalid(maker == nullptr ? "a constant" : graph_.origins[maker->origin].Describe(),
                   " gives a NaN or an infinity for ", batch.place,
                   ". Check that the samples are prepared as for training, with --mean and --std");
  }

  absl::Status AddToHistograms(const Batch& batch, std::vector<Histogram>& histograms) {
    HONE_RETURN_IF_ERROR(exact_.Run(batch));
    for (size_t i = 0; i < histograms.size(); ++i) {
      for (const TensorId source : plan_.groups[i].sources)
        histograms[i].Add(Equalized(exact_.ValueOf(source).As<float>(), FactorsOf(result_.factors, source)));
    }
    return absl::OkStatus();
  }

  Range Seen(const ScaleGroup& group) const { return SeenRange(group, result_.statistics, result_.factors); }

  Range ChooseRange(const ScaleGroup& group, const Histogram& histogram) const {
    if (options_.method == Method::kAuto && !IsNarrow()) return Seen(group).Times(kRoomInSixteenBits);
    if (options_.method == Method::kMinMax || group.leaves_integers) return Seen(group);
    if (options_.method == Method::kAuto) return histogram.LeastError();
    return options_.method == Method::kKl ? histogram.LeastDivergence() : histogram.Percentile(options_.percentile);
  }

  const Graph& graph_;
  const Parts& parts_;
  const QuantizationPlan& plan_;
  const RoundingOptions& options_;
  FloatModel& exact_;
  Calibration result_;
};

}  // namespace

const char* NameOf(Precision precision, const RoundingOptions& options) {
  if (precision == Precision::kStatic && options.weights.bits == 4) precision = Precision::kFourBit;
  if (precision == Precision::kStatic && !IsByte(options.activations)) precision = Precision::kWide;
  static constexpr std::array kNames = {"int8", "dynamic", "int16", "int4", "int4", "int8", "float"};
  return kNames[static_cast<size_t>(precision)];
}

Range WideRange(const ChannelStatistics& statistics) {
  Range range;
  for (int64_t c = 0; c < statistics.channels(); ++c) range.Cover(statistics.Seen(c));
  return range.Times(kRoomInSixteenBits);
}

TensorIds ObservedTensors(const Parts& parts, const QuantizationPlan& plan) {
  std::set<TensorId> observed;
  for (const ScaleGroup& group : plan.groups) observed.insert(group.sources.begin(), group.sources.end());
  for (const Node* layer : parts.layers) {
    if (!parts.kept.contains(layer->origin)) observed.insert(layer->inputs[0]);
  }
  return {observed.begin(), observed.end()};
}

Calibration CalibrateGlobally(const Graph& graph, const QuantizationPlan& plan, double bound) {
  Calibration calibration;
  for (const ScaleGroup& group : plan.groups) {
    Range range;
    for (const TensorId source : group.sources) {
      const Node* maker = graph.producer(source);
      const op::Clamp clamp = maker != nullptr && maker->As<op::Clamp>() ? *maker->As<op::Clamp>() : op::Clamp();
      range.Cover(Range{clamp.min, clamp.max});
    }
    for (const TensorId member : group.members) calibration.ranges[member] = range.Within(bound);
  }
  return calibration;
}

absl::StatusOr<Calibration> Calibrate(const Graph& graph, const Parts& parts, const QuantizationPlan& plan,
                                      const RoundingOptions& options, FloatModel& exact, const Samples& samples,
                                      Pace& pace) {
  HONE_CHECK(options.needs_samples());
  pace.Begin(Stage::kCalibrating);
  return Calibrator(graph, parts, plan, options, exact).Run(samples, pace);
}

}  // namespace hone::quantize
