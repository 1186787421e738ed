// Who may do what.
#pragma once

#include <optional>

#include "src/base/access.h"

namespace hone {

// Names of files, as the flags give them.
struct AccessOptions {
  std::optional<std::string> token_file;
  std::optional<std::string> worker_token_file;
  std::optional<std::string> certificate;
  std::optional<std::string> key;
  std::optional<std::string> client_authority;  // Turns on mutual TLS.
  bool insecure = false;
};

class Gate {
 public:
  enum Role : uint8_t { kWorker, kClient };

  static absl::StatusOr<Gate> Open(const AccessOptions& options);

  // Whether the server may listen there.
  absl::Status CheckAddress(const Address& address) const;
  // `authorization` is the header's value, or empty. A client's token also serves a worker.
  absl::Status Admit(absl::string_view authorization, Role role) const;
  // Without a token, any web page could reach a server on loopback by pointing its own name there. `host` is the
  // header.
  absl::Status CheckHost(const Address& listening, const std::string& host) const;

 private:
  AccessOptions options_;
  // Digests, which have one length and so can be compared in constant time.
  std::optional<std::string> client_;
  std::optional<std::string> worker_;
};

}  // namespace hone
