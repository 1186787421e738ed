// The calls of hone.v1.Farm, for workers and the command line. gRPC's headers stay behind this one.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "absl/time/time.h"
#include "hone/v1/farm.pb.h"
#include "src/base/access.h"

namespace hone {

// TLS is used if a file for it is given, and for any server but one on loopback unless `insecure` is set.
struct ConnectionOptions {
  Address server;
  std::optional<std::string> token_file;
  std::optional<std::string> authority;  // Without one, the system's are trusted.
  std::optional<std::string> certificate;
  std::optional<std::string> key;
  bool insecure = false;
};

// An error that IsTransient says that the server could not be reached, and why.
class FarmConnection {
 public:
  // Reads the files, and connects only when a call is made.
  static absl::StatusOr<std::unique_ptr<FarmConnection>> Open(const ConnectionOptions& options);
  virtual ~FarmConnection() = default;

  // `upload` calls `send` for each part, which gives false once the server wants no more.
  using Send = std::function<bool(const v1::SubmitRequest&)>;
  virtual absl::StatusOr<v1::Job> Submit(const std::function<absl::Status(const Send& send)>& upload) = 0;
  // Cancelled soon after `stop`, which another thread calls, says so.
  virtual absl::Status Watch(int64_t job, const std::function<void(const v1::Job&)>& show,
                             const std::function<bool()>& stop) = 0;
  virtual absl::StatusOr<v1::ListResponse> List() = 0;
  virtual absl::StatusOr<v1::Job> Cancel(int64_t job) = 0;
  virtual absl::StatusOr<std::vector<v1::BestSchedule>> FetchBest() = 0;
  virtual absl::StatusOr<v1::WorkResponse> Work(const v1::WorkRequest& request, absl::Duration timeout) = 0;
};

// Whether the same call may succeed later.
bool IsTransient(const absl::Status& status);

// gRPC prints each failed connection, unless this is called. GRPC_VERBOSITY in the environment undoes it.
void SilenceGrpc();

}  // namespace hone
