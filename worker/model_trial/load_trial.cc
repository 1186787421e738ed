#include "worker/model_trial/load_trial.h"

#include <unistd.h>

#include "absl/time/clock.h"
#include "src/base/process.h"
#include "src/base/text.h"
#include "worker/model_trial/crowd.h"
#include "worker/model_trial/made_up_model.h"

namespace hone {
namespace {

// With 200 runs, the 99th percentile is the third slowest.
constexpr CrowdLimits kShortLoad = {.least = absl::Milliseconds(500), .most = absl::Seconds(3), .runs = 200};
constexpr CrowdLimits kThoroughLoad = {.least = absl::Seconds(4), .most = absl::Seconds(12), .runs = 500};
constexpr double kHopelessShareOfTheBound = 1.3;

// Two workers on one host would each time the other's load too. One that is frozen is not waited for without end.
FileDescriptor AwaitTurnOnThisHost() {
  const absl::Time deadline = absl::Now() + absl::Minutes(1);
  while (true) {
    FileDescriptor lock = TryHostLock("hone-load");
    if (lock.valid() || absl::Now() > deadline) return lock;
    absl::SleepFor(absl::Milliseconds(20));
  }
}

absl::StatusOr<IntList> SizesOfLoad(const SizedModel& model, const v1::ModelTrial::Load& load) {
  IntList sizes = model.usual_sizes;
  if (load.sizes_size() > std::ssize(sizes)) return Invalid("the load has more sizes than the model has open axes");
  for (int axis = 0; axis < load.sizes_size(); ++axis) {
    sizes[axis] = load.sizes(axis);
    if (!model.axes[axis].Allows(sizes[axis])) return Invalid("the model does not take the load's sizes");
  }
  return sizes;
}

// Linux would let the instances allocate more than there is, and then end some process.
absl::Status CheckCrowdFits(const LoadedModel& model, const IntList& sizes, int instances) {
  auto bytes = static_cast<double>(model.WorkspaceBytesAt(sizes));
  if (bytes == 0) return Invalid("the model does not take the load's sizes");
  for (const SizedModel::Side side : {&Graph::inputs, &Graph::outputs}) {
    for (const TensorType& type : model.sized().TypesAt(side, sizes))
      bytes += type.shape.known() ? static_cast<double>(type.bytes().known_value()) : 0;
  }
  const int64_t memory =
      std::min(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), ContainersMemory().value_or(INT64_MAX));
  if (bytes * instances <= static_cast<double>(memory) / 2) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(Count(instances, "instance"), " of ",
                                                   static_cast<int64_t>(bytes) >> 20,
                                                   " MiB would take over half of the machine's memory"));
}

}  // namespace

absl::Status LoadTrials::BuildUnlessKept(v1::ModelTrial trial, const Target& target, int threads) {
  trial.clear_load();
  const std::string digest = Sha256(absl::StrCat(target.name, " ", threads, " ", trial.SerializeAsString()));
  if (model_ != nullptr && digest == digest_) return absl::OkStatus();
  model_.reset();
  HONE_ASSIGN_OR_RETURN(const MadeUpModel made_up, ReadModelTrial(trial, target, threads));
  const BuildOptions build = {{target}, {.name = "model", .threads = threads}, made_up.weight_room};
  HONE_ASSIGN_OR_RETURN(BuildPlan plan, PlanBuild(made_up.model, ScheduleBook(made_up.records), build));
  HONE_ASSIGN_OR_RETURN(LoadedModel model, LoadedModel::Load(std::move(plan), build.object));
  model_ = std::make_shared<LoadedModel>(std::move(model));
  digest_ = digest;
  return absl::OkStatus();
}

absl::StatusOr<v1::LoadTime> LoadTrials::Time(const v1::ModelTrial& trial, const Target& target, int threads) {
  const v1::ModelTrial::Load& load = trial.load();
  const v1::LoadSetting& setting = load.setting();
  if (setting.instances() < 1 || setting.instances() > runtime::kMaxThreads || setting.batch() < 1)
    return Invalid("the load's instances or batch are out of range");
  const FileDescriptor turn = AwaitTurnOnThisHost();
  HONE_RETURN_IF_ERROR(BuildUnlessKept(trial, target, threads));
  HONE_ASSIGN_OR_RETURN(const IntList sizes, SizesOfLoad(model_->sized(), load));
  HONE_RETURN_IF_ERROR(CheckCrowdFits(*model_, sizes, setting.instances()));
  HONE_RETURN_IF_ERROR(model_->SetSizes(sizes));
  CrowdLimits limits = load.thorough() ? kThoroughLoad : kShortLoad;
  limits.hopeless_us = kHopelessShareOfTheBound * load.latency_us();
  return TimeCrowd(*model_, setting, limits);
}

v1::ModelResult LoadTrials::Run(const v1::ModelTrial& trial, const Target& target, int threads) {
  const absl::StatusOr<v1::LoadTime> time = Time(trial, target, threads);
  v1::ModelResult result;
  if (time.ok()) *result.mutable_load() = *time;
  result.set_failure(Printable(time.status().message()));
  return result;
}

}  // namespace hone
