#include "cli/driver/cached_build.h"

#include <fcntl.h>

#include <cstring>

#include "cli/driver/build.h"
#include "cli/driver/cache_folder.h"
#include "cli/driver/json_forms.h"
#include "src/base/text.h"
#include "src/kernels/task/layer_work.h"
#include "src/records/book/lock_file.h"

namespace hone::driver {
namespace {

// Larger weights are built and checked sooner in a file of their own.
constexpr int64_t kMostBytesInLibrary = 64 << 20;

// Only the model's own tasks count, so that tuning another changes nothing.
std::string StemOfLibrary(const CachedBuild& build, const std::set<std::string>& schedule_keys) {
  std::string recipe = build.key;
  for (const auto& [slot, record] : build.book.records()) {
    if (schedule_keys.contains(slot.task) || schedule_keys.contains(SizelessKeyOf(slot.task)))
      absl::StrAppend(&recipe, WriteLockLine(record), record.lent_by_threads.value_or(0));
  }
  return Sha256(recipe);
}

bool HoldsWeights(const FileDescriptor& file, const runtime::WeightsHeader& expected) {
  runtime::OutsideWeights weights = {expected};
  if (!file.valid() || runtime::hone_load_weights(&weights, file.Path().c_str()) != runtime::kOk) return false;
  runtime::hone_unload_weights(&weights);
  return true;
}

std::optional<CachedLibrary> FindLibrary(const CachedBuild& build) {
  const std::optional<CacheEntry> index = FindInCache(build.key + ".json");
  if (!index) return std::nullopt;
  const nlohmann::json facts = nlohmann::json::parse(index->contents);
  const std::string stem = StemOfLibrary(build, facts["schedule_keys"]);
  std::optional<CacheEntry> entry = FindInCache(stem + ".so");
  if (!entry) return std::nullopt;
  CachedLibrary found = {.library = std::move(entry->file), .metadata = facts["metadata"]};
  runtime::WeightsHeader header;
  std::memcpy(&header, entry->contents.data() + entry->contents.size() - sizeof header, sizeof header);
  if (header.bytes == 0) return found;
  found.weights = FileDescriptor(open((CacheFolder() / (stem + ".weights")).c_str(), O_RDONLY | O_CLOEXEC));
  return HoldsWeights(found.weights, header) ? std::optional(std::move(found)) : std::nullopt;
}

struct FreshLibrary {
  Library library;
  std::set<std::string> schedule_keys;
  ModelMetadata metadata;
};

absl::StatusOr<FreshLibrary> BuildAfresh(const CachedBuild& build, const Callbacks& callbacks) {
  FreshLibrary fresh;
  const auto attempt = [&](const GivenSizes& sizes) -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const ImportedModel model, build.import(sizes));
    HONE_ASSIGN_OR_RETURN(BuildOptions options, MakeBuildOptions(build.options, model));
    options.object.weights_outside = model.file_bytes > kMostBytesInLibrary;
    HONE_ASSIGN_OR_RETURN(BuildPlan plan, PlanBuild(model.sized, build.book, options));
    NotePlan(plan, callbacks);
    fresh.schedule_keys = ScheduleKeysOf(plan.programs);
    fresh.metadata = model.metadata;
    HONE_ASSIGN_OR_RETURN(fresh.library, CompileLibrary(plan, options.object));
    return absl::OkStatus();
  };
  HONE_RETURN_IF_ERROR(build.batch_is_automatic ? WithWidestBatch(build.sizes, attempt, callbacks)
                                                : attempt(build.sizes));
  return fresh;
}

absl::Status StoreLibrary(const CachedBuild& build, const FreshLibrary& fresh) {
  const std::string stem = StemOfLibrary(build, fresh.schedule_keys);
  const std::optional<WeightsFile>& weights = fresh.library.weights;
  if (weights) HONE_RETURN_IF_ERROR(StoreUnsealedInCache(stem + ".weights", weights->pieces()));
  const runtime::WeightsHeader header = weights ? weights->header() : runtime::WeightsHeader();
  const absl::string_view header_bytes(reinterpret_cast<const char*>(&header), sizeof header);
  HONE_RETURN_IF_ERROR(
      StoreInCache(stem + ".so", absl::StrCat(fresh.library.files.shared_library.bytes, header_bytes)));
  const nlohmann::json facts = {{"schedule_keys", fresh.schedule_keys}, {"metadata", fresh.metadata}};
  return StoreInCache(build.key + ".json", facts.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace

absl::StatusOr<CachedLibrary> FindOrBuild(const CachedBuild& build, const Callbacks& callbacks) {
  if (std::optional<CachedLibrary> found = FindLibrary(build)) return *std::move(found);
  HONE_ASSIGN_OR_RETURN(const FileDescriptor lock, LockInCache(build.key + ".lock"));
  if (std::optional<CachedLibrary> found = FindLibrary(build)) return *std::move(found);

  const absl::StatusOr<FreshLibrary> fresh = BuildAfresh(build, callbacks);
  HONE_RETURN_IF_ERROR(build.check_unchanged());  // A file that was being written explains a failure too.
  HONE_RETURN_IF_ERROR(fresh.status());
  HONE_RETURN_IF_ERROR(StoreLibrary(build, *fresh));
  // The copy in the cache shares its pages with other processes, but may be gone already.
  std::optional<CachedLibrary> found = FindLibrary(build);
  MakeRoomInCache();
  if (found) return *std::move(found);
  CachedLibrary own = {.metadata = fresh->metadata};
  HONE_ASSIGN_OR_RETURN(own.library, MakeMemoryFile(fresh->library.files.shared_library.bytes));
  if (fresh->library.weights) {
    HONE_ASSIGN_OR_RETURN(own.weights, MakeTemporaryFile(fresh->library.weights->pieces()));
  }
  return own;
}

}  // namespace hone::driver
