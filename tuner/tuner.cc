#include "tuner/tuner.h"

#include "tuner/campaign.h"

namespace hone {
namespace {

constexpr double kMostForTraining = 0.12;  // Of the time.
// A guess at the first training, before one has been timed.
constexpr absl::Duration kTrainingTime = absl::Milliseconds(600);

class LocalJob {
 public:
  LocalJob(const TuningOptions& options, Runner& runner, Log& log)
      : options_(options),
        runner_(runner),
        log_(log),
        bench_(runner.Machine(), log, options.seed, std::bind_front(&Runner::IsaOf, &runner)),
        start_(runner.Now()) {}

  absl::StatusOr<TuningReport> Run(const std::vector<TuningTask>& tasks,
                                   const std::function<void(const TuningReport&)>& on_progress) {
    HONE_ASSIGN_OR_RETURN(machine_, log_.AddMachine(runner_.Machine()));
    CampaignOptions options = {.strategy = options_.strategy, .seed = options_.seed, .shares_log = true};
    absl::Status status = MeasurePeaks(tasks, options.peaks);
    HONE_ASSIGN_OR_RETURN(const std::unique_ptr<Campaign> campaign, Campaign::Open(bench_, tasks, options));
    while (status.ok() && !campaign->done()) {
      status = Step(*campaign);
      if (on_progress) on_progress(campaign->Report());
    }
    TuningReport report = campaign->Report();
    if (absl::IsCancelled(status)) {
      report.ending = TuningReport::kInterrupted;
    } else if (absl::IsDeadlineExceeded(status)) {
      report.ending = TuningReport::kOutOfTime;
    } else {
      HONE_RETURN_IF_ERROR(status);
    }
    return report;
  }

 private:
  Allowance allowance() const { return {options_.deadline - start_, runner_.Now() - start_, options_.trials}; }

  absl::Status MeasurePeaks(const std::vector<TuningTask>& tasks, std::map<std::string, double>& peaks) {
    for (const TuningTask& task : tasks) {
      if (peaks.contains(task.target.name)) continue;
      HONE_ASSIGN_OR_RETURN(const double peak, runner_.MeasurePeak(task.target.name, options_.deadline));
      peaks[task.target.name] = peak;
      HONE_RETURN_IF_ERROR(log_.SetPeak(machine_, task.target.name, peak));
    }
    return absl::OkStatus();
  }

  absl::Status TrainIfDue(const Campaign& campaign) {
    if (!campaign.wants_model() || !bench_.model().IsStale()) return absl::OkStatus();
    const absl::Time start = runner_.Now();
    if (training_total_ > (start - start_) * kMostForTraining ||
        3 * last_training_ > campaign.SearchTimeLeft(allowance()))
      return absl::OkStatus();
    HONE_ASSIGN_OR_RETURN(CostModel::Trees trees, bench_.model().PrepareTraining()());
    bench_.model().Adopt(std::move(trees));
    last_training_ = runner_.Now() - start;
    training_total_ += last_training_;
    return absl::OkStatus();
  }

  absl::Status Step(Campaign& campaign) {
    HONE_RETURN_IF_ERROR(TrainIfDue(campaign));
    HONE_ASSIGN_OR_RETURN(const auto requests, campaign.Next(1, allowance()));
    for (const auto& [ticket, request] : requests) {
      const absl::Time start = runner_.Now();
      HONE_ASSIGN_OR_RETURN(const v1::TrialResult result, runner_.Run(request, options_.deadline));
      const Findings findings = campaign.Finish(ticket, result, runner_.Now() - start);
      HONE_RETURN_IF_ERROR(log_.AddTrials(machine_, runner_.LlvmVersion(), findings.trials, findings.best));
    }
    return absl::OkStatus();
  }

  const TuningOptions& options_;
  Runner& runner_;
  Log& log_;
  Workbench bench_;
  absl::Time start_;
  int64_t machine_ = 0;
  absl::Duration training_total_;
  absl::Duration last_training_ = kTrainingTime;
};

}  // namespace

absl::StatusOr<TuningReport> Tune(const std::vector<TuningTask>& tasks, const TuningOptions& options, Runner& runner,
                                  Log& log, const std::function<void(const TuningReport&)>& on_progress) {
  return LocalJob(options, runner, log).Run(tasks, on_progress);
}

}  // namespace hone
