#include "src/base/memory.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>

#include "src/base/files.h"

namespace hone {
namespace {

constexpr int64_t kSmallestMapping = 256 << 10;
constexpr int64_t kMostBytesOnHeap = 768 << 20;

// Null if there is no room on the disk. The blocks are reserved first, since a write that found none would be a fault.
std::shared_ptr<char> MapTemporaryFile(int64_t bytes) {
  const absl::StatusOr<FileDescriptor> file = MakeTemporaryFile({});
  if (!file.ok() || posix_fallocate(file->get(), 0, bytes) != 0) return nullptr;
  void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file->get(), 0);
  if (mapping == MAP_FAILED) return nullptr;
  return {static_cast<char*>(mapping), [bytes](char* start) { munmap(start, bytes); }};
}

}  // namespace

std::shared_ptr<char> AllocateZeros(int64_t bytes) {
  static std::atomic<int64_t> bytes_on_heap = 0;
  const int64_t counted = bytes < kSmallestMapping ? 0 : bytes;
  if (counted > 0 && bytes_on_heap + counted > kMostBytesOnHeap) {
    if (std::shared_ptr<char> mapped = MapTemporaryFile(bytes)) return mapped;
  }
  bytes_on_heap += counted;
  return {new char[std::max<int64_t>(bytes, 1)](), [counted](const char* start) {
            delete[] start;
            bytes_on_heap -= counted;
          }};
}

}  // namespace hone
