#include "worker/trial/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "absl/time/clock.h"

namespace hone {
namespace {

constexpr uint32_t kMaxMessageBytes = 1 << 24;

absl::Status Gone() { return absl::UnavailableError("the other process has gone"); }

absl::Status ReceiveBytes(int socket, char* bytes, size_t count, absl::Time deadline,
                          const std::function<bool()>& cancelled) {
  while (count > 0) {
    if (cancelled && cancelled()) return absl::CancelledError("interrupted");
    const absl::Duration left = deadline - absl::Now();
    pollfd waiting = {.fd = socket, .events = POLLIN};
    if (poll(&waiting, 1, static_cast<int>(std::clamp<int64_t>(absl::ToInt64Milliseconds(left), 0, 100))) <= 0) {
      if (left <= absl::ZeroDuration()) return absl::DeadlineExceededError("time is up");
      continue;
    }
    const ssize_t got = recv(socket, bytes, count, 0);
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) return Gone();
    bytes += got;
    count -= got;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SendMessage(int socket, const google::protobuf::MessageLite& message) {
  const auto size = static_cast<uint32_t>(message.ByteSizeLong());
  const std::string frame =
      std::string(reinterpret_cast<const char*>(&size), sizeof size) + message.SerializeAsString();
  for (size_t done = 0; done < frame.size();) {
    const ssize_t sent = send(socket, frame.data() + done, frame.size() - done, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return Gone();
    done += std::max<ssize_t>(sent, 0);
  }
  return absl::OkStatus();
}

absl::Status ReceiveMessage(int socket, google::protobuf::MessageLite& message, absl::Time deadline,
                            const std::function<bool()>& cancelled) {
  uint32_t size = 0;
  HONE_RETURN_IF_ERROR(ReceiveBytes(socket, reinterpret_cast<char*>(&size), sizeof size, deadline, cancelled));
  if (size > kMaxMessageBytes) return Gone();
  std::string bytes(size, 0);
  HONE_RETURN_IF_ERROR(ReceiveBytes(socket, bytes.data(), size, deadline, cancelled));
  return message.ParseFromString(bytes) ? absl::OkStatus() : Gone();
}

}  // namespace hone
