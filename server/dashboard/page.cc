#include "server/dashboard/page.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "server/dashboard/snapshot.h"
#include "src/base/embed.h"
#include "src/base/text.h"

HONE_EMBED(hone_dashboard_html, HONE_WEB_FOLDER "/index.html");
HONE_EMBED(hone_dashboard_style, HONE_WEB_FOLDER "/style.css");
HONE_EMBED(hone_dashboard_script, HONE_DASHBOARD_SCRIPT);

namespace hone::dashboard {
namespace {

std::string HashSource(absl::string_view text) {
  return "'sha256-" + absl::Base64Escape(absl::HexStringToBytes(Sha256(text))) + "'";
}

// The policy admits the page's own script and style and nothing else, whatever a name in the log may hold.
std::string Assemble(const char* connections, const std::string& answers) {
  const absl::string_view style = HONE_EMBEDDED(hone_dashboard_style);
  const absl::string_view script = HONE_EMBEDDED(hone_dashboard_script);
  const std::string policy =
      absl::StrCat("default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; connect-src ", connections,
                   "; style-src ", HashSource(style), "; script-src ", HashSource(script));
  return absl::StrReplaceAll(
      HONE_EMBEDDED(hone_dashboard_html),
      {{"{{policy}}", policy}, {"{{style}}", style}, {"{{answers}}", answers}, {"{{script}}", script}});
}

}  // namespace

const std::string& LivePage() {
  static const std::string page = Assemble("'self'", "");
  return page;
}

absl::StatusOr<std::string> ReportPage(const Source& source) {
  HONE_ASSIGN_OR_RETURN(const std::string answers, Snapshot(source));
  return Assemble("'none'", answers);
}

bool IsReportPage(const std::string& text) {
  return text.starts_with("<!doctype html>") && text.find("<title>hone</title>") != std::string::npos;
}

}  // namespace hone::dashboard
