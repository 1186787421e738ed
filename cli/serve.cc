#include <cstdio>

#include "cli/interrupts.h"
#include "cli/options.h"
#include "cli/output.h"
#include "nlohmann/json.hpp"
#include "server/extraction.h"
#include "server/server.h"
#include "src/farm_client/connection.h"

namespace hone::cli {

absl::Status Serve(const Flags& flags) {
  SilenceGrpc();
  const Interrupts interrupts;
  const ServerOptions options = {.log = LogPathFrom(flags),
                                 .listen = flags.listen.value_or(*ParseAddress(kDefaultFarmAddress)),
                                 .http = flags.http,
                                 .access = {flags.token_file, flags.worker_token_file, flags.tls_cert, flags.tls_key,
                                            flags.tls_ca, flags.insecure},
                                 .max_upload_bytes = flags.max_upload_mib << 20,
                                 .lease = flags.lease,
                                 .extractor = {kThisProgram, kExtractionChildCommand},
                                 .notice = Notice};
  const auto announce = [&](const Address& rpc, const std::optional<Address>& http) {
    const std::string url = http ? (flags.tls_cert ? "https://" : "http://") + http->ToString() : "";
    if (flags.json) {
      Print(Json({{"listen", rpc.ToString()}, {"http", http ? Json(url) : Json()}}).dump() + "\n");
    } else {
      Print(absl::StrCat("Listening on ", rpc.ToString(), ", with the log ", LogPathFrom(flags), ".\n",
                         http ? "The dashboard is at " + url + "/, and metrics are at " + url + "/metrics.\n" : ""));
    }
    std::fflush(stdout);
  };
  return RunServer(options, announce, Interrupts::Happened);
}

int ExtractionChild(const std::string& model) { return ExtractAsChild(model); }

}  // namespace hone::cli
