// Lock files, through to the choice of a schedule.
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/task/task.h"
#include "src/records/book/lock_file.h"
#include "src/records/book/lookup.h"
#include "tests/fuzz/fuzzing.h"

namespace hone::fuzz {
namespace {

void TryLockFile(const std::string& text) {
  const absl::StatusOr<std::vector<BestRecord>> records = ParseLockFile(text);
  if (!records.ok()) return Require(records.status().message().substr(0, 5) == "line ", "a refusal names the line");
  const std::string written = WriteLockFile(*records);
  const absl::StatusOr<std::vector<BestRecord>> again = ParseLockFile(written);
  RequireOk(again.status(), "a lock file that hone wrote opens");
  Require(WriteLockFile(*again) == written, "a lock file reads back as it was written");
  const ScheduleBook book(*records);
  for (const BestRecord& record : *records) {
    const int threads = static_cast<int>(std::min<int64_t>(record.slot.threads, 256));
    book.Choose(*ParseKey(record.slot.task), *TargetNamed(record.slot.target), threads).IgnoreError();
  }
}

}  // namespace
}  // namespace hone::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hone::fuzz::TryLockFile(hone::fuzz::Bytes(data, size));
  return 0;
}
