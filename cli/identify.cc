#include "cli/driver/identity.h"

#include "cli/console.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/values.h"
#include "nlohmann/json.hpp"
#include "src/base/text.h"
#include "src/kernels/task/layer_work.h"

namespace hone::cli {

absl::Status Identify(const Flags& flags) {
  HONE_ASSIGN_OR_RETURN(const driver::Identity identity,
                        driver::Identify(ModelFileFrom(flags), CompileOptionsFrom(flags), PrintNotices()));
  const std::string sizes = SizeFlags(flags.sizes) + (flags.batch_is_automatic ? " or 1" : "");
  std::map<std::string, std::string> sizeless_keys;
  for (const auto& [key, lines] : identity.schedules) sizeless_keys[key] = SizelessKeyOf(key);
  PrintJson({{"sha256", identity.sha256},
             {"bytes", identity.bytes},
             {"library_name", identity.library_name ? Json(*identity.library_name) : Json()},
             {"key", Sha256(identity.key + sizes)},
             {"stamp", identity.stamp},
             {"schedules", identity.schedules},
             {"sizeless_keys", sizeless_keys}});
  return absl::OkStatus();
}

}  // namespace hone::cli
