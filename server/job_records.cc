#include "server/job_records.h"

#include <set>

#include "absl/time/clock.h"
#include "src/kernels/cpu/cpus.h"
#include "src/runtime/pool.h"
#include "tuner/tuner.h"

namespace hone {
namespace {

constexpr int kMaxLanes = 64;

absl::StatusOr<v1::JobOptions> CompleteForCapacity(v1::JobOptions options) {
  if (options.threads_size() > 1 || options.threads(0) != 1 || options.budget_seconds() > 0 || options.has_trials())
    return Invalid("a job for capacity has no threads, budget or trials");
  HONE_ASSIGN_OR_RETURN(*options.mutable_capacity(), CompleteQuestion(options.capacity()));
  for (v1::Price& price : *options.mutable_capacity()->mutable_prices()) {
    HONE_ASSIGN_OR_RETURN(const Target target, TargetNamed(price.cpu()));
    price.set_cpu(target.name);
  }
  return options;
}

}  // namespace

JobRow ToRow(const v1::Job& job) { return {job.id(), HasEnded(job), job.SerializeAsString()}; }

v1::Job DamagedJob(int64_t id) {
  v1::Job job;
  job.set_id(id);
  job.set_state(v1::Job::FAILED);
  job.set_message("its record in the log is damaged. Its trials are kept; submit it again");
  return job;
}

v1::Job FromRow(const JobRow& row) {
  v1::Job job;
  if (!job.ParseFromString(row.status)) return DamagedJob(row.id);
  job.set_id(row.id);
  return job;
}

absl::StatusOr<v1::JobOptions> CompleteOptions(v1::JobOptions options) {
  std::set<std::string> cpus;
  for (const std::string& name : options.cpus()) {
    HONE_ASSIGN_OR_RETURN(const Target target, TargetNamed(name));
    cpus.insert(target.name);
  }
  std::set<int32_t> threads(options.threads().begin(), options.threads().end());
  if (threads.empty()) threads = {1};
  if (*threads.begin() < 1 || *threads.rbegin() > runtime::kMaxThreads)
    return Invalid("threads must be from 1 to ", runtime::kMaxThreads);
  if (std::max<size_t>(cpus.size(), 1) * threads.size() > kMaxLanes)
    return Invalid("a job takes at most ", kMaxLanes, " pairs of a CPU and a thread count");
  if (!(options.budget_seconds() >= 0) || options.trials() < 0)
    return Invalid("the budget and the trials cannot be negative");
  if (!v1::JobOptions::Search_IsValid(options.search())) return Invalid("the search is unknown to this server");
  for (const auto& [key, word] : options.outliers()) HONE_RETURN_IF_ERROR(ParseValueClass(word).status());
  options.mutable_cpus()->Assign(cpus.begin(), cpus.end());
  options.mutable_threads()->Assign(threads.begin(), threads.end());
  if (options.has_capacity()) return CompleteForCapacity(std::move(options));
  if (options.budget_seconds() == 0 && !options.has_trials())
    options.set_budget_seconds(absl::ToDoubleSeconds(kDefaultBudget));
  return options;
}

absl::StatusOr<v1::Job> StoreNewJob(const v1::JobSpec& spec, Log& log) {
  v1::Job job;
  *job.mutable_options() = spec.options();
  job.set_submitted(absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch()));
  for (const v1::ModelTasks& model : spec.models()) {
    job.add_models(model.name());
    job.mutable_notices()->MergeFrom(model.notices());
  }
  HONE_ASSIGN_OR_RETURN(const int64_t id, log.AddJob(spec.SerializeAsString(), job.SerializeAsString()));
  job.set_id(id);
  return job;
}

}  // namespace hone
