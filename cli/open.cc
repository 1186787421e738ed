// `hone internal-open`, which the Python package and the provider run. It answers in JSON, and sends the files of each
// library through a socket, open, since the cache may lose them at any time.
#include "cli/driver/open.h"

#include "cli/console.h"
#include "cli/driver/json_forms.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/values.h"
#include "src/base/process.h"

namespace hone::cli {
namespace {

// The weights come last, since there may be none.
absl::Status SendLibrary(const Flags& flags, std::vector<int> files, const driver::CachedLibrary& built) {
  files.push_back(built.library.get());
  if (built.weights.valid()) files.push_back(built.weights.get());
  return SendDescriptors(flags.send_to, files);
}

absl::Status OpenWhole(const driver::OpenRequest& request, const Flags& flags) {
  HONE_ASSIGN_OR_RETURN(const driver::OpenedModel opened, driver::OpenModel(request, PrintNotices()));
  if (!opened.library_name) HONE_RETURN_IF_ERROR(SendLibrary(flags, {}, opened.built));
  PrintJson({{"sha256", opened.sha256},
             {"library_name", opened.library_name ? Json(*opened.library_name) : Json()},
             {"threads", flags.threads},
             {"metadata", Json(nlohmann::json(opened.built.metadata))}});
  return absl::OkStatus();
}

absl::Status OpenInParts(const driver::OpenRequest& request, const Flags& flags) {
  HONE_ASSIGN_OR_RETURN(const driver::OpenedParts opened, driver::OpenParts(request, flags.scraps, PrintNotices()));
  Json parts = Json::array();
  for (size_t i = 0; i < opened.built.size(); ++i) {
    const ModelPart& part = opened.split.parts[i];
    HONE_ASSIGN_OR_RETURN(const FileDescriptor model, MakeMemoryFile(part.file));
    HONE_RETURN_IF_ERROR(SendLibrary(flags, {model.get()}, opened.built[i]));
    parts.push_back({{"nodes", part.nodes}, {"held", part.sizes.held}});
  }
  PrintJson({{"parts", parts}, {"refusals", opened.split.refusals}, {"threads", flags.threads}});
  return absl::OkStatus();
}

}  // namespace

absl::Status Open(const Flags& flags) {
  const driver::OpenRequest request = {.model = ModelFileFrom(flags),
                                       .sizes_text = SizeFlags(flags.sizes) + (flags.batch_is_automatic ? " or 1" : ""),
                                       .batch_is_automatic = flags.batch_is_automatic,
                                       .compile = CompileOptionsFrom(flags)};
  return flags.in_parts ? OpenInParts(request, flags) : OpenWhole(request, flags);
}

}  // namespace hone::cli
