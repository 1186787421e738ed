// Jobs on a made-up clock, with workers that come and go.
#include "server/job.h"

#include "src/kernels/cpu/cpus.h"
#include "tests/support/folder.h"
#include "tests/support/status_matchers.h"

namespace hone {
namespace {

using testing::HasSubstr;

constexpr absl::Duration kTurn = absl::Milliseconds(250);

class JobTest : public testing::Test {
 protected:
  JobTest() {
    v1::ModelTasks::Uses& uses = *spec_.add_models()->add_x86();
    uses.set_key("conv2d/1x28x28x128/o128/k1x1/u8-u8");
    uses.add_layers("layer");
    uses.add_positions(0);
    spec_.mutable_options()->add_threads(1);
    spec_.mutable_options()->set_budget_seconds(10);
  }

  void Connect(uint64_t id, const std::string& target, const std::string& cpu) {
    v1::Worker& worker = *workers_[id].mutable_worker();
    worker.set_id(id);
    worker.set_threads(1);
    worker.set_generator(kGeneratorVersion);
    worker.mutable_machine()->set_cpu(cpu);
    worker.add_targets()->set_cpu(target);
    worker.mutable_targets(0)->set_peak_macs_per_second(1e11);
    workers_[id].mutable_probe()->set_median_us(30);
    workers_[id].set_wants_work(true);
  }

  void Exchange(v1::WorkRequest& request) {
    const v1::WorkResponse response = Must(dispatcher_->Exchange(request, absl::ZeroDuration()));
    request.clear_results();
    for (const v1::Assignment& assignment : response.assignments()) {
      v1::AssignmentResult& result = *request.add_results();
      result.set_id(assignment.id());
      result.set_seconds(absl::ToDoubleSeconds(kTurn));
      for (int i = 0; i < assignment.request().schedules_size(); ++i) {
        v1::Measurement& measurement = *result.mutable_result()->add_measurements();
        assignment.request().target() == failing_ ? measurement.set_outcome(v1::Measurement::CRASH)
                                                  : measurement.add_samples_us(10);
      }
    }
  }

  // As after a restart of the server.
  void Start() {
    job_.reset();
    dispatcher_.emplace(Dispatcher::Options{.lease = absl::Seconds(4), .now = [this] { return now_; }});
    job_.emplace(spec_, state_);
  }

  void RunFor(double seconds) {
    if (!job_) Start();
    const auto bench_for = [&](const v1::Machine& machine) -> Workbench& {
      return benches_.try_emplace(machine.cpu(), machine, log_, 0, IsaOfTarget).first->second;
    };
    for (const absl::Time end = now_ + absl::Seconds(seconds); now_ < end && !job_->ended(); now_ += kTurn) {
      for (auto& [id, request] : workers_) Exchange(request);
      const std::vector<Answer> answers = dispatcher_->Collect(absl::ZeroDuration());
      Turn turn = {*dispatcher_, log_, bench_for, dispatcher_->Workers(), kTurn};
      for (const Answer& answer : answers) job_->Take(answer, turn);
      job_->Advance(turn);
      job_->Save(turn);
      for (const auto& step : turn.writes.steps) ASSERT_OK(step(log_));
      for (const auto& [id, job] : turn.writes.jobs) state_ = job;
    }
  }

  TemporaryFolder folder_;
  Log log_ = Must(Log::Open(folder_ / "log.db", LogAccess::kCreate));
  absl::Time now_ = absl::UnixEpoch() + absl::Hours(1);
  std::map<std::string, Workbench> benches_;
  std::map<uint64_t, v1::WorkRequest> workers_;
  std::string failing_;
  std::optional<Dispatcher> dispatcher_;
  v1::JobSpec spec_;
  v1::Job state_;
  std::optional<Job> job_;
};

TEST_F(JobTest, TheCpuItselfTakesOverFromAStandInWithTheWholeBudget) {
  Connect(1, "haswell", "znver4");
  RunFor(8);
  Connect(2, "haswell", "haswell");
  RunFor(60);
  EXPECT_EQ(state_.state(), v1::Job::DONE);
  EXPECT_GT(state_.trials(), 25);
  EXPECT_EQ(std::ssize(Must(log_.Trials({"", "haswell", 1}, "haswell"))), state_.lanes(0).tasks(0).trials());
}

TEST_F(JobTest, ALaneWaitsForItsOwnStandInAfterARestart) {
  Connect(2, "haswell", "znver4");
  RunFor(3);
  workers_.clear();
  Start();
  Connect(1, "haswell", "cascadelake");
  RunFor(2);
  Connect(2, "haswell", "znver4");
  RunFor(60);
  EXPECT_EQ(state_.lanes(0).measured_on(), "znver4");

  state_.Clear();
  Start();
  RunFor(1);
  EXPECT_EQ(state_.lanes(0).measured_on(), "znver4");
}

TEST_F(JobTest, ADeadWorkerCostsNoBudget) {
  Connect(1, "haswell", "haswell");
  RunFor(2);
  workers_.clear();
  RunFor(3);
  Connect(2, "haswell", "haswell");
  RunFor(1);
  EXPECT_NEAR(state_.lanes(0).seconds(), 3, 0.6);
}

TEST_F(JobTest, OnlyACpuThatWasNamedIsWaitedFor) {
  for (const bool named : {false, true}) {
    if (named) spec_.mutable_options()->add_cpus("znver4");
    state_.Clear();
    Start();
    Connect(1, "haswell", "haswell");
    Connect(2, "znver4", "znver4");
    RunFor(1);
    workers_.erase(2);
    RunFor(60);
    workers_.clear();
    EXPECT_EQ(state_.state(), named ? v1::Job::WAITING : v1::Job::DONE);
    EXPECT_THAT(named ? state_.message() : state_.notices(0), HasSubstr("for znver4"));
  }
}

TEST_F(JobTest, AFailedDefaultIsRememberedThroughARestart) {
  for (const char* cpu : {"haswell", "znver4"}) spec_.mutable_options()->add_cpus(cpu);
  failing_ = "haswell";
  for (const uint64_t id : {1, 2, 3}) Connect(id, "haswell", "haswell");
  RunFor(5);
  workers_.clear();
  Start();
  Connect(4, "znver4", "znver4");
  RunFor(60);
  EXPECT_EQ(state_.state(), v1::Job::FAILED);
  EXPECT_THAT(state_.message(), HasSubstr("for haswell failed (crash"));
}

}  // namespace
}  // namespace hone
