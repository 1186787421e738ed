// Protobuf messages over the socket between a measuring child and its parent, each after its 32-bit length.
#pragma once

#include <functional>

#include "absl/time/time.h"
#include "google/protobuf/message_lite.h"
#include "src/base/status.h"

namespace hone {

// The descriptor that a child finds its end of the socket at.
inline constexpr int kChildSocket = 3;

absl::Status SendMessage(int socket, const google::protobuf::MessageLite& message);

// Unavailable if the other end has gone, DeadlineExceeded at `deadline`, Cancelled soon after `cancelled` says so.
absl::Status ReceiveMessage(int socket, google::protobuf::MessageLite& message,
                            absl::Time deadline = absl::InfiniteFuture(),
                            const std::function<bool()>& cancelled = nullptr);

}  // namespace hone
