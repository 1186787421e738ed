// Jobs and workers.
#include "absl/strings/ascii.h"
#include "nlohmann/json.hpp"
#include "server/dashboard/views.h"

namespace hone::dashboard {
namespace {

template <typename Repeated>
Json ListJson(const Repeated& values) {
  return std::vector<typename Repeated::value_type>(values.begin(), values.end());
}

}  // namespace

Json JobJson(const v1::Job& job) {
  Json lanes = Json::array();
  for (const v1::Job::Lane& lane : job.lanes()) {
    lanes.push_back({{"cpu", lane.cpu()},
                     {"threads", lane.threads()},
                     {"measured_on", lane.measured_on()},
                     {"workers", lane.workers()},
                     {"seconds", lane.seconds()},
                     {"trials", lane.trials()},
                     {"default_us", lane.default_us()},
                     {"best_us", lane.best_us()}});
  }
  return {{"id", job.id()},
          {"state", absl::AsciiStrToLower(v1::Job::State_Name(job.state()))},
          {"models", ListJson(job.models())},
          {"submitted", job.submitted()},
          {"progress", job.progress()},
          {"seconds_left", job.has_seconds_left() ? Json(job.seconds_left()) : Json()},
          {"trials", job.trials()},
          {"message", job.message()},
          {"lanes", lanes}};
}

Json WorkerJson(const v1::WorkerStatus& status) {
  const v1::Worker& worker = status.worker();
  Json cpus = Json::array();
  for (const v1::Worker::Target& target : worker.targets()) cpus.push_back(target.cpu());
  return {{"name", worker.name()},
          {"host", worker.machine().host()},
          {"cpus", cpus},
          {"measured_on", worker.machine().cpu()},
          {"features", ListJson(worker.features())},
          {"threads", worker.threads()},
          {"pinned_to", ListJson(worker.pinned_to())},
          {"version", worker.hone_version()},
          {"probe_us", status.probe().median_us()},
          {"noise", status.probe().noise()},
          {"results", status.results()},
          {"results_per_second", status.results_per_second()},
          {"leases", status.leases()},
          {"set_aside", status.set_aside()}};
}

Json FarmView(const v1::ListResponse& farm, bool live, const Page& workers) {
  const std::vector<v1::WorkerStatus> all(farm.workers().begin(), farm.workers().end());
  Json view = workers.Describe(all.size());
  view.update({{"live", live}, {"jobs", Json::array()}, {"workers", Json::array()}});
  for (const v1::Job& job : farm.jobs()) view["jobs"].push_back(JobJson(job));
  for (const v1::WorkerStatus& status : workers.Of(all)) view["workers"].push_back(WorkerJson(status));
  return view;
}

}  // namespace hone::dashboard
