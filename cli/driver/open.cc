#include "cli/driver/open.h"

#include "cli/driver/cache_folder.h"
#include "cli/driver/identity.h"
#include "cli/driver/json_forms.h"
#include "src/base/text.h"

namespace hone::driver {
namespace {

absl::StatusOr<CachedBuild> PrepareBuild(const OpenRequest& request, const Identity& identity,
                                         const Callbacks& callbacks) {
  const CompileOptions& options = request.compile;
  // A session that names a log means to be tuned.
  if (options.schedules.log) HONE_RETURN_IF_ERROR(Log::Open(*options.schedules.log, LogAccess::kRead).status());
  CachedBuild build = {.key = Sha256(identity.key + request.sizes_text), .options = options};
  HONE_ASSIGN_OR_RETURN(build.book, LoadSchedules(options, callbacks));
  return build;
}

absl::StatusOr<OpenedModel> OpenOnce(const OpenRequest& request, const Callbacks& callbacks) {
  const std::string& path = request.model.path;
  HONE_ASSIGN_OR_RETURN(const Identity identity, Identify(path, request.compile));
  OpenedModel opened = {identity.sha256, identity.library_name};
  if (identity.library_name) return opened;
  HONE_ASSIGN_OR_RETURN(CachedBuild build, PrepareBuild(request, identity, callbacks));
  build.sizes = request.model.sizes;
  build.batch_is_automatic = request.batch_is_automatic;
  build.import = [&](const GivenSizes& sizes) { return LoadModel({path, sizes}, callbacks); };
  build.check_unchanged = [&]() -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const Identity now, Identify(path, request.compile));
    if (now.key == identity.key && now.stamp == identity.stamp) return absl::OkStatus();
    return absl::AbortedError(
        absl::StrCat("'", path, "' or its external data changed while it was being built; try again"));
  };
  HONE_ASSIGN_OR_RETURN(opened.built, FindOrBuild(build, callbacks));
  return opened;
}

// In CBOR, since the parts' files are no text.
absl::StatusOr<SplitModel> FindOrSplit(const std::string& key, const std::string& path, const SplitOptions& options) {
  const std::string name = key + ".parts";
  if (const std::optional<CacheEntry> entry = FindInCache(name))
    return nlohmann::json::from_cbor(entry->contents).get<SplitModel>();
  HONE_ASSIGN_OR_RETURN(const std::string bytes, ReadModelFile(path));
  HONE_ASSIGN_OR_RETURN(SplitModel split, SplitOnnx(bytes, path, options));
  if (split.parts.empty()) return split;
  std::string stored;
  nlohmann::json::to_cbor(nlohmann::json(split), stored);
  HONE_RETURN_IF_ERROR(StoreInCache(name, stored));
  return split;
}

}  // namespace

absl::StatusOr<OpenedModel> OpenModel(const OpenRequest& request, const Callbacks& callbacks) {
  constexpr int kMostBuilds = 3;
  absl::StatusOr<OpenedModel> opened = OpenOnce(request, callbacks);
  for (int builds = 1; builds < kMostBuilds && absl::IsAborted(opened.status()); ++builds)
    opened = OpenOnce(request, callbacks);
  return opened;
}

absl::StatusOr<OpenedParts> OpenParts(const OpenRequest& request, bool takes_scraps, const Callbacks& callbacks) {
  const std::string& path = request.model.path;
  HONE_ASSIGN_OR_RETURN(const Identity identity, Identify(path, request.compile));
  HONE_ASSIGN_OR_RETURN(CachedBuild build, PrepareBuild(request, identity, callbacks));
  const std::string key = Sha256(build.key + (takes_scraps ? " with scraps" : ""));
  OpenedParts opened;
  HONE_ASSIGN_OR_RETURN(opened.split, FindOrSplit(key, path, {request.model.sizes, false, takes_scraps}));
  int number = 0;
  for (ModelPart& part : std::exchange(opened.split.parts, {})) {
    build.key = Sha256(absl::StrCat(key, " part ", number++));
    build.sizes = part.sizes;
    build.import = [&](const GivenSizes& sizes) { return ImportModel(part.file, path, {.sizes = sizes}); };
    absl::StatusOr<CachedLibrary> built = FindOrBuild(build, callbacks);
    if (!built.ok()) {
      callbacks.notice(absl::StrCat("onnxruntime runs a part of ", Count(std::ssize(part.nodes), "node"),
                                    " itself, since hone cannot compile it: ", built.status().message()));
      continue;
    }
    opened.built.push_back(*std::move(built));
    opened.split.parts.push_back(std::move(part));
  }
  return opened;
}

}  // namespace hone::driver
