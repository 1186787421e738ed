// Runs a server from start to finish.
#pragma once

#include "server/farm.h"

namespace hone {

// `on_listening` gets the addresses with their true ports. Once `stop` says so, the trials in flight are collected and
// stored; jobs go on when a server next starts on the same log.
absl::Status RunServer(const ServerOptions& options,
                       const std::function<void(const Address& rpc, const std::optional<Address>& http)>& on_listening,
                       const std::function<bool()>& stop);

}  // namespace hone
