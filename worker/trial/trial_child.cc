#include "worker/trial/trial_child.h"

#include <malloc.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <iostream>
#include <list>

#include "src/base/process.h"
#include "src/base/statistics.h"
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/cpu/machine.h"
#include "src/kernels/schedule/threads.h"
#include "src/kernels/task/outliers.h"
#include "worker/model_trial/load_trial.h"
#include "worker/model_trial/model_trial.h"
#include "worker/trial/channel.h"
#include "worker/trial/gauge.h"

namespace hone {
namespace {

using v1::Measurement;
using Phase = v1::ChildEvent::Phase;

// Long enough for the clock, and short enough that most samples see no interruption.
constexpr double kSampleMicroseconds = 150;
// After compiling or idling, cores run a kernel up to 40% slower at first, which a model that is in use never sees.
constexpr auto kWarmUp = std::chrono::milliseconds(3);
constexpr int kRoundsBeforeGivingUp = 3;
constexpr int kMaxRounds = 1000;
constexpr absl::Duration kWaitForQuiet = absl::Seconds(1);

std::string LayerName(const v1::TrialRequest& request) { return Key(request.task()) + " " + request.values(); }

// Keeps the most recently used values, within bounds on their number and their bytes.
template <typename Value>
class Cache {
 public:
  template <typename Make>
  absl::StatusOr<std::shared_ptr<Value>> Get(const std::string& key, Make make) {
    if (const auto found = std::ranges::find(entries_, key, &Entry::first); found != entries_.end()) {
      entries_.splice(entries_.begin(), entries_, found);
      return found->second;
    }
    HONE_ASSIGN_OR_RETURN(std::shared_ptr<Value> value, make());
    bytes_ += entries_.emplace_front(key, value).second->bytes();
    for (; entries_.size() > kMaxEntries || (bytes_ > kMaxBytes && entries_.size() > 1); entries_.pop_back())
      bytes_ -= entries_.back().second->bytes();
    return value;
  }

 private:
  static constexpr int64_t kMaxBytes = 256 << 20;
  static constexpr size_t kMaxEntries = 400;
  using Entry = std::pair<std::string, std::shared_ptr<Value>>;

  std::list<Entry> entries_;
  int64_t bytes_ = 0;
};

class TrialServer {
 public:
  explicit TrialServer(KernelMaker make_kernel)
      : make_kernel_(std::move(make_kernel)),
        rotation_bytes_(2 * std::clamp<int64_t>(DescribeThisMachine().l2_bytes(), 256 << 10, 4 << 20)) {}
  TrialServer(const TrialServer&) = delete;
  TrialServer& operator=(const TrialServer&) = delete;
  ~TrialServer() {
    for (const auto& [threads, pool] : pools_) runtime::hone_pool_destroy(pool);
  }

  absl::StatusOr<v1::ChildEvent> Answer(const v1::ChildRequest& request) {
    HONE_ASSIGN_OR_RETURN(const Target named,
                          TargetNamed(request.has_trial() ? request.trial().target() : request.peak_target()));
    if (!HostRuns(named)) return Invalid("this CPU cannot run code for ", named.name);
    // Without tiles, a schedule that needs them is illegal, and is never timed in another form.
    const Target target = AsRunHere(named);
    v1::ChildEvent event;
    if (!request.trial().model().has_load()) load_trials_ = {};  // Its model may be large.
    if (request.trial().has_model()) {
      HONE_ASSIGN_OR_RETURN(*event.mutable_result()->mutable_model(), RunModel(request.trial(), target));
    } else if (request.has_trial()) {
      HONE_ASSIGN_OR_RETURN(*event.mutable_result(), Run(request.trial(), target));
    } else {
      HONE_ASSIGN_OR_RETURN(const double peak, MeasurePeak(target));
      event.set_peak_macs_per_second(peak);
    }
    return event;
  }

 private:
  static void Announce(Phase::Kind kind, int schedule) {
    v1::ChildEvent event;
    event.mutable_phase()->set_kind(kind);
    event.mutable_phase()->set_schedule(schedule);
    SendMessage(kChildSocket, event).IgnoreError();  // The next receive finds out.
  }

  runtime::Pool* PoolFor(int threads) {
    runtime::Pool*& pool = pools_[threads];
    if (pool == nullptr && threads > 1) pool = runtime::hone_pool_create(threads);
    return pool;
  }

