#include "server/service.h"

#include <semaphore>

#include "grpcpp/grpcpp.h"
#include "hone/v1/farm.grpc.pb.h"
#include "server/dashboard/api.h"
#include "server/extraction.h"
#include "server/job_records.h"
#include "server/listing.h"
#include "src/base/files.h"
#include "src/records/wire.h"

namespace hone {
namespace {

constexpr absl::Duration kWaitForWork = absl::Seconds(1);
constexpr absl::Duration kBetweenLooks = absl::Milliseconds(100);
constexpr absl::Duration kWaitForCancelling = absl::Seconds(10);
constexpr int kMaxUploadsAtOnce = 16;

// While others wait for its place, an upload has stalled unless it brings this much in the time that it is given.
constexpr int64_t kLeastProgressBytes = 1 << 20;

// Reads an upload, and cancels the call if it stalls, because it holds one of the few places.
class PatientReader {
 public:
  PatientReader(const grpc::ServerContext& context, grpc::ServerReader<v1::SubmitRequest>& reader,
                absl::Duration patience, const std::atomic<int>& others_waiting)
      : reader_(reader), watchdog_([this, &context, patience, &others_waiting](const std::stop_token& stop) {
          for (absl::Duration idle; !stop.stop_requested(); absl::SleepFor(kBetweenLooks / 10)) {
            idle += kBetweenLooks / 10;
            if (new_bytes_ >= (others_waiting > 0 ? kLeastProgressBytes : 1)) {
              new_bytes_ = 0;
              idle = absl::ZeroDuration();
            }
            if (idle > patience) context.TryCancel();
          }
        }) {}

  bool Read(v1::SubmitRequest& part) {
    const bool read = reader_.Read(&part);
    new_bytes_ += static_cast<int64_t>(part.ByteSizeLong());
    return read;
  }
  void Finish() { watchdog_ = {}; }

 private:
  grpc::ServerReader<v1::SubmitRequest>& reader_;
  std::atomic<int64_t> new_bytes_ = 0;
  std::jthread watchdog_;
};

class FarmService final : public v1::Farm::Service {
 public:
  explicit FarmService(Farm& farm) : farm_(farm) {}

  grpc::Status Submit(grpc::ServerContext* context, grpc::ServerReader<v1::SubmitRequest>* reader,
                      v1::Job* job) override {
    return Serve(*context, Gate::kClient, [&]() -> absl::Status {
      HONE_RETURN_IF_ERROR(TakeUploadPlace(*context));
      const absl::StatusOr<v1::JobSpec> spec = Receive(*context, *reader);
      upload_places_.release();
      HONE_RETURN_IF_ERROR(spec.status());
      HONE_ASSIGN_OR_RETURN(Log log, Log::Open(farm_.options.log, LogAccess::kModify));
      HONE_RETURN_IF_ERROR(log.SyncEachCommit());
      HONE_ASSIGN_OR_RETURN(*job, StoreNewJob(*spec, log));
      farm_.options.notice(absl::StrCat("job ", job->id(), " has been submitted"));
      farm_.planner.Add(*spec, *job);
      return absl::OkStatus();
    });
  }

  grpc::Status Watch(grpc::ServerContext* context, const v1::JobId* id, grpc::ServerWriter<v1::Job>* writer) override {
    return Serve(*context, Gate::kClient, [&] {
      return Follow(*context, id->id(), absl::InfiniteFuture(), [&](const v1::Job& job) { writer->Write(job); });
    });
  }

  grpc::Status List(grpc::ServerContext* context, const v1::ListRequest* request, v1::ListResponse* response) override {
    return Serve(*context, Gate::kClient, [&]() -> absl::Status {
      HONE_ASSIGN_OR_RETURN(
          *response, ListFarm(farm_, request->ended_jobs() > 0 ? request->ended_jobs() : dashboard::kUsualEndedJobs));
      return absl::OkStatus();
    });
  }

  grpc::Status Cancel(grpc::ServerContext* context, const v1::JobId* id, v1::Job* response) override {
    return Serve(*context, Gate::kClient, [&] {
      farm_.planner.Cancel(id->id());
      return Follow(*context, id->id(), absl::Now() + kWaitForCancelling, [&](const v1::Job& job) { *response = job; });
    });
  }

  grpc::Status FetchBest(grpc::ServerContext* context, const v1::FetchBestRequest* request,
                         grpc::ServerWriter<v1::BestSchedule>* writer) override {
    return Serve(*context, Gate::kClient, [&]() -> absl::Status {
      HONE_ASSIGN_OR_RETURN(Log log, Log::Open(farm_.options.log, LogAccess::kRead));
      HONE_ASSIGN_OR_RETURN(const std::vector<BestRecord> records, log.AllBest());
      const std::set<std::string> tasks(request->tasks().begin(), request->tasks().end());
      const auto selects = [](const auto& list, const auto& value) {
        return list.empty() || std::ranges::count(list, value) > 0;
      };
      for (const BestRecord& record : records) {
        if ((tasks.empty() || tasks.contains(record.slot.task)) && selects(request->cpus(), record.slot.target) &&
            selects(request->threads(), record.slot.threads) && !writer->Write(ToWire(record))) {
          return absl::CancelledError("");
        }
      }
      return absl::OkStatus();
    });
  }

