#include "server/gate.h"

#include <openssl/crypto.h>

#include "absl/strings/match.h"
#include "src/base/text.h"

namespace hone {

absl::StatusOr<Gate> Gate::Open(const AccessOptions& options) {
  if (options.certificate.has_value() != options.key.has_value())
    return Invalid("--tls-cert and --tls-key go together");
  if (options.client_authority && !options.certificate)
    return Invalid("--tls-client-ca needs --tls-cert and --tls-key");
  if (options.worker_token_file && !options.token_file)
    return Invalid("--worker-token-file needs --token-file, for clients");
  Gate gate;
  gate.options_ = options;
  for (const auto& [file, digest] :
       {std::pair(options.token_file, &gate.client_), {options.worker_token_file, &gate.worker_}}) {
    if (!file) continue;
    HONE_ASSIGN_OR_RETURN(const std::string token, ReadToken(*file));
    *digest = Sha256(token);
  }
  if (gate.worker_ && gate.worker_ == gate.client_) return Invalid("the workers' token must differ from the clients'");
  return gate;
}

absl::Status Gate::CheckAddress(const Address& address) const {
  if (address.is_loopback() || options_.insecure || (options_.certificate && client_)) return absl::OkStatus();
  return Invalid("other machines can reach ", address.ToString(), ", so it needs ",
                 options_.certificate ? "" : "--tls-cert and --tls-key",
                 options_.certificate || client_ ? "" : ", and ", client_ ? "" : "--token-file",
                 ". On a network that you trust, --insecure does without");
}

absl::Status Gate::CheckHost(const Address& listening, const std::string& host) const {
  if (client_ || !listening.is_loopback()) return absl::OkStatus();
  const bool has_port = host.find(':', host.starts_with('[') ? host.find(']') : 0) != std::string::npos;
  const absl::StatusOr<Address> named = ParseAddress(has_port ? host : host + ":80");
  if (named.ok() && named->is_loopback()) return absl::OkStatus();
  return absl::PermissionDeniedError(
      "without --token-file, the server answers only to localhost and loopback addresses");
}

absl::Status Gate::Admit(absl::string_view authorization, Role role) const {
  constexpr absl::string_view kScheme = "Bearer ";
  if (!client_) return absl::OkStatus();
  if (!absl::StartsWithIgnoreCase(authorization, kScheme))
    return absl::UnauthenticatedError("the server needs a token; give it with --token-file");
  const std::string digest = Sha256(authorization.substr(kScheme.size()));
  const auto is = [&](const std::optional<std::string>& known) {
    return known && CRYPTO_memcmp(known->data(), digest.data(), digest.size()) == 0;
  };
  if (is(client_) || (role == kWorker && is(worker_))) return absl::OkStatus();
  return is(worker_) ? absl::PermissionDeniedError("a worker's token can only take work; use the clients' token")
                     : absl::UnauthenticatedError("the token is wrong; give --token-file the file that the server has");
}

}  // namespace hone
