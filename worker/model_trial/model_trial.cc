#include "worker/model_trial/model_trial.h"

#include <cmath>

#include "src/base/text.h"
#include "src/compiler/choices/weight_room.h"
#include "src/model/structure/structure.h"
#include "src/runtime/pool.h"
#include "worker/model_trial/comparison.h"

namespace hone {
namespace {

// Stand for the names of CPUs, of which only this difference matters.
constexpr const char* kHere = "here";
constexpr const char* kElsewhere = "elsewhere";

absl::StatusOr<std::vector<BestRecord>> RecordsOf(const v1::ModelTrial& trial, const Target& target, int threads) {
  std::vector<BestRecord> records;
  for (const v1::ModelTrial::Choice& choice : trial.choices()) {
    if (!v1::Schedule::GetReflection()->GetUnknownFields(choice.schedule()).empty())
      return Invalid("a schedule has a knob that this worker does not know; upgrade it");
    if (!std::isfinite(choice.best_us() + choice.default_us())) return Invalid("a task's time is not finite");
    HONE_RETURN_IF_ERROR(Validate(choice.between()));
    records.push_back({{choice.task(), target.name, threads},
                       choice.is_own() ? kHere : kElsewhere,
                       choice.schedule(),
                       choice.best_us(),
                       choice.default_us(),
                       choice.generator(),
                       KnownValues(choice.values()),
                       choice.between()});
  }
  return records;
}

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
  if (threads < 1 || threads > runtime::kMaxThreads) return Invalid("the threads are out of range");
  if (trial.structure().generator() != kGeneratorVersion || trial.structure().graphs().empty())
    return Invalid("the model's structure is from another version of hone; submit it again");
  HONE_ASSIGN_OR_RETURN(const std::vector<BestRecord> records, RecordsOf(trial, target, threads));
  const absl::StatusOr<SizedModel> model = MakeUpModel(trial.structure());
  HONE_RETURN_IF_ERROR(WithContext(model.status(), "the model is invalid"));
  const int64_t file_bytes = std::clamp<int64_t>(trial.structure().file_bytes(), 0, int64_t{1} << 40);
  const ComparisonOptions options = {.target = target,
                                     .threads = threads,
                                     .cpu = kHere,
                                     .weight_room = DefaultWeightRoom(file_bytes),
                                     .brief = trial.brief(),
                                     .is_quiet = is_quiet};
  HONE_ASSIGN_OR_RETURN(ModelComparison comparison, CompareWithDefault(*model, ScheduleBook(records), options));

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
