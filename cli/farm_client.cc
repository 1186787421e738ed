#include "cli/farm_client.h"

#include <fstream>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "cli/interrupts.h"
#include "cli/loading.h"
#include "cli/model_timing.h"
#include "cli/progress.h"
#include "cli/tuning_report.h"
#include "cli/values.h"
#include "nlohmann/json.hpp"
#include "src/base/files.h"
#include "src/base/text.h"
#include "src/import/import.h"
#include "src/log/wire.h"
#include "src/target/cpus.h"

namespace hone::cli {
namespace {

constexpr size_t kPartBytes = 1 << 20;

absl::StatusOr<v1::JobOptions> OptionsFrom(const Flags& flags) {
  v1::JobOptions options;
  if (flags.cpus_given) {
    HONE_ASSIGN_OR_RETURN(const std::vector<Target> targets, ResolveCpus(flags.cpus));
    for (const Target& target : targets) options.add_cpus(target.name);
  }
  options.mutable_threads()->Add(flags.thread_counts.begin(), flags.thread_counts.end());
  if (flags.budget) options.set_budget_seconds(absl::ToDoubleSeconds(*flags.budget));
  if (flags.trials) options.set_trials(*flags.trials);
  options.set_search(flags.search == "random" ? v1::JobOptions::RANDOM : v1::JobOptions::MODEL);
  options.set_seed(flags.seed);
  for (const auto& [name, shape] : flags.shapes)
    (*options.mutable_shapes())[name].mutable_sizes()->Add(shape.begin(), shape.end());
  return options;
}

// `part` names the file. It stops early if the server has heard enough, and the server then says why.
void SendStream(std::istream& stream, v1::SubmitRequest part, const FarmConnection::Send& send) {
  do {
    std::string& data = *part.mutable_data();
    data.resize(kPartBytes);
    data.resize(stream.read(data.data(), kPartBytes).gcount());
    if (!send(part)) return;
    part.clear_starts();
  } while (stream.good());
}

absl::Status SendModel(const std::filesystem::path& path, const FarmConnection::Send& send) {
  HONE_ASSIGN_OR_RETURN(std::string bytes, ReadFile(path));
  const std::vector<std::filesystem::path> external = ExternalDataFiles(bytes);
  v1::SubmitRequest part;
  part.set_model(Printable(path.filename().string()));
  std::istringstream model(std::move(bytes));
  SendStream(model, part, send);
  for (const std::filesystem::path& name : external) {
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(path.parent_path() / name, ignored))
      continue;  // The server says what is missing.
    std::ifstream file(path.parent_path() / name, std::ios::binary);
    part.set_external_data(name.string());
    if (file.good()) SendStream(file, part, send);
    if (!file.eof() && !file.good()) return ErrnoError("cannot read '" + Printable(name.string()) + "'");
  }
  return absl::OkStatus();
}

absl::StatusOr<TuningReport> ReportOf(const v1::Job& job) {
  TuningReport report = {.ending = TuningReport::kNothingToGain, .trials = job.trials()};
  for (const v1::Job::Lane& lane : job.lanes()) {
    HONE_ASSIGN_OR_RETURN(const Target target, TargetNamed(lane.cpu()));
    if (lane.peak_macs_per_second() > 0) report.peaks[lane.cpu()] = lane.peak_macs_per_second();
    for (const auto& [outcome, count] : lane.failures()) report.failures[outcome] += count;
    if (lane.ending() == v1::Job::Lane::BUDGET) report.ending = TuningReport::kOutOfTime;
    if (lane.ending() == v1::Job::Lane::TRIALS && report.ending != TuningReport::kOutOfTime)
      report.ending = TuningReport::kOutOfTrials;
    for (const v1::Job::TaskResult& result : lane.tasks()) {
      HONE_ASSIGN_OR_RETURN(const Task task, ParseKey(result.key()));
      report.tasks.push_back({{task, target, result.count(), lane.threads()},
                              result.has_best() ? std::optional(FromWire(result.best())) : std::nullopt,
                              result.failure(),
                              result.trials()});
    }
  }
  if (job.state() == v1::Job::CANCELLED) report.ending = TuningReport::kInterrupted;
  return report;
}

ProgressFigures FiguresOf(const v1::Job& job) {
  ProgressFigures figures = {.done = job.progress(), .trials = job.trials()};
  if (job.has_seconds_left()) figures.seconds_left = job.seconds_left();
  for (const v1::Job::Lane& lane : job.lanes()) {
    figures.default_us += lane.default_us();
    figures.best_us += lane.best_us();
  }
  return figures;
}

absl::StatusOr<v1::Job> WatchToTheEnd(FarmConnection& connection, int64_t id, const Flags& flags) {
  const Interrupts interrupts;
  Progress progress;
  std::optional<v1::Job> last;
  std::string said;
  const auto say = [&](const std::string& message) {
    if (std::exchange(said, message) != message && !message.empty()) progress.Say(message);
  };
  const auto show = [&](const v1::Job& job) {
    if (job.state() == v1::Job::WAITING || job.state() == v1::Job::RUNNING) say(Printable(job.message()));
    if (job.state() == v1::Job::RUNNING) progress.Show(FiguresOf(job));
    for (int i = last ? last->notices_size() : 0; i < job.notices_size(); ++i) progress.Say(Printable(job.notices(i)));
    last = job;
  };
  for (;; absl::SleepFor(absl::Milliseconds(300))) {
    const absl::Status status = connection.Watch(id, show, Interrupts::Happened);
    if (status.ok() && last) return *last;
    if (Interrupts::Happened()) {
      return absl::CancelledError(absl::StrCat("interrupted. The job goes on:\n  hone jobs watch ", id,
                                               ServerFlags(flags), "\n  hone jobs cancel ", id, ServerFlags(flags)));
    }
    if (!IsTransient(status) || !last) return status.ok() ? absl::UnavailableError("the server sent no job") : status;
    say("lost the server; the job goes on when it is back");
  }
}

TimingStore StoreOn(FarmConnection& connection, const Flags& flags) {
  const auto find = [&connection](const ModelSlot& slot) -> absl::StatusOr<std::optional<ModelTime>> {
    const absl::StatusOr<v1::ModelTime> found = connection.FindModelTime(ToWire(slot));
    if (absl::IsNotFound(found.status())) return std::nullopt;
    HONE_RETURN_IF_ERROR(found.status());
    return FromWire(*found);
  };
  const auto add = [&connection](const ModelTime& time, const std::vector<Demotion>& demotions) {
    v1::AddModelTimeRequest request;
    *request.mutable_time() = ToWire(time);
    *request.mutable_machine() = DescribeThisMachine();
    request.set_llvm_version(LlvmVersion());
    for (const Demotion& demotion : demotions) {
      v1::AddModelTimeRequest::Loser& loser = *request.add_losers();
      loser.set_task(demotion.slot.task);
      *loser.mutable_schedule() = demotion.schedule;
      loser.set_relative(demotion.relative);
    }
    return connection.AddModelTime(request);
  };
  return {[&flags] { return FetchBestRecords(flags); }, find, add};
}

// The server has passed on the importer's notices already.
absl::Status TimeSubmittedModels(FarmConnection& connection, const Flags& flags, TuningReport& report) {
  const auto runs_here = [](const TaskReport& task) { return HostRuns(task.task.target); };
  if (flags.no_model_timing || std::ranges::none_of(report.tasks, runs_here)) return absl::OkStatus();
  std::vector<ModelToTime> models;
  for (const std::string& path : flags.models) {
    HONE_ASSIGN_OR_RETURN(ImportedModel imported, ImportModelFile(path, ImportOptionsFrom(flags)));
    HONE_ASSIGN_OR_RETURN(const TunableModel model, FindTunableTasks(imported, path, NativeTarget().activations()));
    models.push_back({std::move(imported), model});
  }
  return TimeModels(models, StoreOn(connection, flags), absl::InfiniteFuture(), report);
}

}  // namespace

