#include "server/listing.h"

#include "server/job_records.h"
#include "src/base/text.h"

namespace hone {

v1::Job PresentJob(const JobRow& row, const absl::Status& writing) {
  v1::Job job = FromRow(row);
  if (!writing.ok() && !HasEnded(job)) {
    job.set_state(v1::Job::WAITING);
    job.set_message(absl::StrCat("waiting for the server's disk: ", Printable(writing.message())));
    job.clear_seconds_left();
  }
  return job;
}

absl::StatusOr<v1::ListResponse> ListJobs(const std::filesystem::path& path, int ended, const absl::Status& writing) {
  HONE_ASSIGN_OR_RETURN(Log log, Log::Open(path, LogAccess::kRead));
  HONE_ASSIGN_OR_RETURN(const std::vector<JobRow> rows, log.Jobs(ended));
  v1::ListResponse list;
  for (const JobRow& row : rows) {
    v1::Job job = PresentJob(row, writing);
    for (v1::Job::Lane& lane : *job.mutable_lanes()) lane.clear_tasks();
    if (job.options().has_capacity()) job.mutable_options()->mutable_capacity()->clear_prices();
    *list.add_jobs() = std::move(job);
  }
  return list;
}

absl::StatusOr<v1::ListResponse> ListFarm(Farm& farm, int ended) {
  HONE_ASSIGN_OR_RETURN(v1::ListResponse list, ListJobs(farm.options.log, ended, farm.writer.status()));
  for (v1::WorkerStatus& status : farm.dispatcher.Statuses()) *list.add_workers() = std::move(status);
  return list;
}

}  // namespace hone
