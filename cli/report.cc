#include "cli/options.h"
#include "cli/output.h"
#include "nlohmann/json.hpp"
#include "server/dashboard/page.h"
#include "server/listing.h"
#include "src/base/files.h"

namespace hone::cli {

absl::Status Report(const Flags& flags) {
  const std::string path = flags.output.value_or("");
  const std::string log = LogPathFrom(flags);
  HONE_RETURN_IF_ERROR(CheckReplaceable(path, "report of hone's", dashboard::IsReportPage));
  HONE_ASSIGN_OR_RETURN(const std::string page,
                        dashboard::ReportPage({log, [&](int ended) { return ListJobs(log, ended); }}));
  HONE_RETURN_IF_ERROR(WriteFile(path, page));
  flags.json ? PrintJson({{"file", path}, {"bytes", page.size()}})
             : Print(absl::StrCat("Wrote ", path, " (", WithPrefix(static_cast<double>(page.size())),
                                  "B). It opens in a browser, offline.\n"));
  return absl::OkStatus();
}

}  // namespace hone::cli
