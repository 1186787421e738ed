// RunModelTrial: from a request to a comparison, and from that to a result.
#include "worker/model_trial/model_trial.h"

#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "src/base/text.h"
#include "src/model/passes/passes.h"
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
    if (choice.runners_up_size() > kMostRunnersUp) return Invalid("a task has too many runners-up");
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

// In a made-up model a node's name is its number.
void WriteLayer(const TimedLayer& layer, v1::ModelResult::Layer& written) {
  for (const absl::string_view name : absl::StrSplit(layer.call.layer, " + ")) {
    if (int32_t origin = 0; absl::SimpleAtoi(name, &origin)) written.add_origins(origin);
  }
  written.set_kernel(layer.call.kernel);
  written.set_algorithm(layer.call.algorithm);
  written.set_share(layer.share);
}

absl::StatusOr<BetweenOutcome> Search(const v1::ModelTrial& trial, const SizedModel& imported, const ScheduleBook& book,
                                      const VariantOptions& variant, const ScheduleCheck& check) {
  if (trial.brief() || !(trial.search_seconds() > 0)) return BetweenOutcome();
  const absl::Time start = absl::Now();
  HONE_RETURN_IF_ERROR(CheckAllSupported(imported.graph()));
  HONE_ASSIGN_OR_RETURN(const SizedModel model, OptimizeModel(imported, variant.target.activations()));
  BetweenOptions options = {.variant = variant, .check = check};
  options.budget = std::min(absl::Seconds(trial.search_seconds()), kLongestSearch) - (absl::Now() - start);
  for (const v1::ModelTrial::Choice& choice : trial.choices()) {
    if (choice.is_own()) options.runners_up[choice.task()] = {choice.runners_up().begin(), choice.runners_up().end()};
  }
  return SearchBetweenLayers(model, book, options);
}

// `later` were found with the search's verdicts in force, and so undo them.
void WriteVerdicts(Verdicts verdicts, const std::vector<Demotion>& later, const std::vector<BestRecord>& records,
                   v1::ModelResult& result) {
  for (const Demotion& demotion : later) {
    std::erase_if(verdicts.revisions, [&](const Revision& revision) { return revision.slot == demotion.slot; });
    if (std::ranges::count(verdicts.demotions, demotion.slot, &Demotion::slot) == 0)
      verdicts.demotions.push_back(demotion);
  }
  const auto choice_of = [&](const Slot& slot) {
    return static_cast<int32_t>(std::ranges::find(records, slot, &BestRecord::slot) - records.begin());
  };
  for (const Demotion& demotion : verdicts.demotions) {
    v1::ModelResult::Loser& loser = *result.add_losers();
    loser.set_choice(choice_of(demotion.slot));
    loser.set_relative(demotion.relative);
  }
  for (const Revision& revision : verdicts.revisions) {
    v1::ModelResult::Revision& written = *result.add_revisions();
    written.set_choice(choice_of(revision.slot));
    *written.mutable_schedule() = revision.schedule;
    *written.mutable_between() = revision.between;
  }
}

absl::StatusOr<v1::ModelResult> Run(const v1::ModelTrial& trial, const Target& target, int threads,
                                    const ScheduleCheck& check) {
  if (threads < 1 || threads > runtime::kMaxThreads) return Invalid("the threads are out of range");
  HONE_ASSIGN_OR_RETURN(const std::vector<BestRecord> records, RecordsOf(trial, target, threads));
  const absl::StatusOr<SizedModel> model = MakeUpModel(trial.structure());
  HONE_RETURN_IF_ERROR(WithContext(model.status(), "the model is invalid"));
  const int64_t file_bytes = std::clamp<int64_t>(trial.structure().file_bytes(), 0, int64_t{1} << 40);
  const VariantOptions variant = {target, threads, DefaultWeightRoom(file_bytes)};
  ScheduleBook book(records);
  HONE_ASSIGN_OR_RETURN(const BetweenOutcome search, Search(trial, *model, book, variant, check));
  book.Apply(search.verdicts);
  const ComparisonOptions options = {.target = target,
                                     .threads = threads,
                                     .cpu = kHere,
                                     .weight_room = variant.weight_room,
                                     .brief = trial.brief(),
                                     .weighed = search.weighed};
  HONE_ASSIGN_OR_RETURN(Comparison comparison, CompareWithDefault(*model, book, options));

  v1::ModelResult result;
  result.set_default_us(comparison.default_us);
  result.set_tuned_us(comparison.tuned_us);
  result.set_searched(search.tried_all);
  WriteVerdicts(search.verdicts, comparison.demotions, records, result);
  KeepTheSlowest(comparison.layers);
  for (const TimedLayer& layer : comparison.layers) WriteLayer(layer, *result.add_layers());
  return result;
}

}  // namespace

v1::ModelResult RunModelTrial(const v1::ModelTrial& trial, const Target& target, int threads,
                              const ScheduleCheck& check) {
  const absl::StatusOr<v1::ModelResult> result = Run(trial, target, threads, check);
  v1::ModelResult failure;
  failure.set_failure(Printable(result.status().message()));
  return result.value_or(failure);
}

}  // namespace hone
