// The running parts of a server, as its gRPC and HTTP sides see them.
#pragma once

#include "server/descriptors.h"
#include "server/gate.h"
#include "server/job_planner.h"

namespace hone {

struct ServerOptions {
  std::filesystem::path log;
  Address listen;
  std::optional<Address> http;
  AccessOptions access;
  int64_t max_upload_bytes = 0;
  absl::Duration lease;
  std::vector<std::string> extractor;  // See ExtractInChild.
  std::function<void(const std::string&)> notice;

  std::filesystem::path uploads() const {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(log, ignored).string() + "-uploads";
  }
};

struct Farm {
  const ServerOptions& options;
  const Gate& gate;
  Dispatcher& dispatcher;
  LogWriter& writer;
  JobPlanner& planner;
  Descriptors descriptors;
  std::atomic<bool> draining = false;
};

}  // namespace hone
