// The HTTP side of a server: the dashboard, its API, /metrics and /healthz, under the same TLS and tokens as the gRPC
// side.
#pragma once

#include "server/farm.h"

namespace hone {

class HttpServer {
 public:
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(Farm& farm, const Address& address);
  virtual ~HttpServer() = default;

  virtual int port() const = 0;
};

}  // namespace hone