  // It wakes no more threads than the trial keeps awake, since a thread that has slept is slow at first.
  absl::StatusOr<Gauge*> GaugeFor(const Target& target, int pool_threads, int busy_threads) {
    const auto threads = static_cast<int>(std::bit_floor(static_cast<unsigned>(busy_threads)));
    const std::tuple key(target.name, threads, threads > 1 ? pool_threads : 1);
    if (!gauges_.contains(key)) {
      Announce(Phase::PREPARE, 0);
      HONE_ASSIGN_OR_RETURN(Gauge gauge, Gauge::Make(target, threads, PoolFor(std::get<2>(key))));
      gauges_.emplace(key, std::move(gauge));
    }
    return &gauges_.at(key);
  }

  absl::StatusOr<v1::ModelResult> RunModel(const v1::TrialRequest& request, const Target& target) {
    if (request.model().has_load()) {
      Announce(Phase::RUN, 0);
      return load_trials_.Run(request.model(), target, request.threads());
    }
    // A model has threads of its own, beside which the gauge's would find no free core.
    HONE_ASSIGN_OR_RETURN(Gauge* const gauge, GaugeFor(target, /*pool_threads=*/1, /*busy_threads=*/1));
    Announce(Phase::RUN, 0);
    return RunModelTrial(request.model(), target, request.threads(), [gauge] { return gauge->IsQuietNow(); });
  }

  absl::StatusOr<std::shared_ptr<Fixture>> FixtureFor(const v1::TrialRequest& request, bool lifelike) {
    return fixtures_.Get(
        LayerName(request) + (lifelike ? " lifelike" : ""), [&]() -> absl::StatusOr<std::shared_ptr<Fixture>> {
          HONE_ASSIGN_OR_RETURN(const ValueClass values, ValuesOrUsual(request.task(), request.values()));
          HONE_ASSIGN_OR_RETURN(const SampleLayer sample, MakeSampleLayer(request.task(), values, /*seed=*/1));
          return Fixture::Make(lifelike ? MakeLifelike(sample, values, /*seed=*/1) : sample, values);
        });
  }

  absl::StatusOr<std::shared_ptr<Candidate>> CompileAndCheck(const v1::TrialRequest& request, int index,
                                                             const Target& target) {
    Announce(Phase::PREPARE, index);
    HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Fixture> fixture, FixtureFor(request, /*lifelike=*/false));
    runtime::Pool* const pool = PoolFor(request.threads());
    Announce(Phase::COMPILE, index);
    HONE_ASSIGN_OR_RETURN(auto candidate, Candidate::Compile(fixture, target, request.schedules(index),
                                                             {request.threads(), pool, make_kernel_}));
    Announce(Phase::RUN, index);
    HONE_RETURN_IF_ERROR(candidate->Check());
    if (!candidate->spec().plan().TimeDependsOnValues()) return candidate;

    // Extremes test a kernel best, but this one would take other paths on them than it does in a model.
    Announce(Phase::PREPARE, index);
    HONE_ASSIGN_OR_RETURN(const std::shared_ptr<Fixture> lifelike, FixtureFor(request, /*lifelike=*/true));
    HONE_RETURN_IF_ERROR(candidate->UseFixture(lifelike));
    Announce(Phase::RUN, index);
    HONE_RETURN_IF_ERROR(candidate->Check());
    return candidate;
  }

  static void WarmUp(const std::vector<std::shared_ptr<Candidate>>& candidates) {
    Announce(Phase::RUN, 0);
    const auto end = std::chrono::steady_clock::now() + kWarmUp;
    for (size_t turn = 0; std::chrono::steady_clock::now() < end; ++turn) {
      if (const std::shared_ptr<Candidate>& candidate = candidates[turn % candidates.size()]) candidate->Time(1);
    }
  }

  static void TimeInAlternation(const v1::TrialRequest& request,
                                const std::vector<std::shared_ptr<Candidate>>& candidates, Gauge& gauge,
                                v1::TrialResult& result) {
    WarmUp(candidates);
    if (request.waits_for_quiet()) gauge.AwaitQuiet(kWaitForQuiet);
    gauge.BeginTrial();
    std::vector<int> runs(candidates.size());
    for (int round = 0; round < request.rounds(); ++round) {
      Announce(Phase::RUN, 0);
      gauge.ReadIfDue();
      for (int turn = 0; turn < std::ssize(candidates); ++turn) {
        const auto i =
            static_cast<int>((turn + round) % std::ssize(candidates));  // None always follows the same rival.
        if (candidates[i] == nullptr) continue;
        if (runs[i] != 1) {  // A short kernel first gets its code and scratch back into the caches.
          const double once = candidates[i]->Time(1);
          runs[i] = static_cast<int>(std::clamp(kSampleMicroseconds / std::max(once, 0.05),
                                                once < 4 * kSampleMicroseconds ? 2.0 : 1.0, 1000.0));
        }
        result.mutable_measurements(i)->add_samples_us(candidates[i]->Time(runs[i]));
      }
      const std::vector<double> ratios =
          PairedRatios(result.measurements(0).samples_us(), result.measurements().rbegin()->samples_us());
      if (request.give_up_ratio() > 0 && std::ssize(ratios) >= kRoundsBeforeGivingUp &&
          std::ranges::min(ratios) > request.give_up_ratio())
        break;
    }
    *result.mutable_pace() = gauge.EndTrial();
  }

