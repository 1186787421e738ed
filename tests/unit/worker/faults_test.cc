#include "src/kernels/cpu/cpus.h"
#include "src/kernels/cpu/machine.h"
#include "src/kernels/families/defaults.h"
#include "src/kernels/families/space.h"
#include "tests/support/folder.h"
#include "tests/support/status_matchers.h"
#include "tuner/tuner.h"
#include "worker/trial/trial_process.h"

namespace hone {
namespace {

using testing::HasSubstr;
using v1::Measurement;

class FaultyRunner : public Runner {
 public:
  absl::StatusOr<v1::TrialResult> Run(const v1::TrialRequest& request, absl::Time deadline) override {
    return process_.Run(request, deadline);
  }
  absl::StatusOr<double> MeasurePeak(const std::string& target, absl::Time deadline) override {
    return process_.MeasurePeak(target, deadline);
  }
  v1::Machine Machine() const override { return DescribeThisMachine(); }
  const Isa* IsaOf(const std::string& target, const std::string& measured_on) const override {
    return IsaOfTarget(target, measured_on);
  }
  std::string LlvmVersion() const override { return "test"; }

 private:
  TrialProcess process_{{.command = {HONE_FAULTY_CHILD}, .run_limit = absl::Seconds(1)}};
};

Task TheTask() { return Must(ParseKey("dense/6x200/o40/u8-u8")); }

v1::TrialRequest RequestWithFaults(std::initializer_list<uint32_t> faults) {
  v1::TrialRequest request;
  *request.mutable_task() = TheTask();
  request.set_target(NativeTarget().name);
  request.set_threads(1);
  request.set_rounds(3);
  for (const uint32_t fault : faults) {
    *request.add_schedules() = Must(ParseSchedule(
        absl::StrCat("vector_bits=128,tile_pixels=2,tile_vectors=2,unroll=1,algorithm=1,prefetch=", fault)));
  }
  return request;
}

TEST(FaultsTest, EachFaultHasItsOutcomeAndCostsOneTrial) {
  const std::vector<std::tuple<uint32_t, Measurement::Outcome, const char*>> cases = {
      {1, Measurement::COMPILE_ERROR, "LLVM ERROR"},
      {512, Measurement::CRASH, "while running"},
      {1536, Measurement::TIMEOUT, "still running"},
      {4096, Measurement::WRONG_RESULT, "element 120"},
      {2, Measurement::WRONG_RESULT, "outside its output"}};
  FaultyRunner runner;
  for (const auto& [fault, outcome, words] : cases) {
    const v1::TrialResult result = Must(runner.Run(RequestWithFaults({0, fault}), absl::InfiniteFuture()));
    EXPECT_THAT(result.measurements(0).outcome(), testing::AnyOf(Measurement::OK, Measurement::NOT_RUN));
    EXPECT_EQ(result.measurements(1).outcome(), outcome);
    EXPECT_THAT(result.measurements(1).message(), HasSubstr(words));
    EXPECT_EQ(result.measurements(1).samples_us_size(), 0) << "a faulty kernel must not be timed";
    if (fault != 2) {
      EXPECT_EQ(Must(runner.Run(RequestWithFaults({0}), absl::InfiniteFuture())).measurements(0).samples_us_size(), 3);
    }
  }
}

TEST(FaultsTest, AFaultOfTheMachineIsBlamedOnNoSchedule) {
  FaultyRunner runner;
  for (const uint32_t fault : {3, 4}) {
    const absl::Status status = runner.Run(RequestWithFaults({0, fault}), absl::InfiniteFuture()).status();
    EXPECT_TRUE(absl::IsUnavailable(status)) << status;
    EXPECT_THAT(std::string(status.message()), HasSubstr(fault == 3 ? "Killed" : "exit status"));
  }
}

TEST(FaultsTest, ACrashThatANewChildDoesNotHaveIsForgotten) {
  FaultyRunner runner;
  for (const uint32_t fault : {0, 5})
    EXPECT_EQ(Must(runner.Run(RequestWithFaults({fault}), absl::InfiniteFuture())).measurements(0).samples_us_size(),
              3);
}

TEST(FaultsTest, TheJobsDeadlineIsNoFaultOfTheCandidates) {
  FaultyRunner runner;
  EXPECT_TRUE(
      absl::IsDeadlineExceeded(runner.Run(RequestWithFaults({1536}), absl::Now() + absl::Milliseconds(300)).status()));
}

TEST(FaultsTest, InvalidRequestsAreRefused) {
  FaultyRunner runner;
  v1::TrialRequest request = RequestWithFaults({0});
  request.set_target("no-such-cpu");
  EXPECT_THAT(MessageOf(runner.Run(request, absl::InfiniteFuture())), HasSubstr("unknown CPU"));
  request.mutable_task()->set_groups(0);
  EXPECT_THAT(MessageOf(runner.Run(request, absl::InfiniteFuture())), HasSubstr("invalid"));
}

TEST(FaultsTest, TuningRecordsThemAndGoesOn) {
  const TemporaryFolder folder;
  Log log = Must(Log::Open(folder / "log.db", LogAccess::kCreate));
  FaultyRunner runner;
  const Target target = PortableTarget(HostArchitecture());
  const TuningReport report =
      Must(Tune({{TheTask(), target}}, {.trials = 24, .strategy = Strategy::kRandom, .seed = 1}, runner, log));
  EXPECT_EQ(report.trials, 24);
  EXPECT_EQ(report.tasks[0].best.value_or(BestRecord()).schedule.prefetch(), 0);
  EXPECT_GT(report.Total(&BestRecord::best_us), 0);

  std::map<uint32_t, std::set<std::string>> outcomes;
  for (const TrialRecord& trial : Must(log.Trials({Key(TheTask()), target.name, 1}, runner.Machine().cpu()))) {
    outcomes[trial.schedule.prefetch()].insert(OutcomeName(trial.measurement.outcome()));
  }
  EXPECT_EQ(outcomes,
            (decltype(outcomes){{0, {"ok"}}, {512, {"crash"}}, {1536, {"timeout"}}, {4096, {"wrong_result"}}}));
}

}  // namespace
}  // namespace hone
