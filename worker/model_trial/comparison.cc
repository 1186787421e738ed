#include "worker/model_trial/comparison.h"

#include <set>

#include "src/base/statistics.h"
#include "src/kernels/families/defaults.h"
#include "worker/model_trial/agreement.h"
#include "worker/model_trial/stopwatch.h"

namespace hone {
namespace {

constexpr absl::Duration kMeasuring = absl::Milliseconds(500);
constexpr int kFewestRounds = 12;
constexpr absl::Duration kBriefMeasuring = absl::Milliseconds(100);
constexpr int kFewestBriefRounds = 3;
// A model that seems to lose is timed this many times as long, because all its schedules are at stake.
constexpr int kTurnsInDoubt = 3;
// Two loads of one library differ by about this much, by where their pages happen to lie. No number of rounds shows it.
constexpr double kSpreadOfLoads = 0.01;
constexpr double kWinOfAWholeModel = 0.985;
// A brief trial waits for only this share of the patience.
constexpr double kBriefPatience = 0.05;
// The default, the tuned model, and that again without its losers.
constexpr int kBuilds = 3;

// One of the two models, with a sample of each of its times from every round.
struct Side {
  LoadedModel& model;
  std::vector<double> runs;
  std::map<std::string, std::vector<double>> kernels;  // Summed over their calls.
  std::vector<std::vector<double>> calls;

  absl::Status TakeRound(Stopwatch& stopwatch) {
    HONE_RETURN_IF_ERROR(stopwatch.TimeRun().status());  // Takes the caches back from the other side.
    HONE_ASSIGN_OR_RETURN(runs.emplace_back(), stopwatch.TimeRun());
    HONE_ASSIGN_OR_RETURN(const std::vector<double> call_us, stopwatch.TimeCalls());
    calls.resize(call_us.size());
    for (size_t i = 0; i < call_us.size(); ++i) {
      calls[i].push_back(call_us[i]);
      std::vector<double>& samples = kernels[model.calls()[i].info.kernel];
      samples.resize(runs.size());
      samples.back() += call_us[i];
    }
    return absl::OkStatus();
  }

  void DropLastRound() {
    runs.pop_back();
    for (std::vector<double>& samples : calls) samples.pop_back();
    for (auto& [kernel, samples] : kernels) samples.pop_back();
  }
};

// Lets only the rounds count that a quiet machine had before and after it, until too much time has gone to others.
class QuietRounds {
 public:
  explicit QuietRounds(const ComparisonOptions& options)
      : is_quiet_(options.is_quiet), patience_(options.patience * (options.brief ? kBriefPatience : 1)) {}

  absl::Status Take(const std::function<absl::Status()>& take_round, const std::function<void()>& drop_round) {
    while (true) {
      const Clock::time_point start = Clock::now();
      if (ran_out_of_patience()) return take_round();
      if (was_quiet_) HONE_RETURN_IF_ERROR(take_round());
      const bool has_round = std::exchange(was_quiet_, is_quiet_());
      if (has_round && was_quiet_) return absl::OkStatus();
      if (has_round) drop_round();
      patience_ -= absl::FromChrono(Clock::now() - start);
    }
  }

  bool ran_out_of_patience() const { return patience_ <= absl::ZeroDuration(); }