absl::StatusOr<std::unique_ptr<FarmConnection>> Connect(const Flags& flags) {
  SilenceGrpc();
  // Not by CLI11, which would apply a client's variables to `hone serve` as well.
  const auto or_variable = [&](const std::optional<std::string>& flag, const char* name) {
    const char* value = flags.insecure && absl::StartsWith(name, "HONE_TLS") ? nullptr : std::getenv(name);
    return flag || value == nullptr || *value == 0 ? flag : value;
  };
  return FarmConnection::Open({flags.server.value_or(*ParseAddress(kDefaultFarmAddress)),
                               or_variable(flags.token_file, "HONE_TOKEN_FILE"),
                               or_variable(flags.tls_ca, "HONE_TLS_CA"), or_variable(flags.tls_cert, "HONE_TLS_CERT"),
                               or_variable(flags.tls_key, "HONE_TLS_KEY"), flags.insecure});
}

std::string ServerFlags(const Flags& flags) {
  if (!flags.server) return "";
  std::string text = " --server " + ShellWord(flags.server->ToString());
  for (const auto& [flag, file] : {std::pair("--token-file", flags.token_file),
                                   {"--tls-ca", flags.tls_ca},
                                   {"--tls-cert", flags.tls_cert},
                                   {"--tls-key", flags.tls_key}}) {
    if (file) absl::StrAppend(&text, " ", flag, " ", ShellWord(*file));
  }
  return text + (flags.insecure ? " --insecure" : "");
}

