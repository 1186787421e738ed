#include "cli/driver/identity.h"

#include <sys/stat.h>

#include "absl/strings/strip.h"
#include "src/base/files.h"
#include "src/base/text.h"
#include "src/kernels/codegen/module.h"
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/link/linker.h"
#include "src/model/import/onnx/external_data.h"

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
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Identity> Identify(const std::string& path, const CompileOptions& options) {
  const std::string stamp = StampOf(path);
  // A large model is not held or parsed unless it has the key under which ONNX names other files.
  const absl::StatusOr<FileDigest> contents = DigestOfFile(path, "location");
  if (!contents.ok()) HONE_RETURN_IF_ERROR(ReadModelFile(path).status());  // That says more.
  HONE_RETURN_IF_ERROR(contents.status());
  Identity identity = {.sha256 = contents->digest};
  constexpr size_t kMagicBytes = 4;
  if (const auto start = ReadFileRange(path, 0, kMagicBytes); start.ok() && IsElf({start->get(), kMagicBytes})) {
    HONE_ASSIGN_OR_RETURN(const std::string bytes, ReadModelFile(path));
    HONE_ASSIGN_OR_RETURN(identity.library_name, NameOfLibrary(path, bytes));
    return identity;
  }
  identity.stamp = stamp;
  if (contents->has_word) HONE_RETURN_IF_ERROR(AddExternalData(path, identity));

  HONE_ASSIGN_OR_RETURN(const std::vector<Target> targets, ResolveCpus(options.cpus));
  std::string recipe = absl::StrCat(identity.sha256, " ", ThisProgram(), " ", options.threads, " ", options.name, " ",
                                    options.max_extra_weights.value_or(-1));
  // A home folder may be shared by machines of several kinds, where "native" means something else.
  for (const Target& target : targets) absl::StrAppend(&recipe, " ", target.name, ":", target.features);
  identity.key = Sha256(recipe);
  return identity;
}

}  // namespace hone::driver
