#include "cli/driver/farm_submit.h"

#include <fstream>
#include <sstream>

#include "src/base/files.h"
#include "src/base/text.h"
#include "src/kernels/cpu/cpus.h"
#include "src/model/import/onnx/external_data.h"
#include "src/records/wire_sizes.h"

namespace hone::driver {
namespace {

constexpr size_t kPartBytes = 1 << 20;

absl::StatusOr<v1::JobOptions> ToJobOptions(const TuningJob& job) {
  v1::JobOptions options;
  if (job.cpus) {
    HONE_ASSIGN_OR_RETURN(const std::vector<Target> targets, ResolveCpus(*job.cpus));
    for (const Target& target : targets) options.add_cpus(target.name);
  }
  options.mutable_threads()->Add(job.thread_counts.begin(), job.thread_counts.end());
  if (job.budget) options.set_budget_seconds(absl::ToDoubleSeconds(*job.budget));
  if (job.trials) options.set_trials(*job.trials);
  options.set_search(job.strategy == Strategy::kRandom ? v1::JobOptions::RANDOM : v1::JobOptions::MODEL);
  options.set_seed(job.seed);
  options.set_no_model_timing(!job.time_models);
  WriteSizes(job.models.sizes, options);
  for (const auto& [key, outliers] : job.outliers)
    (*options.mutable_outliers())[key] = ToString(ValueClass{.outliers = outliers});
  return options;
}

// `part` names the file. It stops early if the server has heard enough, and the server then says why.
void SendStream(std::istream& stream, v1::SubmitRequest part, const FarmConnection::Send& send) {
  do {
    std::string& data = *part.mutable_data();
    data.resize(kPartBytes);
    stream.read(data.data(), kPartBytes);
    data.resize(stream.gcount());
    if (!send(part)) return;
    part.clear_starts();
  } while (stream.good());
}

absl::Status SendModel(const std::filesystem::path& path, const FarmConnection::Send& send) {
  HONE_ASSIGN_OR_RETURN(std::string bytes, ReadModelFile(path));
  const std::vector<std::string> external = ExternalDataLocations(bytes);
  v1::SubmitRequest part;
  part.set_model(Printable(path.filename().string()));
  std::istringstream model(std::move(bytes));
  SendStream(model, part, send);
  for (const std::string& name : external) {
    if (Printable(name) != name)
      return Invalid(path.string(), ": its external data, '", Printable(name), "', need a name in UTF-8");
    const absl::StatusOr<std::filesystem::path> real = FindExternalData(path, name);
    if (absl::IsNotFound(real.status())) continue;  // The server says so, if the model needs it.
    HONE_RETURN_IF_ERROR(WithContext(real.status(), path.string()));
    std::ifstream file(*real, std::ios::binary);
    part.set_external_data(name);
    if (file.good()) SendStream(file, part, send);
    if (!file.eof() && !file.good()) return ErrnoError("cannot read '" + Printable(name) + "'");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Job> SubmitJob(FarmConnection& connection, const TuningJob& job) {
  v1::SubmitRequest first;
  HONE_ASSIGN_OR_RETURN(*first.mutable_options(), ToJobOptions(job));
  return connection.Submit([&](const FarmConnection::Send& send) -> absl::Status {
    send(first);
    for (const std::string& path : job.models.paths) HONE_RETURN_IF_ERROR(SendModel(path, send));
    return absl::OkStatus();
  });
}

absl::StatusOr<v1::Job> SubmitJob(FarmConnection& connection, const TuningJob& job, const std::string& name,
                                  const std::string& model) {
  v1::SubmitRequest first;
  HONE_ASSIGN_OR_RETURN(*first.mutable_options(), ToJobOptions(job));
  return connection.Submit([&](const FarmConnection::Send& send) {
    send(first);
    v1::SubmitRequest part;
    part.set_model(Printable(name));
    std::istringstream stream(model);
    SendStream(stream, part, send);
    return absl::OkStatus();
  });
}

absl::StatusOr<v1::Job> SubmitJob(FarmConnection& connection, const CapacityJob& job) {
  v1::SubmitRequest first;
  HONE_ASSIGN_OR_RETURN(*first.mutable_options(),
                        ToJobOptions({.models = {.sizes = job.model.sizes}, .cpus = job.cpus}));
  *first.mutable_options()->mutable_capacity() = job.question;
  return connection.Submit([&](const FarmConnection::Send& send) {
    send(first);
    return SendModel(job.model.path, send);
  });
}

}  // namespace hone::driver
