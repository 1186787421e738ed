#include "tuner/tuner.h"

#include <cmath>
#include <set>

#include "src/kernels/families/defaults.h"
#include "tests/support/folder.h"
#include "tests/support/status_matchers.h"

namespace hone {
namespace {

Target FakeTarget() {
  return MakeTarget("fake", Architecture::kX86, runtime::kAvx2 | runtime::kAvx512 | runtime::kAvx512Vnni);
}

// A made-up machine with its own clock, on which each schedule takes 20 ms to measure.
class FakeRunner : public Runner {
 public:
  // Without a time, the schedule ends in `failure`.
  std::function<std::optional<double>(const Task&, const Schedule&)> time = [](const Task& task, const Schedule& s) {
    const double flaws = std::abs(s.tile_pixels() - 3.0) / 8 + std::abs(s.tile_vectors() - 2.0) / 6 +
                         (s.prefetch() == 512 ? 0 : 0.2) + (s.unroll() == 4 ? 0 : 0.1) +
                         (s.block_rows() == 0 ? 0 : 0.1) + (s.vector_bits() == 512 ? 0 : 0.3);
    return static_cast<double>(Macs(task)) * 1e-5 * (1 + flaws);
  };
  std::string cpu = "older";
  v1::Measurement::Outcome failure = v1::Measurement::CRASH;
  double noise = 0;
  int requests_until_cancelled = INT32_MAX;
  std::set<std::string> values_seen;
  // A neighbour doubles the time of the fixed kernel.
  std::function<bool()> has_neighbour = [] { return false; };

  absl::StatusOr<v1::TrialResult> Run(const v1::TrialRequest& request, absl::Time deadline) override {
    if (--requests_until_cancelled < 0) return absl::CancelledError("");
    now_ = std::min(now_ + absl::Milliseconds(20) * request.schedules_size(), deadline);
    if (now_ == deadline) return absl::DeadlineExceededError("");
    values_seen.insert(request.values());
    v1::TrialResult result;
    result.mutable_pace()->set_us(has_neighbour() ? 60 : 30);
    quiet_us_ = std::min(quiet_us_, result.pace().us());
    result.mutable_pace()->set_quiet_us(quiet_us_);
    for (const Schedule& schedule : request.schedules()) {
      v1::Measurement& measurement = *result.add_measurements();
      const std::optional<double> us = time(request.task(), schedule);
      if (!us) measurement.set_outcome(failure);
      for (int round = 0; us && round < request.rounds(); ++round)
        measurement.add_samples_us(*us * (1 + noise * std::uniform_real_distribution<double>(-1, 1)(random_)));
    }
    return result;
  }
  absl::StatusOr<double> MeasurePeak(const std::string&, absl::Time) override { return 4e11; }
  v1::Machine Machine() const override {
    v1::Machine machine;
    machine.set_cpu(cpu);
    return machine;
  }
  std::string LlvmVersion() const override { return "fake"; }
  const Isa* IsaOf(const std::string&, const std::string&) const override { return FakeTarget().isa; }
  absl::Time Now() const override { return now_; }

 private:
  absl::Time now_ = absl::UnixEpoch();
  double quiet_us_ = 1000;
  std::mt19937 random_;
};

class TunerTest : public testing::Test {
 protected:
  static TuningTask TaskFor(const char* key, int64_t count = 1) { return {Must(ParseKey(key)), FakeTarget(), count}; }
  TuningReport Run(const TuningOptions& options) { return Must(Tune(tasks_, options, runner_, log_)); }
  std::vector<TrialRecord> SearchTrials() { return Must(log_.Trials({"", "fake", 1}, runner_.cpu)); }
  std::string DefaultText() const { return ToString(Must(DefaultSchedule(tasks_[0].task, *tasks_[0].target.isa, 1))); }
  static BestRecord BestOf(const TuningReport& report) { return report.tasks[0].best.value_or(BestRecord()); }

