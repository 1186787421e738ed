#include "server/dispatcher.h"

#include <cmath>

#include "server/worker_messages.h"
#include "src/kernels/schedule/schedule.h"
#include "src/kernels/task/task.h"
#include "tests/support/status_matchers.h"
#include "worker/farm_worker.h"

namespace hone {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

v1::Worker WorkerFor(uint64_t id, const std::string& cpu = "haswell") {
  v1::Worker worker;
  worker.set_id(id);
  worker.set_threads(1);
  worker.set_generator(kGeneratorVersion);
  worker.mutable_machine()->set_cpu(cpu);
  worker.add_targets()->set_cpu(cpu);
  worker.mutable_targets(0)->set_peak_macs_per_second(1e11);
  return worker;
}

v1::TrialRequest AnyRequest() {
  v1::TrialRequest request;
  *request.mutable_task() = Must(ParseKey("dense/4x64/o64/u8-u8"));
  request.add_schedules();
  request.set_target("haswell");
  request.set_threads(1);
  request.set_rounds(3);
  return request;
}

// Without a time, the schedule crashed.
v1::AssignmentResult ResultOf(int64_t id, std::optional<double> us = 5, double seconds = 1) {
  v1::AssignmentResult result;
  result.set_id(id);
  result.set_seconds(seconds);
  v1::Measurement& measurement = *result.mutable_result()->add_measurements();
  us ? measurement.add_samples_us(*us) : measurement.set_outcome(v1::Measurement::CRASH);
  return result;
}

class DispatcherTest : public testing::Test {
 protected:
  // Requests say by their rounds which job they are of.
  int64_t Fill(int64_t job, int count, const std::string& cpu = "haswell") {
    v1::TrialRequest request = AnyRequest();
    request.set_rounds(static_cast<int32_t>(job));
    const int64_t queue = dispatcher_.OpenQueue(job, {cpu});
    for (int ticket = 0; ticket < count; ++ticket) dispatcher_.Push(queue, {{ticket, request}});
    return queue;
  }
  v1::WorkResponse Call(uint64_t worker, const std::vector<v1::AssignmentResult>& results = {},
                        const std::vector<int64_t>& holding = {}, bool wants_work = false) {
    v1::WorkRequest request;
    *request.mutable_worker() = WorkerFor(worker);
    request.mutable_results()->Add(results.begin(), results.end());
    request.mutable_holding()->Add(holding.begin(), holding.end());
    request.set_wants_work(wants_work);
    request.mutable_probe()->set_median_us(probe_us_);
    return Must(dispatcher_.Exchange(request, absl::ZeroDuration()));
  }
  // The id of its one assignment, or 0.
  int64_t Take(uint64_t worker) {
    const v1::WorkResponse response = Call(worker, {}, {}, true);
    return response.assignments().empty() ? 0 : response.assignments(0).id();
  }
  std::vector<Answer> Collect() { return dispatcher_.Collect(absl::ZeroDuration()); }

