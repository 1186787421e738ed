// The gRPC side of a server, with the standard health and reflection services.
#pragma once

#include "server/farm.h"

namespace hone {

class RpcServer {
 public:
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(Farm& farm);
  // Breaks off the calls that are left.
  virtual ~RpcServer() = default;

  virtual int port() const = 0;
  virtual void ReportNotServing() = 0;
};

}  // namespace hone
