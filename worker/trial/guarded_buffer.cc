#include "worker/trial/guarded_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "src/base/arithmetic.h"
#include "src/base/files.h"

namespace hone {
namespace {

constexpr char kPattern = 0x5A;

}  // namespace

absl::StatusOr<GuardedBuffer> GuardedBuffer::Make(int64_t size) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t usable = RoundUp(size, page);
  const int64_t total = usable + 2 * page;
  void* mapping = mmap(nullptr, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (mapping == MAP_FAILED) return ErrnoError(absl::StrCat("cannot allocate ", size, " bytes"));
  GuardedBuffer buffer;
  buffer.mapping_.reset(static_cast<char*>(mapping), [total](char* start) { munmap(start, total); });
  buffer.first_page_ = buffer.mapping_.get() + page;
  buffer.data_ = buffer.first_page_ + usable - size;
  buffer.size_ = size;
  std::fill(buffer.first_page_, buffer.data_, kPattern);
  if (mprotect(mapping, page, PROT_NONE) != 0 || mprotect(buffer.first_page_ + usable, page, PROT_NONE) != 0) {
    return ErrnoError("cannot set up a guard page");
  }
  return buffer;
}

bool GuardedBuffer::Intact() const {
  return std::all_of(first_page_, data_, [](char byte) { return byte == kPattern; });
}

void GuardedBuffer::MakeReadOnly() const { mprotect(first_page_, data_ + size_ - first_page_, PROT_READ); }

}  // namespace hone