std::string CpusOf(const v1::Worker& worker) {
  return absl::StrJoin(worker.targets(), ",",
                       [](std::string* out, const auto& target) { *out += Printable(target.cpu()); });
}

absl::StatusOr<std::vector<BestRecord>> FetchBestRecords(const Flags& flags) {
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<FarmConnection> connection, Connect(flags));
  HONE_ASSIGN_OR_RETURN(const std::vector<v1::BestSchedule> fetched, connection->FetchBest());
  std::vector<BestRecord> records;
  for (const v1::BestSchedule& best : fetched) {
    // Without the knob it would be another schedule, which nobody has timed.
    if (!Schedule::GetReflection()->GetUnknownFields(best.schedule()).empty())
      return absl::FailedPreconditionError("the server's schedules have a knob from a newer hone; upgrade this one");
    records.push_back(FromWire(best));
  }
  return records;
}

absl::Status FollowJob(FarmConnection& connection, int64_t id, const Flags& flags) {
  HONE_ASSIGN_OR_RETURN(const v1::Job job, WatchToTheEnd(connection, id, flags));
  HONE_ASSIGN_OR_RETURN(TuningReport report, ReportOf(job));
  const absl::Status timed =
      job.state() == v1::Job::DONE ? TimeSubmittedModels(connection, flags, report) : absl::OkStatus();
  double seconds = 0;
  for (const v1::Job::Lane& lane : job.lanes()) seconds = std::max(seconds, lane.seconds());
  PrintTuningReport(report, seconds, "the server's log", flags.json, id);
  if (job.state() == v1::Job::DONE) return timed;
  return absl::AbortedError(job.state() == v1::Job::CANCELLED
                                ? absl::StrCat("job ", id, " was cancelled")
                                : absl::StrCat("job ", id, " failed: ", Printable(job.message())));
}

absl::Status TuneOnFarm(const Flags& flags) {
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<FarmConnection> connection, Connect(flags));
  v1::SubmitRequest first;
  HONE_ASSIGN_OR_RETURN(*first.mutable_options(), OptionsFrom(flags));
  HONE_ASSIGN_OR_RETURN(const v1::Job job, connection->Submit([&](const FarmConnection::Send& send) -> absl::Status {
    send(first);
    for (const std::string& path : flags.models) HONE_RETURN_IF_ERROR(SendModel(path, send));
    return absl::OkStatus();
  }));
  if (flags.detach) {
    for (const std::string& notice : job.notices()) Notice(Printable(notice));
    flags.json ? PrintJson({{"job", job.id()}})
               : Print(absl::StrCat("Submitted job ", job.id(), ". `hone jobs watch ", job.id(), ServerFlags(flags),
                                    "` follows it.\n"));
    return absl::OkStatus();
  }
  Notice(absl::StrCat("submitted job ", job.id(), "; it goes on if this command ends"));
  return FollowJob(*connection, job.id(), flags);
}

}  // namespace hone::cli
