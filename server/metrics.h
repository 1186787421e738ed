// The farm's figures in Prometheus's text format. docs/farm.md lists them.
#pragma once

#include "server/farm.h"

namespace hone {

absl::StatusOr<std::string> RenderMetrics(Farm& farm);

}  // namespace hone