  grpc::Status Work(grpc::ServerContext* context, const v1::WorkRequest* request, v1::WorkResponse* response) override {
    return Serve(*context, Gate::kWorker, [&]() -> absl::Status {
      HONE_ASSIGN_OR_RETURN(*response,
                            farm_.dispatcher.Exchange(*request, kWaitForWork, [&] { return context->IsCancelled(); }));
      return absl::OkStatus();
    });
  }

 private:
  grpc::Status Serve(grpc::ServerContext& context, Gate::Role role, const std::function<absl::Status()>& body) const {
    const auto header = context.client_metadata().find("authorization");
    const bool given = header != context.client_metadata().end();
    absl::Status status =
        farm_.gate.Admit(given ? absl::string_view(header->second.data(), header->second.size()) : "", role);
    if (status.ok()) status = body();
    context.AddTrailingMetadata(kAnsweredByServer, "1");
    // A status travels in a header, and a long one would be lost whole.
    return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message().substr(0, 2000))};
  }

  // Waits long enough for a stalled upload to lose its place.
  absl::Status TakeUploadPlace(const grpc::ServerContext& context) {
    if (upload_places_.try_acquire()) return absl::OkStatus();
    const absl::Time deadline = absl::Now() + 3 * farm_.options.lease;
    ++waiting_to_upload_;
    bool has_place = false;
    while (!has_place && !context.IsCancelled() && absl::Now() < deadline)
      has_place = upload_places_.try_acquire_for(absl::ToChronoMilliseconds(kBetweenLooks));
    --waiting_to_upload_;
    if (has_place) return absl::OkStatus();
    return absl::UnavailableError(
        absl::StrCat("the server is busy with ", kMaxUploadsAtOnce, " other uploads; try again later"));
  }

  absl::StatusOr<v1::JobSpec> Receive(const grpc::ServerContext& context,
                                      grpc::ServerReader<v1::SubmitRequest>& stream) {
    if (farm_.draining) return absl::UnavailableError("the server is shutting down");
    PatientReader reader(context, stream, 2 * farm_.options.lease, waiting_to_upload_);
    v1::SubmitRequest part;
    if (!reader.Read(part) || !part.has_options()) return Invalid("the first message must hold the options");
    v1::JobSpec spec;
    HONE_ASSIGN_OR_RETURN(*spec.mutable_options(), CompleteOptions(part.options()));
    Upload upload(farm_.options.uploads() / absl::StrCat(++last_upload_), farm_.options.max_upload_bytes);
    while (reader.Read(part)) HONE_RETURN_IF_ERROR(upload.Add(part));
    reader.Finish();
    HONE_ASSIGN_OR_RETURN(const std::vector<Upload::Model> models, upload.Finish());
    if (spec.options().has_capacity() && models.size() > 1) return Invalid("a job for capacity takes one model");
    const absl::MutexLock one_at_a_time(&extracting_);
    for (const Upload::Model& model : models) {
      HONE_ASSIGN_OR_RETURN(*spec.add_models(),
                            ExtractInChild(farm_.options.extractor, model, spec.options(), models.size() > 1,
                                           [&] { return context.IsCancelled(); }));
    }
    return spec;
  }

  // All watchers share one connection to the log, which takes three descriptors.
  absl::StatusOr<JobRow> ReadJob(int64_t id) {
    const absl::MutexLock lock(&watching_);
    if (!watchers_log_) {
      HONE_ASSIGN_OR_RETURN(watchers_log_, Log::Open(farm_.options.log, LogAccess::kRead));
    }
    return watchers_log_->Job(id);
  }

  // Shows each change of a job until it ends.
  absl::Status Follow(const grpc::ServerContext& context, int64_t id, absl::Time deadline,
                      const std::function<void(const v1::Job&)>& show) {
    for (std::string shown;; absl::SleepFor(kBetweenLooks)) {
      HONE_ASSIGN_OR_RETURN(const JobRow row, ReadJob(id));
      const v1::Job job = PresentJob(row, farm_.writer.status());
      if (std::string now = row.status + job.message(); now != shown) {
        show(job);
        shown = std::move(now);
      }
      if (HasEnded(job)) return absl::OkStatus();
      if (context.IsCancelled()) return absl::UnavailableError("the server is shutting down");
      if (absl::Now() > deadline)
        return absl::AbortedError(absl::StrCat(
            "job ", id, " has stopped, but a restart would resume it until the log says so. It is ", job.message()));
    }
  }

  Farm& farm_;
  absl::Mutex extracting_;
  absl::Mutex watching_;
  std::optional<Log> watchers_log_;
  std::atomic<int> waiting_to_upload_ = 0;
  std::counting_semaphore<> upload_places_{kMaxUploadsAtOnce};
  std::atomic<int64_t> last_upload_ = 0;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeFarmService(Farm& farm) { return std::make_unique<FarmService>(farm); }

}  // namespace hone
