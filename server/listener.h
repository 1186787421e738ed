// Accepts connections for gRPC, whose own listener gives up for good when descriptors run out.
#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "src/base/access.h"
#include "src/base/files.h"

namespace hone {

class Listener {
 public:
  // On every address that the host stands for. "0.0.0.0" and "::" each stand for both.
  static absl::StatusOr<Listener> Open(const Address& address);

  int port() const { return port_; }

  // Until `stop`. `take` gets the listening socket and a new connection, which it then owns.
  void Serve(const std::stop_token& stop, const std::function<void(int listening, int connection)>& take) const;

 private:
  std::vector<FileDescriptor> sockets_;
  int port_ = 0;
};

}  // namespace hone
