#include "worker/model_trial/model_trial.h"

#include "src/base/text.h"
#include "worker/model_trial/comparison.h"
#include "worker/model_trial/made_up_model.h"

namespace hone {
namespace {

void KeepTheSlowest(std::vector<TimedLayer>& layers) {
  if (std::ssize(layers) <= kMostTimedLayers) return;
  std::vector<double> shares(layers.size());
  std::ranges::transform(layers, shares.begin(), &TimedLayer::share);
  std::ranges::sort(shares, std::greater());
  std::erase_if(layers, [&](const TimedLayer& layer) { return layer.share <= shares[kMostTimedLayers]; });
}

void WriteLayer(const TimedLayer& layer, v1::ModelResult::Layer& written) {
  written.mutable_origins()->Assign(layer.call.origins.begin(), layer.call.origins.end());
  written.set_kernel(layer.call.kernel);
  written.set_algorithm(layer.call.algorithm);
  written.set_share(layer.share);
}

absl::StatusOr<v1::ModelResult> Run(const v1::ModelTrial& trial, const Target& target, int threads,
                                    const std::function<bool()>& is_quiet) {
  HONE_ASSIGN_OR_RETURN(const MadeUpModel made_up, ReadModelTrial(trial, target, threads));
  const std::vector<BestRecord>& records = made_up.records;
  const ComparisonOptions options = {.target = target,
                                     .threads = threads,
                                     .cpu = kMeasuredHere,
                                     .weight_room = made_up.weight_room,
                                     .brief = trial.brief(),
                                     .is_quiet = is_quiet};
  HONE_ASSIGN_OR_RETURN(ModelComparison comparison, CompareWithDefault(made_up.model, ScheduleBook(records), options));

  v1::ModelResult result;
  result.set_default_us(comparison.default_us);
  result.set_tuned_us(comparison.tuned_us);
  result.set_spread(comparison.spread);
  result.set_disturbed(comparison.disturbed);
  for (const Demotion& demotion : comparison.demotions) {
    const auto record = std::ranges::find(records, demotion.slot, &BestRecord::slot);
    v1::ModelResult::Loser& loser = *result.add_losers();
    loser.set_choice(static_cast<int32_t>(record - records.begin()));
    loser.set_relative(demotion.relative);
  }
  KeepTheSlowest(comparison.layers);
  for (const TimedLayer& layer : comparison.layers) WriteLayer(layer, *result.add_layers());
  return result;
}

}  // namespace

v1::ModelResult RunModelTrial(const v1::ModelTrial& trial, const Target& target, int threads,
                              const std::function<bool()>& is_quiet) {
  const absl::StatusOr<v1::ModelResult> result = Run(trial, target, threads, is_quiet);
  v1::ModelResult failure;
  failure.set_failure(Printable(result.status().message()));
  return result.value_or(failure);
}

}  // namespace hone