  double probe_us_ = 30;
  absl::Time now_ = absl::UnixEpoch();
  Dispatcher dispatcher_{{.lease = absl::Seconds(10), .now = [this] { return now_; }}};
};

TEST(CheckedWorkerTest, GivesACpuItsUsualName) {
  const v1::Worker worker = Must(CheckedWorker(WorkerFor(1, "skx")));
  EXPECT_EQ(worker.machine().cpu(), "skylake-avx512");
  EXPECT_EQ(worker.targets(0).cpu(), "skylake-avx512");
}

TEST_F(DispatcherTest, AResultSentTwiceCountsOnceAndIsAcknowledgedOnlyWhenStored) {
  Fill(1, 1);
  const int64_t id = Take(1);
  for (int time = 0; time < 2; ++time) EXPECT_THAT(Call(1, {ResultOf(id), ResultOf(id)}).stored(), IsEmpty());
  ASSERT_THAT(Collect(), SizeIs(1));
  dispatcher_.Acknowledge(WorkerFor(1), id);
  for (int time = 0; time < 2; ++time) EXPECT_THAT(Call(1, {ResultOf(id)}).stored(), ElementsAre(id));
  EXPECT_THAT(Collect(), IsEmpty());
}

TEST_F(DispatcherTest, ASilentWorkersRequestGoesToAnotherAndItsLateResultIsDropped) {
  Fill(1, 1);
  const int64_t first = Take(1);
  now_ += absl::Seconds(9);
  Call(1, {}, {first});
  now_ += absl::Seconds(9);
  Collect();
  EXPECT_EQ(Take(2), 0);
  now_ += absl::Seconds(2);
  Collect();
  const int64_t second = Take(2);
  ASSERT_NE(second, 0);
  EXPECT_THAT(Call(1, {ResultOf(first)}).dropped(), ElementsAre(first));
  EXPECT_THAT(Call(1, {ResultOf(second)}).dropped(), ElementsAre(second));
  Call(2, {ResultOf(second)});
  EXPECT_THAT(Collect(), SizeIs(1));
}

TEST_F(DispatcherTest, AnAssignmentThatNeverArrivedIsLeasedAgain) {
  Fill(1, 1);
  Take(1);
  Call(1);
  EXPECT_NE(Take(2), 0);
}

TEST_F(DispatcherTest, JobsGetEqualTimeWhateverTheirQueuesAndTheirTrialsCost) {
  Fill(1, 400);
  Fill(2, 400);
  Fill(2, 400);
  std::map<bool, double> seconds;
  for (int turn = 0; turn < 400; ++turn) {
    const v1::Assignment assignment = Call(1, {}, {}, true).assignments(0);
    const bool is_slow = assignment.request().rounds() == 1;
    Call(1, {ResultOf(assignment.id(), 5, is_slow ? 3 : 1)});
    seconds[is_slow] += is_slow ? 3 : 1;
  }
  EXPECT_NEAR(seconds[true] / seconds[false], 1, 0.1);
}

TEST_F(DispatcherTest, AWorkerGetsOnlyWhatItCanMeasure) {
  Fill(1, 1, "skylake-avx512");
  dispatcher_.Push(dispatcher_.OpenQueue(1, {"haswell", 2}), {{0, AnyRequest()}});
  dispatcher_.Push(dispatcher_.OpenQueue(1, {"haswell", 1, "znver4"}), {{0, AnyRequest()}});
  EXPECT_EQ(Take(1), 0);
  EXPECT_TRUE(Call(1).idle());
}

TEST_F(DispatcherTest, AWorkerThatFailsEveryTrialIsSetAsideAndNotBelieved) {
  Fill(1, 2);
  int trials = 0;
  for (int64_t id = 0; (id = Take(1)) != 0; ++trials) Call(1, {ResultOf(id, std::nullopt)});
  EXPECT_EQ(trials, 12);
  EXPECT_THAT(Call(1).set_aside(), HasSubstr("crash in dense/4x64"));
  EXPECT_THAT(Collect(), IsEmpty());
  EXPECT_NE(Take(2), 0);
  now_ += absl::Minutes(11);
  EXPECT_EQ(Call(1).set_aside(), "");
}

TEST_F(DispatcherTest, AFailureCountsOnceASecondSoundWorkerHasSeenIt) {
  Fill(1, 3);
  for (const uint64_t worker : {1, 2}) Call(worker, {ResultOf(Take(worker))});
  Collect();
  Call(1, {ResultOf(Take(1), std::nullopt)});
  EXPECT_THAT(Collect(), IsEmpty());
  EXPECT_EQ(Take(1), 0);
  Call(2, {ResultOf(Take(2), std::nullopt)});
  EXPECT_THAT(Collect(), SizeIs(1));
}

TEST_F(DispatcherTest, ALoneWorkerIsBelievedOnManyFailuresWhileItsProbeWorks) {
  Fill(1, 31);
  Call(1, {ResultOf(Take(1))});
  for (int64_t id = 0; (id = Take(1)) != 0;) Call(1, {ResultOf(id, std::nullopt)});
  EXPECT_THAT(Collect(), SizeIs(31));
  EXPECT_EQ(Call(1).set_aside(), "");

  Fill(1, 30);
  probe_us_ = 0;
  for (int64_t id = 0; (id = Take(1)) != 0;) Call(1, {ResultOf(id, std::nullopt)});
  EXPECT_THAT(Collect(), IsEmpty());
  EXPECT_NE(Call(1).set_aside(), "");
}

TEST_F(DispatcherTest, MachinesThatFailBlameNoScheduleHoweverManyTheyAre) {
  Fill(1, 1);
  for (uint64_t worker = 1; worker < 6; ++worker) {
    v1::AssignmentResult result;
    result.set_id(Take(worker));
    result.set_error("out of memory");
    result.set_machine_failed(true);
    Call(worker, {result});
  }
  EXPECT_THAT(Collect(), IsEmpty());
  Call(6, {ResultOf(Take(6))});
  EXPECT_THAT(Collect(), SizeIs(1));
}

TEST_F(DispatcherTest, ARequestTakesDownThreeWorkersAtMost) {
  Fill(1, 1);
  std::vector<Answer> answers;
  for (const uint64_t worker : {1, 2, 3}) {
    ASSERT_NE(Take(worker), 0);
    now_ += absl::Seconds(11);
    answers = Collect();
  }
  ASSERT_THAT(answers, SizeIs(1));
  EXPECT_THAT(answers[0].result.measurements(0).message(), HasSubstr("3 workers in a row went silent"));
  EXPECT_EQ(answers[0].result.measurements(0).outcome(), v1::Measurement::TIMEOUT);
  EXPECT_EQ(Take(4), 0);
}

TEST_F(DispatcherTest, MalformedResultsNeverReachTheSearch) {
  Fill(1, 1);
  for (const double us : {0.0, -1.0, double{NAN}, double{INFINITY}}) Call(1, {ResultOf(Take(1), us)});
  v1::AssignmentResult result = ResultOf(Take(1));
  result.mutable_result()->mutable_measurements(0)->clear_samples_us();
  Call(1, {result});
  result.set_id(Take(1));
  result.mutable_result()->clear_measurements();
  Call(1, {result});
  EXPECT_THAT(Collect(), IsEmpty());
  EXPECT_NE(Take(1), 0);
}

TEST_F(DispatcherTest, ClosingAQueueWithdrawsItsLeases) {
  const int64_t queue = Fill(1, 2);
  const int64_t id = Take(1);
  dispatcher_.CloseQueue(queue);
  EXPECT_THAT(Call(1, {}, {id}).dropped(), ElementsAre(id));
  EXPECT_EQ(Take(1), 0);
}

TEST(CheckAssignmentTest, AWorkerRefusesWhatItDidNotOffer) {
  const auto refusal = [](const std::function<void(v1::TrialRequest&)>& change) {
    v1::TrialRequest request = AnyRequest();
    change(request);
    return std::string(CheckAssignment(request, WorkerFor(1)).message());
  };
  EXPECT_EQ(refusal([](auto&) {}), "");
  EXPECT_THAT(refusal([](auto& r) { r.set_target("znver4"); }), HasSubstr("does not measure for"));
  EXPECT_THAT(refusal([](auto& r) { r.set_threads(2); }), HasSubstr("cannot time 2 threads"));
  EXPECT_THAT(refusal([](auto& r) { r.clear_schedules(); }), HasSubstr("schedules"));
  EXPECT_THAT(refusal([](auto& r) { r.mutable_task()->set_output_channels(INT64_MAX); }), HasSubstr("task is invalid"));
  EXPECT_THAT(refusal([](auto& r) { r.mutable_schedules(0)->ParseFromString("\xF8\x07\x01"); }), HasSubstr("knob"));
}

}  // namespace
}  // namespace hone
