#include "cli/scorer.h"

#include <fstream>
#include <iostream>

#include "absl/strings/numbers.h"
#include "cli/events.h"
#include "src/base/files.h"
#include "src/model/arrays/npy.h"

namespace hone::cli {
namespace {

absl::Status WriteArrays(const std::filesystem::path& folder, const char* stem, std::span<const Array> arrays) {
  for (size_t i = 0; i < arrays.size(); ++i) {
    // WriteFile would wait for the disk.
    const std::filesystem::path path = folder / absl::StrCat(stem, "_", i, ".npy");
    std::ofstream file(path, std::ios::binary);
    if (!(file << WriteNpy(arrays[i])).flush()) return ErrnoError("cannot write '" + path.string() + "'");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<quantize::Scorer> ScorerThrough(const std::filesystem::path& folder) {
  if (!HasEventListener()) return Invalid("--score-folder is for hone's Python package, which takes `score`");
  return [folder](std::span<const Array> outputs, std::span<const Array> expected,
                  int64_t first) -> absl::StatusOr<double> {
    HONE_RETURN_IF_ERROR(WriteArrays(folder, "output", outputs));
    HONE_RETURN_IF_ERROR(WriteArrays(folder, "expected", expected));
    SendScoreRequest(std::ssize(outputs), first);
    std::string line;
    double score = 0;
    if (!std::getline(std::cin, line)) return absl::CancelledError("no score came; nothing was written");
    if (!absl::SimpleAtod(line, &score) || !std::isfinite(score))
      return Invalid("the score of sample ", first, " is no finite number");
    return score;
  };
}

}  // namespace hone::cli
