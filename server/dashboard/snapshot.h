// The answers that a report file carries in place of a server.
#pragma once

#include "server/dashboard/api.h"

namespace hone::dashboard {

// JSON that is safe inside a script element. web/api.js reads it.
absl::StatusOr<std::string> Snapshot(const Source& source);

}  // namespace hone::dashboard
