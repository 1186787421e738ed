#include "src/compiler/program/constant_pool.h"

#include "src/base/arithmetic.h"

namespace hone {

int64_t ConstantPool::Add(absl::string_view bytes) {
  const size_t hash = std::hash<std::string_view>()({bytes.data(), bytes.size()});
  for (auto [entry, end] = offsets_by_hash_.equal_range(hash); entry != end; ++entry) {
    if (absl::string_view(bytes_).substr(entry->second, bytes.size()) == bytes) return entry->second;
  }
  const int64_t offset = RoundUp(std::ssize(bytes_), kAlignment);
  bytes_.resize(offset);
  bytes_.append(bytes.data(), bytes.size());
  offsets_by_hash_.emplace(hash, offset);
  return offset;
}

}  // namespace hone
