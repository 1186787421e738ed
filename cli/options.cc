#include "cli/options.h"

#include <cstdlib>

namespace hone::cli {
namespace {

// Not by CLI11, which would apply a client's variables to `hone serve` as well.
void DefaultToVariable(std::optional<std::string>& option, const char* variable) {
  const char* value = std::getenv(variable);
  if (!option && value != nullptr && *value != '\0') option = value;
}

}  // namespace

driver::ModelFile ModelFileFrom(const Flags& flags) { return {.path = flags.models.front(), .sizes = flags.sizes}; }

driver::ModelFiles ModelFilesFrom(const Flags& flags) { return {.paths = flags.models, .sizes = flags.sizes}; }

driver::CompileOptions CompileOptionsFrom(const Flags& flags) {
  return {.cpus = flags.cpus,
          .platform = flags.platform == "macos"     ? Platform::kMacos
                      : flags.platform == "windows" ? Platform::kWindows
                                                    : Platform::kLinux,
          .threads = flags.threads,
          .name = flags.name,
          .schedules = {.lock_file = flags.lock, .farm = GivenFarm(flags), .log = flags.db},
          .max_extra_weights = flags.max_extra_weights,
          .weights_file = flags.weights_file};
}

std::string LogPathFrom(const Flags& flags) { return flags.db.value_or(driver::kDefaultLog); }

std::optional<std::string> GivenCpus(const Flags& flags) {
  if (!flags.cpus_given) return std::nullopt;
  return flags.cpus;
}

ConnectionOptions ConnectionOptionsFrom(const Flags& flags) {
  ConnectionOptions options = {.server = flags.server.value_or(*ParseAddress(kDefaultFarmAddress)),
                               .token_file = flags.token_file,
                               .authority = flags.tls_ca,
                               .certificate = flags.tls_cert,
                               .key = flags.tls_key,
                               .insecure = flags.insecure};
  DefaultToVariable(options.token_file, "HONE_TOKEN_FILE");
  if (!flags.insecure) {
    DefaultToVariable(options.authority, "HONE_TLS_CA");
    DefaultToVariable(options.certificate, "HONE_TLS_CERT");
    DefaultToVariable(options.key, "HONE_TLS_KEY");
  }
  return options;
}

std::optional<ConnectionOptions> GivenFarm(const Flags& flags) {
  if (!flags.server) return std::nullopt;
  return ConnectionOptionsFrom(flags);
}

}  // namespace hone::cli
