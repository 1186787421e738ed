// From flags to those of the driver's options that several subcommands share.
#pragma once

#include "cli/commands.h"
#include "cli/driver/compile.h"
#include "cli/driver/models.h"

namespace hone::cli {

driver::ModelFile ModelFileFrom(const Flags& flags);
driver::ModelFiles ModelFilesFrom(const Flags& flags);
driver::CompileOptions CompileOptionsFrom(const Flags& flags);

std::string LogPathFrom(const Flags& flags);
// Nothing without --cpu.
std::optional<std::string> GivenCpus(const Flags& flags);

// The farm of --server, or else the default one. The environment supplies the files that no flag names.
ConnectionOptions ConnectionOptionsFrom(const Flags& flags);
// Nothing without --server.
std::optional<ConnectionOptions> GivenFarm(const Flags& flags);

}  // namespace hone::cli
