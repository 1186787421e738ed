// Log's table of a server's jobs.
#include "tuner/log/log.h"

namespace hone {

absl::StatusOr<int64_t> Log::AddJob(const std::string& spec, const std::string& status) {
  return database_.Int(
      "INSERT INTO jobs (ended, status, spec) VALUES (0, CAST(? AS BLOB), CAST(? AS BLOB)) RETURNING id",
      {status, spec});
}

absl::Status Log::UpdateJob(const JobRow& job) {
  return database_.Execute("UPDATE jobs SET ended = ?, status = CAST(? AS BLOB) WHERE id = ?",
                           {int64_t{job.ended}, job.status, job.id});
}

absl::StatusOr<std::vector<JobRow>> Log::QueryJobs(const std::string& condition, const sqlite::Values& parameters) {
  return database_.Collect<std::vector<JobRow>>(
      "SELECT id, ended, status FROM jobs WHERE " + condition + " ORDER BY id", parameters,
      [](const sqlite::Row& row) { return JobRow{row.Int(0), row.Int(1) != 0, row.Text(2)}; });
}

absl::StatusOr<std::vector<JobRow>> Log::Jobs(int64_t ended) {
  return QueryJobs("NOT ended OR id IN (SELECT id FROM jobs WHERE ended ORDER BY id DESC LIMIT ?)", {ended});
}

absl::StatusOr<JobRow> Log::Job(int64_t id) {
  HONE_ASSIGN_OR_RETURN(const std::vector<JobRow> jobs, QueryJobs("id = ?", {id}));
  if (jobs.empty()) return absl::NotFoundError(absl::StrCat("there is no job ", id, "; `hone jobs` lists them"));
  return jobs.front();
}

absl::StatusOr<std::string> Log::JobSpec(int64_t id) {
  std::string spec;
  HONE_RETURN_IF_ERROR(
      database_.Query("SELECT spec FROM jobs WHERE id = ?", {id}, [&](const sqlite::Row& row) { spec = row.Text(0); }));
  return spec;
}

}  // namespace hone
