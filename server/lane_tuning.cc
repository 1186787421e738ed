#include "server/lane_tuning.h"

#include "server/lane_models.h"
#include "src/kernels/cpu/cpus.h"
#include "src/records/wire.h"
#include "tuner/campaign.h"

namespace hone {
namespace {

v1::Job::Lane::Ending ToWire(TuningReport::Ending ending) {
  return ending == TuningReport::kOutOfTime     ? v1::Job::Lane::BUDGET
         : ending == TuningReport::kOutOfTrials ? v1::Job::Lane::TRIALS
                                                : v1::Job::Lane::CONVERGED;
}

class LaneTuning : public LaneWork {
 public:
  LaneTuning(const v1::JobSpec& spec, std::unique_ptr<Campaign> campaign)
      : spec_(spec), campaign_(std::move(campaign)) {}

  absl::StatusOr<v1::Job::Lane::Ending> Advance(Turn& turn, int64_t queue, const v1::Job::Lane& saved,
                                                std::optional<int64_t> trials) override {
    if (models_ == nullptr) HONE_RETURN_IF_ERROR(Search(turn, queue, saved, trials));
    if (models_ == nullptr) return v1::Job::Lane::NOT_ENDED;
    const TuningReport& report = campaign_->Report();
    // If a default schedule has failed, so will the job.
    if (report.CheckDefaults().ok()) {
      HONE_ASSIGN_OR_RETURN(const std::optional<v1::TrialRequest> request, models_->Next(turn.log));
      if (request) turn.dispatcher.Push(queue, {{0, *request}});
      if (!models_->done()) return v1::Job::Lane::NOT_ENDED;
    }
    has_ended_ = true;
    return ToWire(report.ending);
  }

  // A campaign is done only when nothing of it is out, so no answer to the search comes after a model's request.
  void Take(const Answer& answer, LogWrites& writes) override {
    if (models_ != nullptr) return models_->Take(answer, writes);
    Findings findings = campaign_->Finish(answer.ticket, answer.result, answer.took);
    for (size_t i = 0; i < findings.trials.size(); ++i)
      findings.trials[i].uid = answer.assignment + findings.schedules[i];
    writes.steps.emplace_back([findings = std::move(findings), worker = answer.worker](Log& log) -> absl::Status {
      HONE_ASSIGN_OR_RETURN(const int64_t machine, log.AddMachine(worker->machine()));
      return log.AddTrials(machine, worker->llvm_version(), findings.trials, findings.best);
    });
  }

  void AddTo(v1::Job::Lane& lane) override {
    const TuningReport& report = campaign_->Report();
    lane.set_trials(lane.trials() + report.trials);
    for (const auto& [outcome, count] : report.failures) (*lane.mutable_failures())[outcome] += count;
    lane.set_default_us(report.Total(&BestRecord::default_us));
    lane.set_best_us(report.Total(&BestRecord::best_us));
    for (int i = 0; i < std::ssize(report.tasks); ++i) {
      const TaskReport& task = report.tasks[i];
      v1::Job::TaskResult& result = i < lane.tasks_size() ? *lane.mutable_tasks(i) : *lane.add_tasks();
      result.set_key(task.best ? task.best->slot.task : Key(task.task.task));
      result.set_count(task.task.count);
      result.set_trials(result.trials() + task.trials);
      result.set_failure(task.failure);
      result.set_disturbed(task.disturbed);
      if (task.best) *result.mutable_best() = ToWire(*task.best);
    }
    if (has_ended_) models_->AddTo(lane);
  }

  int64_t candidates() const override { return campaign_->candidates(); }
  bool spends_budget() const override { return models_ == nullptr; }

 private:
  absl::Status Search(Turn& turn, int64_t queue, const v1::Job::Lane& saved, std::optional<int64_t> trials) {
    const double budget = spec_.options().budget_seconds();
    const Allowance allowance = {budget > 0 ? absl::Seconds(budget) : absl::InfiniteDuration(),
                                 absl::Seconds(saved.seconds()),
                                 trials ? std::optional(*trials - saved.trials()) : std::nullopt, saved.workers()};
    HONE_ASSIGN_OR_RETURN(auto requests, campaign_->Next(turn.dispatcher.Shortfall(queue), allowance));
    turn.dispatcher.Push(queue, std::move(requests));
    if (!campaign_->done()) return absl::OkStatus();
    v1::Job::Lane searched = saved;
    AddTo(searched);
    HONE_ASSIGN_OR_RETURN(models_, LaneModels::Open(spec_, searched, turn.log));
    return absl::OkStatus();
  }

  const v1::JobSpec& spec_;
  std::unique_ptr<Campaign> campaign_;
  std::unique_ptr<LaneModels> models_;  // Once the campaign is done.
  bool has_ended_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<LaneWork>> StartTuning(const v1::JobSpec& spec, const v1::Job::Lane& lane,
                                                      const v1::Worker& worker, Turn& turn) {
  HONE_ASSIGN_OR_RETURN(const Target named, TargetNamed(lane.cpu()));
  const Target target = AsMeasuredOn(named, lane.measured_on());
  std::vector<TuningTask> tasks;
  for (const v1::ModelTasks& model : spec.models()) {
    HONE_ASSIGN_OR_RETURN(const std::vector<TaskUses> uses, EnterModel(model, target, turn.writes));
    AddTuningTasks(uses, target, lane.threads(), tasks);
  }
  OutliersOfTasks outliers;
  for (const auto& [key, word] : spec.options().outliers())
    outliers[key] = ParseValueClass(word).value_or(ValueClass()).outliers;
  SetOutliers(outliers, tasks);
  const bool random = spec.options().search() == v1::JobOptions::RANDOM;
  const CampaignOptions options = {random ? Strategy::kRandom : Strategy::kModel,
                                   spec.options().seed(),
                                   {{lane.cpu(), lane.peak_macs_per_second()}}};
  HONE_ASSIGN_OR_RETURN(std::unique_ptr<Campaign> campaign,
                        Campaign::Open(turn.bench_for(worker.machine()), tasks, options));
  return std::make_unique<LaneTuning>(spec, std::move(campaign));
}

}  // namespace hone
