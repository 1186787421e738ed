#include "server/lane_capacity.h"

#include "src/kernels/cpu/cpus.h"
#include "src/records/wire.h"
#include "tuner/capacity/load_timing.h"

namespace hone {
namespace {

class LaneCapacity : public LaneWork {
 public:
  LaneCapacity(const v1::JobSpec& spec, LoadTiming timing) : spec_(spec), timing_(std::move(timing)) {}

  absl::StatusOr<v1::Job::Lane::Ending> Advance(Turn& turn, int64_t queue, const v1::Job::Lane& /*saved*/,
                                                std::optional<int64_t> /*trials*/) override {
    if (is_waiting_) return v1::Job::Lane::NOT_ENDED;
    const std::optional<v1::TrialRequest> request = timing_.Next();
    if (!request) return v1::Job::Lane::CONVERGED;
    turn.dispatcher.Push(queue, {{0, *request}});
    is_waiting_ = true;
    return v1::Job::Lane::NOT_ENDED;
  }

  void Take(const Answer& answer, LogWrites& writes) override {
    is_waiting_ = false;
    timing_.Finish(answer.result.model());
    writes.steps.emplace_back(
        [sha256 = spec_.models(0).sha256(), inputs = spec_.models(0).inputs(), question = spec_.options().capacity(),
         search = timing_.search()](Log& log) { return log.AddLoadTime(sha256, inputs, question, search); });
  }

  void AddTo(v1::Job::Lane& lane) override {
    const std::vector<v1::LoadTime>& times = timing_.search().times;
    lane.mutable_load_times()->Assign(times.begin(), times.end());
    lane.set_trials(std::ssize(times));
  }

 private:
  const v1::JobSpec& spec_;
  LoadTiming timing_;
  bool is_waiting_ = false;
};

bool AreSound(const v1::LoadSizes& sizes) {
  const auto is_an_axis = [&](int32_t axis) { return axis >= 0 && axis < sizes.sizes_size(); };
  return !sizes.batches().empty() && std::ranges::all_of(sizes.batch_axes(), is_an_axis);
}

}  // namespace

absl::StatusOr<std::unique_ptr<LaneWork>> StartLoadSearch(const v1::JobSpec& spec, const v1::Job::Lane& lane,
                                                          Turn& turn) {
  const v1::ModelTasks& model = spec.models(0);
  if (!AreSound(model.load_sizes())) return absl::DataLossError("its record in the log is damaged");
  HONE_ASSIGN_OR_RETURN(const Target target, TargetNamed(lane.cpu()));
  HONE_ASSIGN_OR_RETURN(const std::vector<TaskUses> tasks, EnterModel(model, target, turn.writes));
  HONE_ASSIGN_OR_RETURN(const std::vector<BestRecord> records, turn.log.AllBest());
  LoadTiming timing({model.structure(), model.load_sizes(), tasks}, records, spec.options().capacity().latency_us(),
                    LoadSearchOf(lane));
  return std::make_unique<LaneCapacity>(spec, std::move(timing));
}

}  // namespace hone
