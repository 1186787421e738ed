#include "src/quantize/advice.h"

#include "absl/strings/str_format.h"
#include "src/kernels/cpu/cpus.h"

namespace hone::quantize {
namespace {

// A cosine of 0.984 with the float model's output. Below it, a model often loses accuracy.
constexpr double kPoorDecibels = 15;

std::string Complaint(const Quality& quality, const std::vector<Port>& outputs) {
  const auto broken = std::ranges::find_if_not(quality.outputs, &SignalToNoise::is_finite);
  if (broken == quality.outputs.end())
    return absl::StrFormat("an output is far from the float model's, at %.1f dB", quality.decibels());
  return absl::StrCat("output '", outputs[broken - quality.outputs.begin()].name,
                      "' has a NaN or an infinity where the float model has none, as when a divisor is rounded to 0");
}

}  // namespace

absl::StatusOr<std::optional<std::string>> AdviseOnNoise(const SizedModel& imported, const QuantizedModel& result,
                                                         const Options& options) {
  if (options.search || !result.quality || result.quality->decibels() >= kPoorDecibels) return std::nullopt;
  const std::string complaint = Complaint(*result.quality, imported.graph().outputs);
  if (absl::Now() > options.start + options.budget) return complaint;

  Options usual = options;
  usual.rounding = {};
  usual.search = {.times = {.targets = {NativeTarget()}}};  // Estimates do for this, and leave the log alone.
  if (!usual.data) usual.data = usual.test_data;
  usual.on_progress = [&](const char*, double) { return options.on_progress("trying the default", 1); };
  const absl::StatusOr<QuantizedModel> tried = Quantize(imported, usual);
  if (absl::IsCancelled(tried.status())) return tried.status();
  if (!tried.ok() || !tried->quality || tried->quality->decibels() <= result.quality->decibels()) return complaint;
  const auto quantized =
      std::ranges::count_if(tried->layers, [](const PartSummary& layer) { return layer.precision != "float"; });
  return absl::StrFormat(
      "%s. Leave out --method and the flags for types and weights, and hone picks each layer's precision. It has tried "
      "that "
      "on these samples: %.1f dB, with %d of %d layers quantized",
      complaint, tried->quality->decibels(), quantized, tried->layers.size());
}

}  // namespace hone::quantize
