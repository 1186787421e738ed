#include "worker/model_trial/crowd.h"

#include <atomic>
#include <list>
#include <thread>

#include "absl/time/clock.h"
#include "src/base/statistics.h"
#include "worker/model_trial/stopwatch.h"

namespace hone {
namespace {

constexpr absl::Duration kCrowdsWarmUp = absl::Milliseconds(150);
// The thread that watches takes a core from an instance each time that it wakes.
constexpr absl::Duration kBetweenLooksAtCrowd = absl::Milliseconds(50);
constexpr int64_t kFewestRunsOfAnInstance = 3;
// Of a model that takes a microsecond, the later runs are only counted.
constexpr size_t kMostSamplesOfAnInstance = 1 << 18;

enum class Stage : uint8_t { kWarmingUp, kTiming, kOver };

class alignas(kAlignment) Instance {
 public:
  // It runs until the stage is kOver, or a run fails. Its memory is first touched by its own thread.
  void Serve(LoadedModel& model, const IntList& sizes, const std::vector<Array>& shared_inputs,
             const std::atomic<Stage>& stage) {
    status_ = RunUntilOver(model, sizes, shared_inputs, stage);
    has_ended_ = true;
  }

  bool is_warm() const { return is_warm_; }
  bool has_ended() const { return has_ended_; }
  int64_t runs() const { return runs_; }

  // REQUIRES, for these: its thread has been joined.
  const absl::Status& status() const { return status_; }
  double runs_per_second() const { return 1e6 * static_cast<double>(runs_) / total_us_; }
  const std::vector<float>& samples_us() const { return samples_us_; }

 private:
  absl::Status RunUntilOver(LoadedModel& model, const IntList& sizes, const std::vector<Array>& shared_inputs,
                            const std::atomic<Stage>& stage) {
    HONE_RETURN_IF_ERROR(model.SetSizes(sizes));
    std::vector<Array> inputs;
    inputs.reserve(shared_inputs.size());
    for (const Array& input : shared_inputs) inputs.push_back(Array::FromBytes(input.type(), input.bytes()));
    Stopwatch stopwatch(model, inputs);
    for (Stage before = stage; before != Stage::kOver; before = stage) {
      HONE_ASSIGN_OR_RETURN(const double us, stopwatch.TimeRun());
      is_warm_.store(true, std::memory_order_relaxed);
      // Only a run that had all the others beside it from start to end counts.
      if (before != Stage::kTiming || stage != Stage::kTiming) continue;
      if (samples_us_.size() < kMostSamplesOfAnInstance) samples_us_.push_back(static_cast<float>(us));
      total_us_ += us;
      runs_.fetch_add(1, std::memory_order_relaxed);
    }
    return absl::OkStatus();
  }

  std::atomic<bool> is_warm_ = false;
  std::atomic<bool> has_ended_ = false;
  std::atomic<int64_t> runs_ = 0;
  double total_us_ = 0;
  std::vector<float> samples_us_;
  absl::Status status_;
};

bool HasEnough(const std::vector<Instance>& instances, absl::Duration spent, const CrowdLimits& limits) {
  int64_t runs = 0;
  for (const Instance& instance : instances) {
    if (instance.runs() < kFewestRunsOfAnInstance) return false;
    runs += instance.runs();
  }
  const double mean_us = absl::ToDoubleMicroseconds(spent * instances.size() / runs);
  const bool is_hopeless = limits.hopeless_us > 0 && mean_us > limits.hopeless_us;
  return spent >= limits.most || (spent >= limits.least && (runs >= limits.runs || is_hopeless));
}

void Conduct(const std::vector<Instance>& instances, const CrowdLimits& limits, std::atomic<Stage>& stage) {
  const auto wait_until = [&](const auto& condition) {
    while (std::ranges::none_of(instances, &Instance::has_ended) && !condition()) absl::SleepFor(kBetweenLooksAtCrowd);
  };
  wait_until([&] { return std::ranges::all_of(instances, &Instance::is_warm); });
  absl::SleepFor(kCrowdsWarmUp);
  const Clock::time_point start = Clock::now();
  stage = Stage::kTiming;
  wait_until([&] { return HasEnough(instances, absl::FromChrono(Clock::now() - start), limits); });
  stage = Stage::kOver;
}

}  // namespace

absl::StatusOr<v1::LoadTime> TimeCrowd(LoadedModel& model, const v1::LoadSetting& setting, const CrowdLimits& limits) {
  HONE_CHECK(setting.instances() >= 1);
  const IntList sizes = model.sizes();
  const std::vector<Array> inputs = RandomInputs(model);
  std::list<LoadedModel> others;
  while (std::ssize(others) < setting.instances() - 1) others.push_back(model.AnotherInstance());

  std::vector<Instance> instances(setting.instances());
  std::atomic<Stage> stage = Stage::kWarmingUp;
  {
    std::vector<std::jthread> threads;
    const auto start = [&](LoadedModel& own) {
      threads.emplace_back([&, &instance = instances[threads.size()]] { instance.Serve(own, sizes, inputs, stage); });
    };
    start(model);
    std::ranges::for_each(others, start);
    Conduct(instances, limits, stage);
  }

  v1::LoadTime time;
  std::vector<float> samples_us;
  for (const Instance& instance : instances) {
    HONE_RETURN_IF_ERROR(instance.status());
  }
  for (const Instance& instance : instances) {
    samples_us.insert(samples_us.end(), instance.samples_us().begin(), instance.samples_us().end());
    time.set_inferences_per_second(time.inferences_per_second() +
                                   instance.runs_per_second() * static_cast<double>(setting.batch()));
    time.set_runs(time.runs() + instance.runs());
  }
  time.set_median_us(Quantile(samples_us, 0.5));
  time.set_p99_us(Quantile(samples_us, 0.99));
  return time;
}

}  // namespace hone
