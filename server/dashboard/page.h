// The dashboard as one HTML file that needs no other.
#pragma once

#include "server/dashboard/api.h"

namespace hone::dashboard {

// It asks a server's /api/ for all figures, and holds none itself.
const std::string& LivePage();

// It holds the answer to every request that its views make.
absl::StatusOr<std::string> ReportPage(const Source& source);

bool IsReportPage(const std::string& text);

}  // namespace hone::dashboard
