#include "server/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <set>

#include "absl/time/clock.h"

namespace hone {
namespace {

constexpr int kMillisecondsBetweenLooks = 50;

in_port_t& PortOf(sockaddr* address) {
  return address->sa_family == AF_INET ? reinterpret_cast<sockaddr_in*>(address)->sin_port
                                       : reinterpret_cast<sockaddr_in6*>(address)->sin6_port;
}

// Invalid on failure, with the cause in errno. A port of 0 in `place` becomes the one that was chosen.
FileDescriptor ListenAt(addrinfo& place) {
  FileDescriptor listening(socket(place.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!listening.valid()) return listening;
  const int yes = 1;
  setsockopt(listening.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  setsockopt(listening.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  if (place.ai_family == AF_INET6) setsockopt(listening.get(), IPPROTO_IPV6, IPV6_V6ONLY, &yes, sizeof yes);
  const bool listens = bind(listening.get(), place.ai_addr, place.ai_addrlen) == 0 &&
                       listen(listening.get(), SOMAXCONN) == 0 &&
                       getsockname(listening.get(), place.ai_addr, &place.ai_addrlen) == 0;
  return listens ? std::move(listening) : FileDescriptor();
}

}  // namespace

absl::StatusOr<Listener> Listener::Open(const Address& address) {
  const auto refusal = [&](const char* cause) {
    return absl::UnavailableError(absl::StrCat("cannot listen on ", address.ToString(), ": ", cause));
  };
  const bool is_any = address.host == "0.0.0.0" || address.host == "::";
  const addrinfo wanted = {.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(is_any ? nullptr : address.host.c_str(), "0", &wanted, &first); error != 0)
    return refusal(gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> places(first, freeaddrinfo);

  Listener listener;
  listener.port_ = address.port;
  std::set<std::string> seen;  // A hosts file may list an address twice.
  for (addrinfo* place = first; place != nullptr; place = place->ai_next) {
    if (!seen.emplace(reinterpret_cast<const char*>(place->ai_addr), place->ai_addrlen).second) continue;
    PortOf(place->ai_addr) = htons(static_cast<in_port_t>(listener.port_));
    FileDescriptor listening = ListenAt(*place);
    if (!listening.valid() && errno == EADDRINUSE) return refusal("the port is taken");
    if (!listening.valid() && errno == EACCES) return refusal("this user may not take that port");
    if (!listening.valid()) continue;
    listener.port_ = ntohs(PortOf(place->ai_addr));
    listener.sockets_.push_back(std::move(listening));
  }
  if (listener.sockets_.empty()) return refusal("the address is not this machine's");
  return listener;
}

void Listener::Serve(const std::stop_token& stop, const std::function<void(int, int)>& take) const {
  std::vector<pollfd> waiting;
  waiting.reserve(sockets_.size());
  for (const FileDescriptor& listening : sockets_) waiting.push_back({.fd = listening.get(), .events = POLLIN});
  while (!stop.stop_requested()) {
    if (poll(waiting.data(), waiting.size(), kMillisecondsBetweenLooks) <= 0) continue;
    for (const pollfd& listening : waiting) {
      const int connection = accept4(listening.fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
      if (connection >= 0) {
        take(listening.fd, connection);
      } else if (errno != EAGAIN && errno != ECONNABORTED) {
        absl::SleepFor(absl::Milliseconds(kMillisecondsBetweenLooks));  // The connection waits in the kernel.
      }
    }
  }
}

}  // namespace hone