  absl::StatusOr<v1::TrialResult> Run(const v1::TrialRequest& request, const Target& target) {
    HONE_RETURN_IF_ERROR(WithContext(Validate(request.task()), "the task is invalid"));
    HONE_RETURN_IF_ERROR(ValuesOrUsual(request.task(), request.values()).status());
    if (request.schedules().empty() || request.threads() < 1 || request.rounds() < 1 || request.rounds() > kMaxRounds) {
      return Invalid("a trial needs a schedule, a thread, and from 1 to ", kMaxRounds, " rounds");
    }
    v1::TrialResult result;
    std::vector<std::shared_ptr<Candidate>> candidates;
    for (int index = 0; index < request.schedules_size(); ++index) {
      const std::string key = absl::StrCat(LayerName(request), " ", target.name, " ", request.threads(), " ",
                                           ToString(request.schedules(index)));
      const absl::StatusOr<std::shared_ptr<Candidate>> candidate =
          candidates_.Get(key, [&] { return CompileAndCheck(request, index, target); });
      // Lack of memory or descriptors is no fault of the schedule's.
      if (absl::IsUnavailable(candidate.status()) || absl::IsNotFound(candidate.status())) return candidate.status();
      Measurement& measurement = *result.add_measurements();
      measurement.set_outcome(candidate.ok()                         ? Measurement::OK
                              : absl::IsDataLoss(candidate.status()) ? Measurement::WRONG_RESULT
                                                                     : Measurement::COMPILE_ERROR);
      measurement.set_message(std::string(candidate.status().message()));
      candidates.push_back(candidate.value_or(nullptr));
      if (std::ssize(rooms_) == index) {
        HONE_ASSIGN_OR_RETURN(GuardedBuffer room, GuardedBuffer::Make(2 * rotation_bytes_));
        rooms_.push_back(std::move(room));
      }
      if (candidate.ok()) (*candidate)->RotateWeights(rooms_[index].data(), rotation_bytes_);
    }
    if (candidates.front() == nullptr && request.give_up_ratio() != 0) return result;
    HONE_ASSIGN_OR_RETURN(Gauge* const gauge,
                          GaugeFor(target, request.threads(), UsefulThreads(request.task(), request.threads())));
    TimeInAlternation(request, candidates, *gauge, result);
    return result;
  }

  KernelMaker make_kernel_;
  int64_t rotation_bytes_;
  std::vector<GuardedBuffer> rooms_;  // For the weights of each schedule of a request.
  std::map<int, runtime::Pool*> pools_;
  std::map<std::tuple<std::string, int, int>, Gauge> gauges_;  // By the target, their threads and their pool's.
  LoadTrials load_trials_;
  Cache<Fixture> fixtures_;
  Cache<Candidate> candidates_;  // Only those that passed the check.
};

}  // namespace

int ServeTrials(const KernelMaker& make_kernel) {
  BehaveAsChild(/*descriptors=*/kChildSocket + 1);
  // Giving memory back after each compilation, to fault it in again for the next, costs more than the timing does.
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  mallopt(M_MMAP_THRESHOLD, 16 << 20);

  TrialServer server(make_kernel);
  v1::ChildRequest request;
  while (ReceiveMessage(kChildSocket, request).ok()) {
    const absl::StatusOr<v1::ChildEvent> answer = server.Answer(request);
    if (absl::IsUnavailable(answer.status())) {  // A new child starts with empty caches, and may do better.
      std::cerr << answer.status().message();
      return kExitShortOfResources;
    }
    v1::ChildEvent refusal;
    refusal.set_refusal(std::string(answer.status().message()));
    if (!SendMessage(kChildSocket, answer.value_or(refusal)).ok()) return 1;
  }
  return 0;
}

}  // namespace hone