 private:
  std::function<bool()> is_quiet_;
  absl::Duration patience_;
  bool was_quiet_ = false;
};

absl::StatusOr<LoadedModel> Build(const SizedModel& imported, const ScheduleBook& book,
                                  const ComparisonOptions& options) {
  const BuildOptions build = {{options.target}, {.name = "model", .threads = options.threads}, options.weight_room};
  HONE_ASSIGN_OR_RETURN(BuildPlan plan, PlanBuild(imported, book, build));
  return LoadedModel::Load(std::move(plan), build.object);
}

absl::Status Alternate(Side& first, Side& second, const ComparisonOptions& options, QuietRounds& rounds) {
  const std::vector<Array> inputs = RandomInputs(first.model);
  Stopwatch first_watch(first.model, inputs);
  Stopwatch second_watch(second.model, inputs);
  const absl::Duration duration = options.brief ? kBriefMeasuring : kMeasuring;
  const auto take_round = [&]() -> absl::Status {
    HONE_RETURN_IF_ERROR(first.TakeRound(first_watch));
    return second.TakeRound(second_watch);
  };
  const auto drop_round = [&] {
    first.DropLastRound();
    second.DropLastRound();
  };
  return RepeatFor(duration, options.brief ? kFewestBriefRounds : kFewestRounds,
                   [&] { return rounds.Take(take_round, drop_round); });
}

// The turns of a loop count together.
std::vector<TimedLayer> SharesOfLayers(const Side& side) {
  std::vector<TimedLayer> layers;
  std::map<std::pair<std::string, std::string>, size_t> places;
  double total_us = 0;
  for (size_t i = 0; i < side.calls.size(); ++i) {
    const CallInfo& call = side.model.calls()[i].info;
    const auto [place, is_new] = places.emplace(std::pair(call.layer, call.kernel), layers.size());
    if (is_new) layers.push_back({call});
    const double us = Median(side.calls[i]);
    layers[place->second].share += us;
    total_us += us;
  }
  for (TimedLayer& layer : layers) layer.share /= total_us;
  return layers;
}

// For each task, the samples of the kernels that hold it, alone or fused, and that both sides have.
std::map<std::string, std::vector<double>> TimesByTask(const Side& side, const Side& other) {
  std::map<std::string, std::vector<double>> times;
  std::set<std::pair<std::string, std::string>> counted;
  for (const auto& [index, call, macs] : side.model.calls()) {
    for (const std::string& task : call.tasks) {
      if (!other.kernels.contains(call.kernel) || !counted.emplace(task, call.kernel).second) continue;
      std::vector<double>& sums = times.try_emplace(task, side.runs.size()).first->second;
      std::ranges::transform(sums, side.kernels.at(call.kernel), sums.begin(), std::plus());
    }
  }
  return times;
}

// Takes turns until the tuned side is no slower, or has been slower kTurnsInDoubt times.
absl::Status TimeBothSides(Side& plain, Side& tuned, const ComparisonOptions& options, QuietRounds& rounds) {
  for (int turn = 0; turn < kTurnsInDoubt; ++turn) {
    HONE_RETURN_IF_ERROR(Alternate(plain, tuned, options, rounds));
    const bool seems_to_lose = Median(PairedRatios(tuned.runs, plain.runs)) > 1;
    if (!seems_to_lose || options.brief) break;
  }
  return absl::OkStatus();
}

// Made-up weights give a model's inner tensors other values than trained ones do, so it cannot judge such tasks.
std::set<std::string> TasksThatDependOnValues(const LoadedModel& plain, const LoadedModel& tuned) {
  std::set<std::string> keys;
  for (const LoadedModel* model : {&plain, &tuned}) {
    for (const TaskChoice& task : model->program().tasks) {
      if (task.choice.plan->TimeDependsOnValues()) keys.insert(Key(task.task));
    }
  }
  return keys;
}

// The time of each run, less that of the calls which hold one of these tasks.
std::vector<double> RunsWithout(const Side& side, const std::set<std::string>& keys) {
  std::vector<double> runs = side.runs;
  for (size_t round = 0; round < runs.size(); ++round) {
    double all_us = 0;
    double kept_us = 0;
    for (size_t i = 0; i < side.calls.size(); ++i) {
      const auto is_left_out = [&](const std::string& key) { return keys.contains(key); };
      all_us += side.calls[i][round];
      if (std::ranges::none_of(side.model.calls()[i].info.tasks, is_left_out)) kept_us += side.calls[i][round];
    }
    if (kept_us < all_us) runs[round] *= kept_us / all_us;
  }
  return runs;
}

// The schedules that were measured on this CPU and are not the default. Their relative times are left to be filled in.
absl::StatusOr<std::vector<Demotion>> PossibleDemotions(const LoadedModel& model, const ComparisonOptions& options) {
  std::set<std::string> was_run;  // The others are for other listed sizes, or in other branches.
  for (const MadeCall& call : model.calls()) was_run.insert(call.info.tasks.begin(), call.info.tasks.end());
  std::vector<Demotion> possible;
  for (const TaskChoice& task : model.program().tasks) {
    const std::optional<BestRecord>& record = task.choice.record;
    if (!record || record->measured_on != options.cpu || !was_run.contains(record->slot.task)) continue;
    HONE_ASSIGN_OR_RETURN(const Schedule fallback, DefaultSchedule(task.task, *options.target.isa, options.threads));
    if (ToString(task.choice.schedule()) != ToString(fallback) || record->between.ByteSizeLong() > 0)
      possible.push_back({record->slot, record->schedule, fallback});
  }
  return possible;
}

// Those whose own kernels are slower than the default's.
std::vector<Demotion> LosersByKernel(const std::vector<Demotion>& possible, const ScheduleBook& book, const Side& plain,
                                     const Side& tuned) {
  auto tuned_times = TimesByTask(tuned, plain);
  auto plain_times = TimesByTask(plain, tuned);
  std::vector<Demotion> losers;
  for (Demotion demotion : possible) {
    // A choice between layers may cost its own kernel time to save a neighbour more, so only the whole model judges it.
    if (book.records().at(demotion.slot).between.ByteSizeLong() > 0) continue;
    const std::vector<double>& own = tuned_times[demotion.slot.task];
    const std::vector<double>& usual = plain_times[demotion.slot.task];
    if (!Beats(usual, own)) continue;
    demotion.relative = Median(PairedRatios(own, usual));
    losers.push_back(std::move(demotion));
  }
  return losers;
}

// All if the whole model is slower than the default, and otherwise none.
std::vector<Demotion> LosersByModel(std::vector<Demotion> possible, const std::vector<double>& plain,
                                    const std::vector<double>& tuned) {
  const bool default_wins =
      !possible.empty() && Beats(plain, tuned) && Median(PairedRatios(plain, tuned)) < kWinOfAWholeModel;
  if (!default_wins) return {};
  const double relative = Median(PairedRatios(tuned, plain));
  for (Demotion& demotion : possible) demotion.relative = relative;
  return possible;
}

}  // namespace

absl::StatusOr<ModelComparison> CompareWithDefault(const SizedModel& imported, ScheduleBook book,
                                                   const ComparisonOptions& options) {
  HONE_CHECK(HostRuns(options.target));
  HONE_ASSIGN_OR_RETURN(LoadedModel default_model, Build(imported, ScheduleBook(), options));
  HONE_RETURN_IF_ERROR(default_model.SetSizes(default_model.sized().usual_sizes));
  const std::vector<Array> inputs = RandomInputs(default_model);
  HONE_ASSIGN_OR_RETURN(const std::vector<Array> expected, default_model.Run(inputs, runtime::kMadeUpInputs));
  ModelComparison comparison;
  QuietRounds rounds(options);
  while (true) {
    HONE_ASSIGN_OR_RETURN(LoadedModel tuned_model, Build(imported, book, options));
    HONE_ASSIGN_OR_RETURN(const std::vector<Array> outputs, tuned_model.Run(inputs, runtime::kMadeUpInputs));
    HONE_RETURN_IF_ERROR(CheckAgreement(tuned_model.program(), outputs, default_model.program(), expected));
    Side plain = {default_model};
    Side tuned = {tuned_model};
    HONE_RETURN_IF_ERROR(TimeBothSides(plain, tuned, options, rounds));
    comparison.default_us = Median(plain.runs);
    comparison.tuned_us = comparison.default_us * Median(PairedRatios(tuned.runs, plain.runs));
    comparison.layers = SharesOfLayers(tuned);
    comparison.spread = std::max(Spread(PairedRatios(tuned.runs, plain.runs)), kSpreadOfLoads);
    comparison.disturbed = rounds.ran_out_of_patience();
    if (options.brief || comparison.disturbed) return comparison;

    HONE_ASSIGN_OR_RETURN(std::vector<Demotion> possible, PossibleDemotions(tuned_model, options));
    const std::set<std::string> unjudged = TasksThatDependOnValues(default_model, tuned_model);
    std::erase_if(possible, [&](const Demotion& demotion) { return unjudged.contains(demotion.slot.task); });
    std::vector<Demotion> losers;
    // Single schedules are judged once, or else chance would take a few more each time.
    if (comparison.demotions.empty()) losers = LosersByKernel(possible, book, plain, tuned);
    if (losers.empty()) losers = LosersByModel(possible, RunsWithout(plain, unjudged), RunsWithout(tuned, unjudged));
    if (losers.empty()) return comparison;
    for (const Demotion& loser : losers) {
      book.Apply(loser);
      comparison.demotions.push_back(loser);
    }
  }
}

TimingCosts EstimateCosts(const std::vector<TaskUses>& tasks, const Isa& isa, int threads) {
  constexpr absl::Duration kForAKernel = absl::Milliseconds(30);
  constexpr double kWeightsPackedASecond = 4e7;
  constexpr double kCyclesASecond = 2e9;
  constexpr int kRunsInARound = 6;
  absl::Duration build = 4 * kForAKernel;
  absl::Duration run;
  for (const TaskUses& uses : tasks) {
    const auto weights =
        static_cast<double>(Macs(uses.task) * uses.count()) / static_cast<double>(OutputPixels(uses.task));
    build += kForAKernel + absl::Seconds(weights / kWeightsPackedASecond);
    const std::vector<PlanPtr> plans = DefaultOfEachAlgorithm(uses.task, isa, threads);
    if (!plans.empty())
      run += absl::Seconds(plans[0]->EstimateCost(uses.task, threads).cycles() / kCyclesASecond) * uses.count();
  }
  return {.brief = 2 * build + std::max(kBriefMeasuring, kFewestBriefRounds * kRunsInARound * run),
          .thorough = kBuilds * build + std::max(kTurnsInDoubt * kMeasuring, 2 * kFewestRounds * kRunsInARound * run)};
}

}  // namespace hone
