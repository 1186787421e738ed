// Tasks and schedules as a worker gets them. Those of a small task are compiled, run and compared with the reference.
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/families/families.h"
#include "src/kernels/schedule/schedule.h"
#include "tests/fuzz/fuzzing.h"
#include "worker/farm_worker.h"
#include "worker/trial/candidate.h"

namespace hone::fuzz {
namespace {

bool IsSmall(const Task& task) {
  return Macs(task) < 200'000 &&
         task.batch() * task.height().size() * task.width().size() * task.input_channels() < 50'000;
}

void TrySchedule(const v1::TrialRequest& request, const Target& target, const Schedule& schedule, bool run) {
  const Task& task = request.task();
  const absl::StatusOr<PlanPtr> plan = MakePlan(task, *target.isa, schedule);
  if (!plan.ok()) return;
  const absl::StatusOr<PlanPtr> again = MakePlan(task, *target.isa, (*plan)->schedule);
  Require(again.ok() && ToString((*again)->schedule) == ToString((*plan)->schedule), "a plan's schedule is settled");
  Require((*plan)->EstimateCost(task, request.threads()).cycles() > 0, "a plan has a cost");
  // A library falls back to other kernels where there are no tiles, but a single kernel does not.
  const bool runs_here = HostRuns(target) && AsRunHere(target).isa == target.isa;
  if (!run || !IsSmall(task) || !runs_here) return;
  const absl::StatusOr<ValueClass> values = ValuesOrUsual(task, request.values());
  const absl::StatusOr<SampleLayer> sample = values.ok() ? MakeSampleLayer(task, *values, 1) : values.status();
  if (!sample.ok()) return;
  const absl::StatusOr<std::shared_ptr<Fixture>> fixture = Fixture::Make(*sample, *values);
  RequireOk(fixture.status(), "the reference runs a valid task");
  const absl::StatusOr<std::shared_ptr<Candidate>> candidate = Candidate::Compile(*fixture, target, schedule, {});
  RequireOk(candidate.status(), "a legal schedule compiles");
  RequireOk((*candidate)->Check(), "a legal schedule gives the reference's answer");
}

void TryRequest(const std::string& bytes) {
  v1::TrialRequest request;
  if (!request.ParseFromString(bytes) || request.has_model()) return;
  const absl::StatusOr<Target> target = TargetNamed(request.target());
  if (!target.ok()) return;
  v1::Worker worker;
  worker.set_threads(256);
  worker.add_targets()->set_cpu(target->name);
  if (!CheckAssignment(request, worker).ok()) return;
  RequireOk(ParseKey(Key(request.task())).status(), "the key of a valid task parses");
  // Compiling takes a thousand times as long as the rest.
  bool run = std::hash<std::string>()(bytes) % 16 == 0;
  for (const Schedule& schedule : request.schedules())
    TrySchedule(request, *target, schedule, std::exchange(run, false));
}

}  // namespace
}  // namespace hone::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  hone::v1::TrialRequest request;
  return hone::fuzz::MutateMessage(request, data, size, max_size, seed);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const google::protobuf::LogSilencer quiet;
  hone::fuzz::TryRequest(hone::fuzz::Bytes(data, size));
  return 0;
}