  TemporaryFolder folder_;
  Log log_ = Must(Log::Open(folder_ / "log.db", LogAccess::kCreate));
  FakeRunner runner_;
  std::vector<TuningTask> tasks_ = {TaskFor("conv2d/1x28x28x128/o128/k1x1/u8-u8")};
};

TEST_F(TunerTest, TheModelFindsWhatRandomSearchMisses) {
  const double optimum = static_cast<double>(Macs(tasks_[0].task)) * 1e-5;
  EXPECT_NEAR(BestOf(Run({.trials = 200})).best_us, optimum, optimum * 1e-6);
  EXPECT_GT(std::ranges::count_if(SearchTrials(), [](const TrialRecord& trial) { return trial.relative < 1; }), 80);
  Log other = Must(Log::Open(folder_ / "other.db", LogAccess::kCreate));
  EXPECT_GT(BestOf(Must(Tune(tasks_, {.trials = 200, .strategy = Strategy::kRandom}, runner_, other))).best_us,
            optimum * 1.05);
}

TEST_F(TunerTest, ANewTaskStartsFromWhatTheLogKnows) {
  const std::vector<TuningTask> unseen = {TaskFor("conv2d/1x14x14x256/o192/k1x1/u8-u8")};
  const auto excess = [&](Log& log) {
    return BestOf(Must(Tune(unseen, {.trials = 6}, runner_, log))).best_us /
               (static_cast<double>(Macs(unseen[0].task)) * 1e-5) -
           1;
  };
  Log empty = Must(Log::Open(folder_ / "empty.db", LogAccess::kCreate));
  Run({.trials = 200});
  EXPECT_LT(excess(log_), excess(empty) / 2);
}

TEST_F(TunerTest, ANewCpuFirstTriesTheWinnerOfAnother) {
  const BestRecord first = BestOf(Run({.trials = 100}));
  runner_.cpu = "newer";
  const BestRecord second = BestOf(Run({.trials = 1}));
  EXPECT_EQ(second.measured_on, "newer");
  EXPECT_EQ(ToString(second.schedule), ToString(first.schedule));
  EXPECT_NE(ToString(second.schedule), DefaultText());
}

TEST_F(TunerTest, AnIncumbentThatCouldNotBeTimedStays) {
  const std::string best = ToString(BestOf(Run({.trials = 100})).schedule);
  ASSERT_NE(best, DefaultText());
  runner_.failure = v1::Measurement::TIMEOUT;
  runner_.time = [&, usual = runner_.time](const Task& task, const Schedule& schedule) {
    return ToString(schedule) == best ? std::nullopt : usual(task, schedule);
  };
  EXPECT_EQ(ToString(BestOf(Run({.trials = 5})).schedule), best);
}

TEST_F(TunerTest, ChoicesBetweenLayersOutlastARetimingOfTheirSchedule) {
  BestRecord best = BestOf(Run({.trials = 200}));
  best.between.set_fuse(kAlwaysFuse);
  ASSERT_OK(log_.Import({best}).status());
  EXPECT_EQ(ToString(BestOf(Run({.trials = 5})).between), "fuse=2");
}

TEST_F(TunerTest, ADemotedScheduleDoesNotComeBack) {
  const BestRecord best = BestOf(Run({.trials = 100}));
  const TaskUses uses = {tasks_[0].task, best.slot.task, {"layer"}, {0}};
  ASSERT_OK(log_.AddModel("hash", "1", "model", "fake", {uses}));
  ASSERT_OK(log_.AddModelTime(runner_.Machine(), "fake", {{"hash", "1", "fake", 1, runner_.cpu}, "", 1, 1},
                              {{best.slot, best.schedule, Must(ParseSchedule(DefaultText())), 1.2}}));
  EXPECT_EQ(ToString(BestOf(Run({.trials = 0})).schedule), DefaultText());
  EXPECT_NE(ToString(BestOf(Run({.trials = 30})).schedule), ToString(best.schedule));
}

// On this machine the estimate is wrong: one algorithm is the fastest only once it is tuned, and its default loses.
TEST_F(TunerTest, TimesEachAlgorithmFirstAndKeepsThoseThatCouldWin) {
  tasks_ = {TaskFor("conv2d/1x28x28x128/o128/k3x3/p1.1.1.1/u8-u8")};
  const Space space(tasks_[0].task, *tasks_[0].target.isa);
  const std::vector<Schedule> defaults = Must(DefaultSchedules(tasks_[0].task, *tasks_[0].target.isa, 1));
  ASSERT_EQ(defaults.size(), 5);
  ASSERT_EQ(space.AlgorithmOf(defaults[0]), "winograd-4");
  runner_.time = [&](const Task&, const Schedule& s) {
    if (space.AlgorithmOf(s) == "gemm") return s.unroll() == 2 ? 115 : 80;
    return space.AlgorithmOf(s) == "winograd-4" ? 100 : 250;
  };
  EXPECT_EQ(BestOf(Run({.trials = 40})).best_us, 80);

  std::vector<std::string> tried;
  for (const TrialRecord& trial : SearchTrials()) tried.push_back(space.AlgorithmOf(trial.schedule));
  EXPECT_THAT(std::vector(tried.begin(), tried.begin() + 4),
              testing::UnorderedElementsAre("gemm", "winograd-2", "winograd-2-compact", "winograd-4-compact"));
  EXPECT_LE(std::ranges::count(tried, "winograd-2"), 4);
}

TEST_F(TunerTest, TrialsRunWithTheModelsValuesAndRetimeWhenThoseChange) {
  tasks_[0].values = Must(ParseValueClass("no-clamp,table"));
  EXPECT_TRUE(BestOf(Run({.trials = 3})).values == tasks_[0].values);
  EXPECT_THAT(std::exchange(runner_.values_seen, {}), testing::ElementsAre("no-clamp,table"));
  Run({.trials = 0});
  EXPECT_THAT(runner_.values_seen, testing::IsEmpty());
  tasks_[0].values = {};
  Run({.trials = 0});
  EXPECT_THAT(runner_.values_seen, testing::ElementsAre("general"));
  EXPECT_TRUE(Must(log_.AllBest()).at(0).values == ValueClass());
}

TEST_F(TunerTest, KeepsToItsDeadlineAndStillRetimes) {
  tasks_.push_back(TaskFor("conv2d/1x14x14x256/o256/k3x3/u8-u8"));
  const absl::Time deadline = runner_.Now() + absl::Seconds(5);
  const TuningReport report = Run({.deadline = deadline});
  EXPECT_EQ(report.ending, TuningReport::kOutOfTime);
  EXPECT_LT(runner_.Now(), deadline);
  EXPECT_GT(runner_.Now(), deadline - absl::Seconds(1));
  for (const TuningTask& task : tasks_)
    EXPECT_EQ(Must(log_.Trials({Key(task.task), "fake", 1}, runner_.cpu)).back().purpose, TrialRecord::kRetime);
}

TEST_F(TunerTest, TimeGoesWhereTheModelGainsMost) {
  tasks_.push_back(TaskFor("conv2d/1x28x28x128/o128/k1x1/u8-s8", 20));
  const TuningReport report = Run({.trials = 100});
  EXPECT_EQ(report.tasks[0].trials + report.tasks[1].trials, 100);
  EXPECT_GT(report.tasks[1].trials, 3 * report.tasks[0].trials);
}

TEST_F(TunerTest, ATieKeepsTheIncumbentAndTheJobEndsEarly) {
  runner_.time = [](const Task&, const Schedule&) { return 10; };
  runner_.noise = 0.005;
  const TuningReport report = Run({});
  EXPECT_EQ(report.ending, TuningReport::kNothingToGain);
  EXPECT_EQ(ToString(BestOf(report).schedule), DefaultText());
  EXPECT_EQ(Run({}).trials, 0);
}

TEST_F(TunerTest, OneLuckyTimingDoesNotWin) {
  std::set<std::string> seen;
  runner_.time = [&, usual = DefaultText()](const Task&, const Schedule& s) {
    return ToString(s) == usual ? 10 : seen.insert(ToString(s)).second ? 5 : 12;
  };
  EXPECT_EQ(ToString(BestOf(Run({.trials = 20})).schedule), DefaultText());
}

// The neighbour halves the rate of the widest vectors, as one does that of AMX's tiles, so narrow ones win beside it.
class NeighbourTest : public TunerTest {
 protected:
  NeighbourTest() {
    runner_.time = [this](const Task&, const Schedule& s) {
      if (s.vector_bits() != 512) return 12.0;
      return (s.prefetch() == 512 ? 9.0 : 10.0) * (runner_.has_neighbour() ? 2 : 1);
    };
  }
  double Seconds() const { return absl::ToDoubleSeconds(runner_.Now() - absl::UnixEpoch()); }
  BestRecord Logged() { return Must(log_.AllBest()).at(0); }
};

TEST_F(NeighbourTest, NoWinStandsThatWasSeenOnlyBesideIt) {
  runner_.has_neighbour = [this] { return std::fmod(Seconds(), 3) > 1; };
  int narrow_wins = 0;
  const auto watch = [&](const TuningReport& report) { narrow_wins += BestOf(report).schedule.vector_bits() != 512; };
  ASSERT_OK(Tune(tasks_, {.trials = 150}, runner_, log_, watch).status());
  EXPECT_EQ(narrow_wins, 0);
  EXPECT_EQ(Logged().schedule.prefetch(), 512);
  EXPECT_EQ(Logged().best_us, 9);
}

TEST_F(NeighbourTest, AWinFromBeforeTheFirstQuietMomentIsTakenBack) {
  runner_.has_neighbour = [] { return true; };
  const auto leave_for_a_moment = [&](const TuningReport& report) {
    const bool has_false_win = BestOf(report).schedule.vector_bits() != 512;
    if (!has_false_win || runner_.requests_until_cancelled < 10) return;
    // It is back for the retiming, and the job is then killed.
    runner_.has_neighbour = [this] { return runner_.requests_until_cancelled < 1; };
    runner_.requests_until_cancelled = 2;
  };
  const TuningReport report =
      Must(Tune(tasks_, {.trials = 500, .strategy = Strategy::kRandom}, runner_, log_, leave_for_a_moment));
  ASSERT_EQ(report.ending, TuningReport::kInterrupted);
  EXPECT_EQ(Logged().schedule.vector_bits(), 512);
}

TEST_F(NeighbourTest, AJobThatFindsNoQuietEndsAndTheNextTakesItUp) {
  runner_.has_neighbour = [this] { return Seconds() > 0.03; };
  runner_.time = [usual = DefaultText()](const Task&, const Schedule& s) { return ToString(s) == usual ? 10 : 8; };
  const TuningReport report = Run({.trials = 10});
  EXPECT_TRUE(report.tasks[0].disturbed);
  EXPECT_EQ(ToString(Logged().schedule), DefaultText());
  runner_.has_neighbour = [] { return false; };
  EXPECT_FALSE(Run({.trials = 0}).tasks[0].disturbed);
  EXPECT_EQ(Logged().best_us, 8);
}

TEST_F(TunerTest, CarriesOnAfterAnInterruptionWithoutRepeating) {
  runner_.requests_until_cancelled = 30;
  const TuningReport first = Run({.trials = 100});
  EXPECT_EQ(first.ending, TuningReport::kInterrupted);
  EXPECT_EQ(std::ssize(SearchTrials()), first.trials);
  runner_.requests_until_cancelled = INT32_MAX;
  EXPECT_LE(BestOf(Run({.trials = 40})).best_us, BestOf(first).best_us);
  std::set<std::string> distinct;
  for (const TrialRecord& trial : SearchTrials()) distinct.insert(ToString(trial.schedule));
  EXPECT_EQ(std::ssize(distinct), first.trials + 40);
}

TEST_F(TunerTest, EveryCandidateMayFail) {
  runner_.time = [usual = DefaultText()](const Task&, const Schedule& s) {
    return ToString(s) == usual ? std::optional(10.0) : std::nullopt;
  };
  const TuningReport report = Run({.trials = 50});
  EXPECT_EQ(report.failures.at("crash"), 50);
  EXPECT_EQ(BestOf(report).best_us, 10);
}

TEST_F(TunerTest, AFailingDefaultStopsOnlyItsOwnTask) {
  tasks_.push_back(TaskFor("dense/4x64/o64/u8-u8"));
  runner_.time = [](const Task& task, const Schedule&) {
    return task.op() == Task::DENSE ? std::optional(10.0) : std::nullopt;
  };
  const TuningReport report = Run({.trials = 8});
  EXPECT_THAT(report.tasks[0].failure, testing::StartsWith("crash"));
  EXPECT_EQ(report.tasks[1].trials, 8);
}

TEST_F(TunerTest, ATinySpaceIsExhausted) {
  tasks_ = {TaskFor("dense/1x2/o1/u8-u8")};
  const TuningReport report = Run({.trials = 1000});
  EXPECT_EQ(report.ending, TuningReport::kNothingToGain);
  EXPECT_LT(report.trials, 10);
}

}  // namespace
}  // namespace hone
