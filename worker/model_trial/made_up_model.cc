#include "worker/model_trial/made_up_model.h"

#include <cmath>

#include "src/compiler/choices/weight_room.h"
#include "src/model/structure/structure.h"
#include "src/runtime/pool.h"

namespace hone {
namespace {

constexpr const char* kElsewhere = "elsewhere";

absl::StatusOr<std::vector<BestRecord>> RecordsOf(const v1::ModelTrial& trial, const Target& target, int threads) {
  std::vector<BestRecord> records;
  for (const v1::ModelTrial::Choice& choice : trial.choices()) {
    if (!v1::Schedule::GetReflection()->GetUnknownFields(choice.schedule()).empty())
      return Invalid("a schedule has a knob that this worker does not know; upgrade it");
    if (!std::isfinite(choice.best_us() + choice.default_us())) return Invalid("a task's time is not finite");
    HONE_RETURN_IF_ERROR(Validate(choice.between()));
    records.push_back({{choice.task(), target.name, threads},
                       choice.is_own() ? kMeasuredHere : kElsewhere,
                       choice.schedule(),
                       choice.best_us(),
                       choice.default_us(),
                       choice.generator(),
                       KnownValues(choice.values()),
                       choice.between()});
    if (choice.tuned_threads() > 0) records.back().lent_by_threads = choice.tuned_threads();
  }
  return records;
}

}  // namespace

absl::StatusOr<MadeUpModel> ReadModelTrial(const v1::ModelTrial& trial, const Target& target, int threads) {
  if (threads < 1 || threads > runtime::kMaxThreads) return Invalid("the threads are out of range");
  if (trial.structure().generator() != kGeneratorVersion || trial.structure().graphs().empty())
    return Invalid("the model's structure is from another version of hone; submit it again");
  HONE_ASSIGN_OR_RETURN(std::vector<BestRecord> records, RecordsOf(trial, target, threads));
  absl::StatusOr<SizedModel> model = MakeUpModel(trial.structure());
  HONE_RETURN_IF_ERROR(WithContext(model.status(), "the model is invalid"));
  const int64_t file_bytes = std::clamp<int64_t>(trial.structure().file_bytes(), 0, int64_t{1} << 40);
  return MadeUpModel{*std::move(model), std::move(records), DefaultWeightRoom(file_bytes)};
}

}  // namespace hone
