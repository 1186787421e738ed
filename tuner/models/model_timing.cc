#include "tuner/models/model_timing.h"

#include <cmath>

#include "src/base/text.h"
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/families/defaults.h"
#include "src/model/structure/structure.h"
#include "src/records/wire.h"

namespace hone {
namespace {

constexpr size_t kMaxTextLength = 600;

bool IsTime(double value) { return std::isfinite(value) && value > 0; }
std::string Tidied(const std::string& text) { return Printable(text.substr(0, kMaxTextLength)); }
absl::Status Malformed() { return Invalid("the result does not answer the request"); }

}  // namespace

absl::StatusOr<ModelOutline> OutlineModel(const ImportedModel& model) {
  ModelOutline outline;
  HONE_ASSIGN_OR_RETURN(outline.structure, DescribeStructure(model.sized, model.file_bytes));
  outline.structure.set_generator(kGeneratorVersion);
  for (const Origin& origin : model.graph().origins) outline.node_names.push_back(Printable(origin.name));
  return outline;
}

ModelTiming::ModelTiming(ModelSlot slot, std::set<std::string> keys, const ScheduleBook& book,
                         std::vector<std::string> node_names, Options options)
    : slot_(std::move(slot)), keys_(std::move(keys)), node_names_(std::move(node_names)), options_(std::move(options)) {
  for (const std::string& key : keys_) {
    const auto found = book.records().find({key, slot_.target, slot_.threads});
    if (found != book.records().end()) records_.push_back(found->second);
  }
  book_ = ScheduleBook(records_);
}

absl::StatusOr<std::optional<ModelTime>> ModelTiming::FindStored(Log& log) const {
  HONE_ASSIGN_OR_RETURN(const std::optional<ModelTime> stored, log.FindModelTime(slot_));
  const bool serves = stored && stored->schedules == book_.Digest(keys_, slot_.target, slot_.threads) &&
                      (options_.brief || !stored->brief) && stored->spread > 0;
  return serves ? stored : std::nullopt;
}

bool ModelTiming::MayChange(const BestRecord& record) const {
  return record.measured_on == slot_.measured_on && !options_.fixed.contains(record.slot);
}

absl::StatusOr<v1::TrialRequest> ModelTiming::MakeRequest(const v1::ModelStructure& structure) const {
  HONE_ASSIGN_OR_RETURN(const Target named, TargetNamed(slot_.target));
  const bool lacks_tiles = AsMeasuredOn(named, slot_.measured_on).isa != named.isa;
  v1::TrialRequest request;
  request.set_target(slot_.target);
  request.set_threads(static_cast<int32_t>(slot_.threads));
  v1::ModelTrial& trial = *request.mutable_model();
  *trial.mutable_structure() = structure;
  trial.set_brief(options_.brief);
  for (const BestRecord& record : records_) {
    HONE_ASSIGN_OR_RETURN(const Task task, ParseKey(record.slot.task));
    HONE_ASSIGN_OR_RETURN(const Choice chosen, book_.Choose(task, named, request.threads()));
    if (lacks_tiles && chosen.record && chosen.plan->dot.multiply.on_tiles)
      return absl::FailedPreconditionError("its schedules use AMX, and this machine has none to use");
    v1::ModelTrial::Choice& choice = *trial.add_choices() = ToChoice(record);
    choice.set_is_own(MayChange(record));
  }
  return request;
}

absl::StatusOr<Demotion> ModelTiming::DemotionOf(const v1::ModelResult::Loser& loser) const {
  if (loser.choice() < 0 || loser.choice() >= std::ssize(records_)) return Malformed();
  const BestRecord& record = records_[loser.choice()];
  if (!MayChange(record) || !IsTime(loser.relative())) return Malformed();
  HONE_ASSIGN_OR_RETURN(const Task task, ParseKey(record.slot.task));
  const Isa& isa = *IsaOfTarget(slot_.target, slot_.measured_on);
  HONE_ASSIGN_OR_RETURN(const Schedule fallback, DefaultSchedule(task, isa, static_cast<int>(slot_.threads)));
  return Demotion{record.slot, record.schedule, fallback, loser.relative()};
}

absl::StatusOr<LayerShare> ModelTiming::ShareOf(const v1::ModelResult::Layer& layer) const {
  if (std::isnan(layer.share()) || layer.share() < 0 || layer.share() > 1) return Malformed();
  LayerShare share = {.kernel = Tidied(layer.kernel()), .algorithm = Tidied(layer.algorithm()), .share = layer.share()};
  for (const int32_t origin : layer.origins()) {
    if (origin < 0 || origin >= std::ssize(node_names_)) return Malformed();
    share.name = Tidied(absl::StrCat(share.name, share.name.empty() ? "" : " + ", node_names_[origin]));
  }
  return share;
}

absl::StatusOr<ModelTiming::Outcome> ModelTiming::Finish(const v1::ModelResult& result) const {
  if (!result.failure().empty()) return absl::AbortedError(Tidied(result.failure()));
  if (!IsTime(result.default_us()) || !IsTime(result.tuned_us()) || result.layers_size() > kMostTimedLayers ||
      result.losers_size() > std::ssize(records_) || !IsTime(result.spread()))
    return Malformed();
  Outcome outcome = {{.slot = slot_,
                      .default_us = result.default_us(),
                      .tuned_us = result.tuned_us(),
                      .brief = options_.brief || result.disturbed(),
                      .spread = result.spread()}};
  ScheduleBook kept = book_;
  for (const v1::ModelResult::Loser& loser : result.losers()) {
    HONE_ASSIGN_OR_RETURN(outcome.demotions.emplace_back(), DemotionOf(loser));
    kept.Apply(outcome.demotions.back());
  }
  outcome.time.schedules = kept.Digest(keys_, slot_.target, slot_.threads);
  for (const v1::ModelResult::Layer& layer : result.layers()) {
    HONE_ASSIGN_OR_RETURN(outcome.time.layers.emplace_back(), ShareOf(layer));
  }
  return outcome;
}

}  // namespace hone
