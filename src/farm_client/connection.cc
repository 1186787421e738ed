#include "src/farm_client/connection.h"

#include <cstdlib>
#include <thread>

#include "absl/strings/match.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "grpcpp/grpcpp.h"
#include "hone/v1/farm.grpc.pb.h"
#include "src/base/text.h"

namespace hone {
namespace {

constexpr absl::Duration kUsualTimeout = absl::Seconds(60);

bool UsesTls(const ConnectionOptions& options) {
  return options.authority || options.certificate || (!options.server.is_loopback() && !options.insecure);
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> Credentials(const ConnectionOptions& options) {
  if (options.certificate.has_value() != options.key.has_value())
    return Invalid("--tls-cert and --tls-key go together");
  if (!UsesTls(options)) return grpc::InsecureChannelCredentials();
  grpc::SslCredentialsOptions tls;
  for (const auto& [file, text] : {std::pair(options.authority, &tls.pem_root_certs),
                                   {options.certificate, &tls.pem_cert_chain},
                                   {options.key, &tls.pem_private_key}}) {
    if (!file) continue;
    HONE_ASSIGN_OR_RETURN(*text, ReadPem(*file));
  }
  return grpc::SslCredentials(tls);
}

grpc::ChannelArguments Arguments() {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);  // gRPC would use http_proxy even for loopback.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 200);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 5'000);
  // Finds out about a connection that was cut without a word.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetMaxReceiveMessageSize(256 << 20);
  return arguments;
}

// A server that hangs up cannot say why, so this names each cause.
std::string AdviceOnHangingUp(const ConnectionOptions& options) {
  const char* on_tls = UsesTls(options)
                           ? ", with a certificate for that name from --tls-ca; that --tls-cert is given if it wants "
                             "one; or give --insecure if it has no TLS"
                           : ", and give --tls-ca if it has TLS";
  return absl::StrCat(on_tls, ". If the server reports no room for more connections, raise its limit on open files");
}

class Connection final : public FarmConnection {
 public:
  Connection(ConnectionOptions options, std::string token, const std::shared_ptr<grpc::ChannelCredentials>& credentials)
      : options_(std::move(options)),
        token_(std::move(token)),
        stub_(v1::Farm::NewStub(
            grpc::CreateCustomChannel("dns:///" + options_.server.ToString(), credentials, Arguments()))) {}

  absl::StatusOr<v1::Job> Submit(const std::function<absl::Status(const Send&)>& upload) override {
    const auto context = MakeContext(absl::InfiniteDuration());
    v1::Job job;
    const auto writer = stub_->Submit(context.get(), &job);
    const absl::Status uploaded = upload([&](const v1::SubmitRequest& part) { return writer->Write(part); });
    if (!uploaded.ok()) context->TryCancel();
    if (uploaded.ok()) writer->WritesDone();
    const absl::Status answer = Explain(*context, writer->Finish());
    HONE_RETURN_IF_ERROR(uploaded);
    HONE_RETURN_IF_ERROR(answer);
    return job;
  }

  absl::Status Watch(int64_t job, const std::function<void(const v1::Job&)>& show,
                     const std::function<bool()>& stop) override {
    const auto context = MakeContext(absl::InfiniteDuration());
    absl::Notification ended;
    std::thread stopper([&] {
      while (!ended.WaitForNotificationWithTimeout(absl::Milliseconds(50))) {
        if (stop()) context->TryCancel();
      }
    });
    const auto reader = stub_->Watch(context.get(), Id(job));
    for (v1::Job state; reader->Read(&state);) show(state);
    ended.Notify();
    stopper.join();
    return Explain(*context, reader->Finish());
  }

  absl::StatusOr<v1::ListResponse> List() override {
    return Call(&v1::Farm::Stub::List, v1::ListRequest(), kUsualTimeout);
  }
  absl::StatusOr<v1::Job> Cancel(int64_t job) override { return Call(&v1::Farm::Stub::Cancel, Id(job), kUsualTimeout); }
  absl::StatusOr<v1::WorkResponse> Work(const v1::WorkRequest& request, absl::Duration timeout) override {
    return Call(&v1::Farm::Stub::Work, request, timeout);
  }

  absl::StatusOr<std::vector<v1::BestSchedule>> FetchBest() override {
    const auto context = MakeContext(kUsualTimeout);
    const auto reader = stub_->FetchBest(context.get(), {});
    std::vector<v1::BestSchedule> all;
    for (v1::BestSchedule best; reader->Read(&best);) all.push_back(best);
    HONE_RETURN_IF_ERROR(Explain(*context, reader->Finish()));
    return all;
  }

 private:
  static v1::JobId Id(int64_t job) {
    v1::JobId id;
    id.set_id(job);
    return id;
  }

  std::unique_ptr<grpc::ClientContext> MakeContext(absl::Duration timeout) const {
    auto context = std::make_unique<grpc::ClientContext>();
    if (!token_.empty()) context->AddMetadata("authorization", "Bearer " + token_);
    if (timeout != absl::InfiniteDuration()) context->set_deadline(absl::ToChronoTime(absl::Now() + timeout));
    return context;
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (v1::Farm::Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                                const Request& request, absl::Duration timeout) {
    Response response;
    const auto context = MakeContext(timeout);
    HONE_RETURN_IF_ERROR(Explain(*context, (stub_.get()->*method)(context.get(), request, &response)));
    return response;
  }

  absl::Status Explain(const grpc::ClientContext& context, const grpc::Status& from_grpc) {
    has_worked_ = has_worked_ || from_grpc.ok();
    const absl::Status status(static_cast<absl::StatusCode>(from_grpc.error_code()), from_grpc.error_message());
    const std::string server = options_.server.ToString();
    if (absl::IsUnimplemented(status) && status.message().empty())
      return absl::UnimplementedError(server + " is no hone server, or one too old for this call");
    if (!IsTransient(status) || context.GetServerTrailingMetadata().contains(kAnsweredByServer)) return status;
    const bool nobody_there =
        absl::StrContains(status.message(), "refused") || absl::StrContains(status.message(), "DNS");
    return absl::UnavailableError(absl::StrCat(
        "cannot reach the server at ", server, " (", Printable(status.message().substr(0, 300)),
        "). Check that `hone serve` runs there", nobody_there || has_worked_ ? "" : AdviceOnHangingUp(options_)));
  }

  ConnectionOptions options_;
  std::string token_;
  bool has_worked_ = false;
  std::unique_ptr<v1::Farm::Stub> stub_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<FarmConnection>> FarmConnection::Open(const ConnectionOptions& options) {
  HONE_ASSIGN_OR_RETURN(const std::shared_ptr<grpc::ChannelCredentials> credentials, Credentials(options));
  HONE_ASSIGN_OR_RETURN(const std::string token, options.token_file ? ReadToken(*options.token_file) : std::string());
  return std::make_unique<Connection>(options, token, credentials);
}

bool IsTransient(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) || absl::IsCancelled(status) ||
         absl::IsUnknown(status) || absl::IsInternal(status);
}

void SilenceGrpc() { setenv("GRPC_VERBOSITY", "NONE", /*replace=*/0); }

}  // namespace hone
