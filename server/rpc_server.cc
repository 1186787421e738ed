#include "server/rpc_server.h"

#include <unistd.h>

#include "grpc/health/v1/health.pb.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/generic/async_generic_service.h"
#include "grpcpp/grpcpp.h"
#include "hone/v1/farm.grpc.pb.h"
#include "server/listener.h"
#include "server/service.h"

namespace hone {
namespace {

constexpr int kMaxMessageBytes = 5 << 20;
// A connection that says nothing must not hold its descriptor for long.
constexpr int kMillisecondsToShakeHands = 20'000;
constexpr int kMillisecondsToBeTurnedAway = 1'000;
constexpr absl::Duration kBetweenComplaints = absl::Minutes(1);

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> Credentials(const AccessOptions& access) {
  if (!access.certificate || !access.key) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions tls(access.client_authority
                                            ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                                            : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  auto& own = tls.pem_key_cert_pairs.emplace_back();
  HONE_ASSIGN_OR_RETURN(own.private_key, ReadPem(*access.key));
  HONE_ASSIGN_OR_RETURN(own.cert_chain, ReadPem(*access.certificate));
  if (access.client_authority) {
    HONE_ASSIGN_OR_RETURN(tls.pem_root_certs, ReadPem(*access.client_authority));
  }
  return grpc::SslServerCredentials(tls);
}

// Answers every call with the same error.
class RefusingService final : public grpc::CallbackGenericService {
 public:
  explicit RefusingService(const absl::Status& cause)
      : cause_(static_cast<grpc::StatusCode>(cause.code()), std::string(cause.message())) {}

  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* context) override {
    context->AddTrailingMetadata(kAnsweredByServer, "1");
    auto* call = new Call;
    call->Finish(cause_);
    return call;
  }

 private:
  struct Call final : grpc::ServerGenericBidiReactor {
    void OnDone() override { delete this; }
  };

  grpc::Status cause_;
};

// A gRPC server that is handed its connections.
class Endpoint {
 public:
  Endpoint() = default;
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint() {
    if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(300));
  }

  absl::Status Start(grpc::ServerBuilder& builder, const std::shared_ptr<grpc::ServerCredentials>& credentials) {
    acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, credentials);
    server_ = builder.BuildAndStart();
    return server_ != nullptr ? absl::OkStatus() : Invalid("cannot listen: the TLS key does not fit the certificate");
  }

  void Take(int listening, int connection) {
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters = {listening, connection};
    acceptor_->HandleNewConnection(&parameters);
  }

  grpc::HealthCheckServiceInterface& health() { return *server_->GetHealthCheckService(); }

 private:
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  std::unique_ptr<grpc::Server> server_;
};

class ListeningRpcServer final : public RpcServer {
 public:
  ListeningRpcServer(Farm& farm, Listener listener)
      : farm_(farm),
        service_(MakeFarmService(farm)),
        refusals_(farm.descriptors.NoRoom()),
        listener_(std::move(listener)) {}

  absl::Status Start() {
    HONE_ASSIGN_OR_RETURN(const std::shared_ptr<grpc::ServerCredentials> credentials,
                          Credentials(farm_.options.access));
    HONE_RETURN_IF_ERROR(StartRefusing(credentials));
    HONE_RETURN_IF_ERROR(StartServing(credentials));
    thread_ = std::jthread([this](const std::stop_token& stop) {
      listener_.Serve(stop, std::bind_front(&ListeningRpcServer::Take, this));
    });
    return absl::OkStatus();
  }

  int port() const override { return listener_.port(); }
  void ReportNotServing() override { serving_.health().SetServingStatus(false); }

 private:
  // It soon hangs up, so that a client which keeps trying gets a new connection, and with that the next free place.
  absl::Status StartRefusing(const std::shared_ptr<grpc::ServerCredentials>& credentials) {
    grpc::EnableDefaultHealthCheckService(false);
    grpc::ServerBuilder builder;
    for (const char* limit :
         {GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, GRPC_ARG_MAX_CONNECTION_AGE_MS, GRPC_ARG_MAX_CONNECTION_AGE_GRACE_MS})
      builder.AddChannelArgument(limit, kMillisecondsToBeTurnedAway);
    builder.RegisterCallbackGenericService(&refusals_);
    return refusing_.Start(builder, credentials);
  }

  absl::Status StartServing(const std::shared_ptr<grpc::ServerCredentials>& credentials) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::health::v1::HealthCheckRequest::descriptor();  // Links its descriptors in.
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kMillisecondsToShakeHands);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 2'000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
    builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
    // Without spare pollers, gRPC starts and ends a thread for nearly every call.
    builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 16);
    builder.RegisterService(service_.get());
    HONE_RETURN_IF_ERROR(serving_.Start(builder, credentials));
    serving_.health().SetServingStatus(v1::Farm::service_full_name(), true);
    return absl::OkStatus();
  }

  void Take(int listening, int connection) {
    const Descriptors& descriptors = farm_.descriptors;
    if (descriptors.MayServe(connection)) return serving_.Take(listening, connection);
    if (descriptors.MayAnswer(connection)) {
      refusing_.Take(listening, connection);
    } else {
      close(connection);
    }
    if (absl::Now() < next_complaint_) return;
    next_complaint_ = absl::Now() + kBetweenComplaints;
    farm_.options.notice(std::string(descriptors.NoRoom().message()));
  }

  Farm& farm_;
  std::unique_ptr<grpc::Service> service_;
  RefusingService refusals_;
  Listener listener_;
  Endpoint refusing_;
  Endpoint serving_;
  absl::Time next_complaint_;
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(Farm& farm) {
  HONE_ASSIGN_OR_RETURN(Listener listener, Listener::Open(farm.options.listen));
  auto server = std::make_unique<ListeningRpcServer>(farm, std::move(listener));
  HONE_RETURN_IF_ERROR(server->Start());
  return server;
}

}  // namespace hone
