#include "server/http.h"

#include <sys/resource.h>

#include <future>
#include <list>

#include "httplib.h"
#include "server/dashboard/page.h"
#include "server/listing.h"
#include "server/metrics.h"

namespace hone {
namespace {

constexpr const char* kText = "text/plain; charset=utf-8";

// Readers get only what tuning leaves of the CPU.
constexpr int kReadersNiceness = 10;

void SetStatus(httplib::Response& response, const absl::Status& status) {
  response.status = status.ok()                        ? 200
                    : absl::IsInvalidArgument(status)  ? 400
                    : absl::IsUnauthenticated(status)  ? 401
                    : absl::IsPermissionDenied(status) ? 403
                    : absl::IsNotFound(status)         ? 404
                                                       : 503;
  if (response.status == 401) response.set_header("WWW-Authenticate", "Bearer");
}

// httplib would compress text with Brotli at its slowest, which takes half a second for the page. It leaves a
// provider's alone.
void SetBody(httplib::Response& response, std::string body, const char* type) {
  if (body.empty()) return response.set_content(body, type);
  const size_t size = body.size();
  response.set_content_provider(
      size, type, [body = std::move(body)](size_t offset, size_t length, httplib::DataSink& sink) {
        const absl::string_view part = absl::ClippedSubstr(body, offset, length);  // A client may ask for any range.
        return !part.empty() && sink.write(part.data(), part.size());
      });
}

void Reply(httplib::Response& response, const absl::StatusOr<std::string>& body, const char* type = kText) {
  SetStatus(response, body.status());
  SetBody(response, body.value_or(absl::StrCat(body.status().message(), "\n")), body.ok() ? type : kText);
}

absl::StatusOr<dashboard::Document> AskDashboard(Farm& farm, const Address& address, const httplib::Request& request) {
  HONE_RETURN_IF_ERROR(farm.gate.CheckHost(address, request.get_header_value("Host")));
  HONE_RETURN_IF_ERROR(farm.gate.Admit(request.get_header_value("Authorization"), Gate::kClient));
  const dashboard::Source source = {farm.options.log, [&farm](int ended) { return ListFarm(farm, ended); },
                                    /*live=*/true};
  // On a thread of its own, because niceness cannot be taken back, and this one also answers probes.
  return std::async(std::launch::async,
                    [&] {
                      setpriority(PRIO_PROCESS, /*who=*/0, kReadersNiceness);  // On Linux, that is this thread.
                      return dashboard::Api(source).Answer(request.matches[1],
                                                           {request.params.begin(), request.params.end()});
                    })
      .get();
}

std::unique_ptr<httplib::Server> MakeServer(const AccessOptions& access) {
  if (!access.certificate || !access.key) return std::make_unique<httplib::Server>();
  return std::make_unique<httplib::SSLServer>(access.certificate->c_str(), access.key->c_str(),
                                              access.client_authority ? access.client_authority->c_str() : nullptr);
}

// httplib's own queue has eight threads, which as many silent connections would hold while a probe waits.
class ThreadForEachConnection final : public httplib::TaskQueue {
 public:
  explicit ThreadForEachConnection(size_t most) : most_(most) {}

  // It is void in older versions of httplib, and in newer ones says whether the connection was taken.
  using Taken = decltype(std::declval<httplib::TaskQueue&>().enqueue({}));

  Taken enqueue(std::function<void()> serve) override {
    while (true) {
      running_.remove_if([](const std::future<void>& one) {
        return one.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
      });
      if (running_.size() < most_) break;
      absl::SleepFor(absl::Milliseconds(10));
    }
    running_.push_back(std::async(std::launch::async, std::move(serve)));
    return static_cast<Taken>(true);
  }

  void shutdown() override { running_.clear(); }

 private:
  size_t most_;
  std::list<std::future<void>> running_;
};

class ListeningHttpServer final : public HttpServer {
 public:
  ListeningHttpServer(Farm& farm, const Address& address) : server_(MakeServer(farm.options.access)) {
    // httplib would share the port with a second server in silence.
    server_->set_socket_options([this](socket_t socket) {
      socket_ = socket;
      const int yes = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    });
    server_->new_task_queue = [&farm] { return new ThreadForEachConnection(farm.descriptors.most_http_connections()); };
    server_->set_tcp_nodelay(true);
    server_->set_payload_max_length(0);
    server_->set_keep_alive_timeout(1);  // Stopping waits this long for idle connections.
    server_->set_default_headers(
        {{"Cache-Control", "no-store"}, {"X-Content-Type-Options", "nosniff"}, {"X-Frame-Options", "DENY"}});
    server_->Get("/", [](const httplib::Request&, httplib::Response& response) {
      Reply(response, dashboard::LivePage(), "text/html; charset=utf-8");
    });
    server_->Get("/api/(.{0,64})", [&farm, address](const httplib::Request& request, httplib::Response& response) {
      const absl::StatusOr<dashboard::Document> answer = AskDashboard(farm, address, request);
      const dashboard::Document document = answer.ok() ? *answer : dashboard::Refusal(answer.status());
      SetStatus(response, answer.status());
      SetBody(response, document.body, document.type.c_str());
    });
    server_->Get("/healthz", [&farm](const httplib::Request&, httplib::Response& response) {
      const absl::Status status = farm.draining ? absl::UnavailableError("draining") : farm.descriptors.CheckRoom();
      Reply(response, status.ok() ? absl::StatusOr<std::string>("ok\n") : status);
    });
    server_->Get("/metrics", [&farm](const httplib::Request& request, httplib::Response& response) {
      const absl::Status admitted = farm.gate.Admit(request.get_header_value("Authorization"), Gate::kClient);
      Reply(response, admitted.ok() ? RenderMetrics(farm) : admitted, "text/plain; version=0.0.4; charset=utf-8");
    });
  }
  ListeningHttpServer(const ListeningHttpServer&) = delete;
  ListeningHttpServer& operator=(const ListeningHttpServer&) = delete;
  ~ListeningHttpServer() override {
    server_->stop();
    if (thread_.joinable()) thread_.join();
  }

  absl::Status Listen(const Address& address) {
    if (!server_->is_valid()) return Invalid("the TLS key or certificates cannot be used");
    port_ = address.port == 0                                   ? server_->bind_to_any_port(address.host)
            : server_->bind_to_port(address.host, address.port) ? address.port
                                                                : -1;
    if (port_ < 0) {
      return absl::UnavailableError(absl::StrCat("cannot listen on ", address.ToString(),
                                                 ": the port is taken, or the address is not this machine's"));
    }
    listen(socket_, SOMAXCONN);  // httplib lets five connections wait, and the next would try again a second later.
    thread_ = std::thread([this] { server_->listen_after_bind(); });
    while (!server_->is_running()) absl::SleepFor(absl::Milliseconds(1));  // An earlier stop() would be lost.
    return absl::OkStatus();
  }

  int port() const override { return port_; }

 private:
  std::unique_ptr<httplib::Server> server_;
  socket_t socket_ = -1;
  int port_ = 0;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(Farm& farm, const Address& address) {
  auto server = std::make_unique<ListeningHttpServer>(farm, address);
  HONE_RETURN_IF_ERROR(server->Listen(address));
  return server;
}

}  // namespace hone
