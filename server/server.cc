#include "server/server.h"

#include <fcntl.h>
#include <sys/file.h>

#include <csignal>

#include "server/http.h"
#include "server/rpc_server.h"
#include "src/base/files.h"

namespace hone {
namespace {

constexpr absl::Duration kLongestDrain = absl::Seconds(20);
constexpr absl::Duration kBetweenChecksForTheEnd = absl::Milliseconds(50);

// The lock on this folder keeps a second server off the log. SQLite's own locks would be lost with a descriptor of the
// log.
absl::StatusOr<FileDescriptor> ClaimUploads(const ServerOptions& options) {
  std::error_code ignored;
  std::filesystem::create_directory(options.uploads(), ignored);
  FileDescriptor folder(open(options.uploads().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder.valid()) return ErrnoError("cannot make the folder '" + options.uploads().string() + "'");
  if (flock(folder.get(), LOCK_EX | LOCK_NB) != 0)
    return absl::FailedPreconditionError(
        absl::StrCat("another `hone serve` has the log '", options.log.string(), "'; stop it, or give another --db"));
  for (const auto& left_over : std::filesystem::directory_iterator(options.uploads(), ignored))
    std::filesystem::remove_all(left_over, ignored);
  return folder;
}

void Drain(Farm& farm) {
  farm.options.notice("stopping; collecting the trials in flight");
  farm.draining = true;
  farm.planner.Drain();
  farm.dispatcher.SetPaused(true);
  const absl::Time deadline = absl::Now() + kLongestDrain;
  do {
    absl::SleepFor(kBetweenChecksForTheEnd);
  } while (farm.dispatcher.counters().leased > 0 && absl::Now() < deadline);
}

}  // namespace

absl::Status RunServer(const ServerOptions& options,
                       const std::function<void(const Address&, const std::optional<Address>&)>& on_listening,
                       const std::function<bool()>& stop) {
  std::signal(SIGPIPE, SIG_IGN);  // A client that hangs up is an error to handle.
  HONE_ASSIGN_OR_RETURN(const Gate gate, Gate::Open(options.access));
  HONE_RETURN_IF_ERROR(gate.CheckAddress(options.listen));
  if (options.http) HONE_RETURN_IF_ERROR(gate.CheckAddress(*options.http));
  HONE_ASSIGN_OR_RETURN(Log to_write, Log::Open(options.log, LogAccess::kCreate));
  HONE_RETURN_IF_ERROR(to_write.SyncEachCommit());
  HONE_ASSIGN_OR_RETURN(Log to_read, Log::Open(options.log, LogAccess::kRead));
  HONE_ASSIGN_OR_RETURN(const FileDescriptor claim, ClaimUploads(options));

  Dispatcher dispatcher({options.lease, options.notice});
  LogWriter writer(std::move(to_write), options.notice);
  JobPlanner planner(std::move(to_read), dispatcher, writer, options.notice);
  Farm farm = {options, gate, dispatcher, writer, planner, Descriptors::RaiseLimit()};
  HONE_RETURN_IF_ERROR(planner.Start());
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<RpcServer> rpc, RpcServer::Start(farm));
  std::unique_ptr<HttpServer> http;
  std::optional<Address> http_address = options.http;
  if (http_address) {
    HONE_ASSIGN_OR_RETURN(http, HttpServer::Start(farm, *http_address));
    http_address->port = http->port();
  }
  on_listening({options.listen.host, rpc->port()}, http_address);

  while (!stop()) absl::SleepFor(kBetweenChecksForTheEnd);
  rpc->ReportNotServing();
  Drain(farm);
  planner.Stop();
  return writer.Finish();
}

}  // namespace hone
