// ModelTiming: from a log's records to a request, and from its result to records.
#include <cmath>

#include "src/base/text.h"
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/families/defaults.h"
#include "worker/model_trial/model_trial.h"

namespace hone {
namespace {

constexpr size_t kMaxTextLength = 600;
// A stored time has one of these after its digest, unless the search between layers has tried all that it had.
constexpr const char* kAfterABriefDigest = " brief";
constexpr const char* kAfterAnUnsearchedDigest = " unsearched";

bool IsTime(double value) { return std::isfinite(value) && value > 0; }
std::string Tidied(const std::string& text) { return Printable(text.substr(0, kMaxTextLength)); }
absl::Status Malformed() { return Invalid("the result does not answer the request"); }

}  // namespace

ModelTiming::ModelTiming(ModelSlot slot, std::set<std::string> keys, const ScheduleBook& book,
                         std::vector<std::string> node_names, Options options)
    : slot_(std::move(slot)), keys_(std::move(keys)), node_names_(std::move(node_names)), options_(std::move(options)) {
  for (const std::string& key : keys_) {
    const auto found = book.records().find({key, slot_.target, slot_.threads});
    if (found != book.records().end()) records_.push_back(found->second);
  }
  book_ = ScheduleBook(records_);
}

bool ModelTiming::IsAnsweredBy(const ModelTime& stored) const {
  const std::string digest = book_.Digest(keys_, slot_.target, slot_.threads);
  const bool searches = !options_.brief && options_.search > absl::ZeroDuration();
  return stored.schedules == digest || (!searches && stored.schedules == digest + kAfterAnUnsearchedDigest) ||
         (options_.brief && stored.schedules == digest + kAfterABriefDigest);
}

bool ModelTiming::MayChange(const BestRecord& record) const {
  return record.measured_on == slot_.measured_on && !options_.fixed.contains(record.slot);
}

absl::StatusOr<v1::TrialRequest> ModelTiming::MakeRequest(const v1::ModelStructure& structure,
                                                          const TrialsOf& trials_of) const {
  HONE_ASSIGN_OR_RETURN(const Target named, TargetNamed(slot_.target));
  const Isa& measured = *AsMeasuredOn(named, slot_.measured_on).isa;
  const bool lacks_tiles = &measured != named.isa;
  v1::TrialRequest request;
  request.set_target(slot_.target);
  request.set_threads(static_cast<int32_t>(slot_.threads));
  v1::ModelTrial& trial = *request.mutable_model();
  *trial.mutable_structure() = structure;
  trial.set_brief(options_.brief);
  if (!options_.brief) trial.set_search_seconds(absl::ToDoubleSeconds(std::min(options_.search, kLongestSearch)));
  for (const BestRecord& record : records_) {
    HONE_ASSIGN_OR_RETURN(const Task task, ParseKey(record.slot.task));
    HONE_ASSIGN_OR_RETURN(const Choice chosen, book_.Choose(task, named, request.threads()));
    if (lacks_tiles && chosen.record && chosen.plan->dot.multiply.on_tiles)
      return absl::FailedPreconditionError("its schedules use AMX, and this machine has none to use");
    v1::ModelTrial::Choice& choice = *trial.add_choices();
    choice.set_task(record.slot.task);
    *choice.mutable_schedule() = record.schedule;
    choice.set_best_us(record.best_us);
    choice.set_default_us(record.default_us);
    choice.set_generator(record.generator);
    choice.set_is_own(MayChange(record));
    *choice.mutable_between() = record.between;
    if (record.values) choice.set_values(ToString(*record.values));
    if (!choice.is_own() || trial.search_seconds() <= 0) continue;
    HONE_ASSIGN_OR_RETURN(const std::vector<TrialRecord> trials, trials_of(record.slot));
    for (const Schedule& schedule : ChooseRunnersUp(record, measured, trials)) *choice.add_runners_up() = schedule;
  }
  return request;
}

absl::StatusOr<BestRecord> ModelTiming::ChangeableRecord(int32_t choice) const {
  if (choice < 0 || choice >= std::ssize(records_) || !MayChange(records_[choice])) return Malformed();
  return records_[choice];
}

absl::StatusOr<Revision> ModelTiming::RevisionOf(const v1::ModelResult::Revision& revision,
                                                 const ScheduleBook& book) const {
  HONE_ASSIGN_OR_RETURN(const BestRecord record, ChangeableRecord(revision.choice()));
  HONE_ASSIGN_OR_RETURN(const Task task, ParseKey(record.slot.task));
  const absl::StatusOr<PlanPtr> plan =
      MakePlan(task, *IsaOfTarget(slot_.target, slot_.measured_on), revision.schedule());
  if (!plan.ok() || !Validate(revision.between()).ok()) return Malformed();
  return Revision{record.slot, book.records().at(record.slot).schedule, (*plan)->schedule, revision.between()};
}

absl::StatusOr<Demotion> ModelTiming::DemotionOf(const v1::ModelResult::Loser& loser) const {
  HONE_ASSIGN_OR_RETURN(const BestRecord record, ChangeableRecord(loser.choice()));
  if (!IsTime(loser.relative())) return Malformed();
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
      std::max(result.losers_size(), result.revisions_size()) > std::ssize(records_))
    return Malformed();
  Outcome outcome = {{.slot = slot_, .default_us = result.default_us(), .tuned_us = result.tuned_us()}};
  ScheduleBook kept = book_;
  for (const v1::ModelResult::Loser& loser : result.losers()) {
    HONE_ASSIGN_OR_RETURN(outcome.verdicts.demotions.emplace_back(), DemotionOf(loser));
    kept.Apply(outcome.verdicts.demotions.back());
  }
  for (const v1::ModelResult::Revision& revision : result.revisions()) {
    HONE_ASSIGN_OR_RETURN(outcome.verdicts.revisions.emplace_back(), RevisionOf(revision, kept));
    kept.Apply(outcome.verdicts.revisions.back());
  }
  const char* mark = options_.brief ? kAfterABriefDigest : result.searched() ? "" : kAfterAnUnsearchedDigest;
  outcome.time.schedules = kept.Digest(keys_, slot_.target, slot_.threads) + mark;
  for (const v1::ModelResult::Layer& layer : result.layers()) {
    HONE_ASSIGN_OR_RETURN(outcome.time.layers.emplace_back(), ShareOf(layer));
  }
  return outcome;
}

}  // namespace hone
