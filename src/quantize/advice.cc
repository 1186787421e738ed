#include "src/quantize/advice.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace hone::quantize {
namespace {

// A cosine of 0.984 with the float model's output. Below it, a model often loses accuracy.
constexpr double kPoorDecibels = 15;

// The number of the first integer layer whose own result is already poor.
std::optional<size_t> FirstPoorLayer(const QuantizedModel& model, const Quality& quality) {
  for (size_t i = 0; i < model.layers.size(); ++i) {
    if (model.layers[i].integer && quality.layers[i].decibels() < kPoorDecibels) return i;
  }
  return std::nullopt;
}

// The likeliest first.
std::vector<std::string> Remedies(const QuantizedModel& model, const Quality& quality, const Options& options) {
  std::vector<std::string> remedies;
  const bool is_static = options.method != Method::kDynamic;
  const bool mostly_dense = 2 * std::ranges::count_if(model.layers, &LayerSummary::dense) > std::ssize(model.layers);
  if (options.weights.bits != 8) remedies.emplace_back("--weight-bits 8");
  if (!options.weights.per_channel) remedies.emplace_back("--weights per-channel");
  if (is_static && mostly_dense) remedies.emplace_back("--method dynamic");
  if (is_static) remedies.emplace_back(options.method == Method::kMinMax ? "--method percentile" : "--method minmax");
  if (is_static && IsByte(options.activations)) remedies.emplace_back("--activations int16");
  if (const std::optional<size_t> layer = FirstPoorLayer(model, quality)) {
    remedies.push_back(absl::StrCat("--keep-float ", *layer, " for ", model.layers[*layer].origin.Describe(),
                                    ", the first layer that is as poor"));
  } else {
    remedies.emplace_back("--keep-float -1");
  }
  return remedies;
}

}  // namespace

std::optional<std::string> AdviseOnNoise(const QuantizedModel& model, const Options& options) {
  if (!model.quality) return std::nullopt;
  const double worst = std::ranges::min(model.quality->outputs, {}, &SignalToNoise::decibels).decibels();
  if (worst >= kPoorDecibels) return std::nullopt;
  return absl::StrFormat(
      "an output is far from the float model's, at %.1f dB. Check that the samples are typical, with the right --mean "
      "and --std, and then try:\n  %s",
      worst, absl::StrJoin(Remedies(model, *model.quality, options), "\n  "));
}

}  // namespace hone::quantize
