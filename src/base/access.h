// Addresses and tokens as users give them. Nothing here touches the network.
#pragma once

#include <string>

#include "src/base/status.h"

namespace hone {

inline constexpr const char* kDefaultFarmAddress = "127.0.0.1:7711";

// Trailing metadata of each answer that hone's server makes itself. An error without it is from the connection.
inline constexpr const char* kAnsweredByServer = "hone-answered";

struct Address {
  std::string host;  // Without brackets.
  int port = 0;

  // By its spelling alone: what a name resolves to can change.
  bool is_loopback() const;
  std::string ToString() const;
};

// "HOST:PORT", or "[::1]:PORT".
absl::StatusOr<Address> ParseAddress(absl::string_view text);

// White space around the token, and a byte order mark, are no part of it.
absl::StatusOr<std::string> ReadToken(const std::string& path);

// A certificate or a key.
absl::StatusOr<std::string> ReadPem(const std::string& path);

}  // namespace hone
