#include "cli/driver/identity.h"

#include <sys/stat.h>

#include "absl/strings/strip.h"
#include "src/base/files.h"
#include "src/base/text.h"
#include "src/kernels/codegen/module.h"
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/link/linker.h"
#include "src/model/import/onnx/external_data.h"
#include "src/records/book/lock_file.h"

namespace hone::driver {
namespace {

std::string TimeText(const timespec& time) { return absl::StrCat(time.tv_sec, ".", time.tv_nsec); }

std::string StampOf(const std::filesystem::path& path) {
  struct stat facts = {};
  stat(path.c_str(), &facts);  // Whoever reads the file says what is wrong with it.
  return absl::StrCat(facts.st_ino, " ", facts.st_size, " ", TimeText(facts.st_ctim), ";");
}

// The version alone would not tell two builds of a checkout apart.
std::string ThisProgram() {
  struct stat facts = {};
  stat("/proc/self/exe", &facts);
  return absl::StrCat(facts.st_size, " ", TimeText(facts.st_mtim), " ", LlvmVersion());
}

absl::StatusOr<std::string> NameOfLibrary(const std::string& path, const std::string& bytes) {
  const absl::StatusOr<std::vector<std::string>> symbols = ExportedSymbols(bytes);
  if (!symbols.ok()) return Invalid("'", path, "' is truncated or damaged. Copy or build it again");
  for (absl::string_view symbol : *symbols) {
    if (absl::ConsumeSuffix(&symbol, "_describe_axis")) return std::string(symbol);
  }
  return Invalid("'", path, "' is no library of hone's, or is from a hone too old for Python. Build it again");
}

// A file that cannot be found counts as absent. The build says so, if the model needs it.
absl::Status AddExternalData(const std::string& path, Identity& identity) {
  HONE_ASSIGN_OR_RETURN(const std::string bytes, ReadModelFile(path));
  for (const std::string& location : ExternalDataLocations(bytes)) {
    const absl::StatusOr<std::filesystem::path> file = FindExternalData(path, location);
    if (!file.ok()) continue;
    identity.stamp += StampOf(*file);
    HONE_ASSIGN_OR_RETURN(const FileDigest data, DigestOfFile(*file));
    identity.sha256 = Sha256(absl::StrCat(identity.sha256, data.digest, location));
    identity.bytes += data.bytes;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Identity> Identify(const ModelFile& file, const CompileOptions& options, const Callbacks& callbacks) {
  const std::string stamp = StampOf(file.path);
  // A large model is not held or parsed unless it has the key under which ONNX names other files.
  const absl::StatusOr<FileDigest> contents = DigestOfFile(file.path, "location");
  if (!contents.ok()) HONE_RETURN_IF_ERROR(ReadModelFile(file.path).status());  // That says more.
  HONE_RETURN_IF_ERROR(contents.status());
  Identity identity = {.sha256 = contents->digest, .bytes = contents->bytes};
  constexpr size_t kMagicBytes = 4;
  if (const auto start = ReadFileRange(file.path, 0, kMagicBytes); start.ok() && IsElf({start->get(), kMagicBytes})) {
    HONE_ASSIGN_OR_RETURN(const std::string bytes, ReadModelFile(file.path));
    HONE_ASSIGN_OR_RETURN(identity.library_name, NameOfLibrary(file.path, bytes));
    return identity;
  }
  identity.stamp = stamp;
  if (contents->has_word) HONE_RETURN_IF_ERROR(AddExternalData(file.path, identity));

  HONE_ASSIGN_OR_RETURN(const std::vector<Target> targets, ResolveCpus(options.cpus));
  std::string recipe = absl::StrCat(identity.sha256, " ", ThisProgram(), " ", options.threads, " ", options.name, " ",
                                    options.max_extra_weights.value_or(-1));
  // A home folder may be shared by machines of several kinds, where "native" means something else.
  for (const Target& target : targets) absl::StrAppend(&recipe, " ", target.name, ":", target.features);
  identity.key = Sha256(recipe);

  if (options.schedules.log) HONE_RETURN_IF_ERROR(Log::Open(*options.schedules.log, LogAccess::kRead).status());
  HONE_ASSIGN_OR_RETURN(const ScheduleBook book, LoadSchedules(options.schedules, callbacks));
  const std::string portable = PortableTarget(targets.front().architecture()).name;
  for (const auto& [slot, record] : book.records()) {
    const bool is_built =
        std::ranges::count(targets, slot.target, &Target::name) > 0 || (targets.size() > 1 && slot.target == portable);
    if (is_built && slot.threads == options.threads) identity.schedules[slot.task] += WriteLockLine(record);
  }
  return identity;
}

}  // namespace hone::driver
