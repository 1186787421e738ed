#include "src/compiler/program/constant_pool.h"

#include <algorithm>

#include "src/base/arithmetic.h"
#include "src/base/memory.h"

namespace hone {

int64_t ConstantPool::Add(absl::string_view bytes) {
  const size_t hash = std::hash<std::string_view>()({bytes.data(), bytes.size()});
  for (auto [found, end] = entries_by_hash_.equal_range(hash); found != end; ++found) {
    const Entry& entry = entries_[found->second];
    if (absl::string_view(entry.bytes.get(), entry.count) == bytes) return entry.offset;
  }
  const int64_t padded = RoundUp(std::ssize(bytes), kAlignment);
  entries_by_hash_.emplace(hash, entries_.size());
  entries_.push_back({AllocateZeros(padded), bytes.size(), size_});
  std::ranges::copy(bytes, entries_.back().bytes.get());
  size_ += padded;
  return entries_.back().offset;
}

std::vector<absl::string_view> ConstantPool::pieces() const {
  std::vector<absl::string_view> all;
  all.reserve(entries_.size());
  for (const Entry& entry : entries_)
    all.emplace_back(entry.bytes.get(), RoundUp(static_cast<int64_t>(entry.count), kAlignment));
  return all;
}

int64_t ConstantPool::AddMessage(const std::string& text) {
  const auto [entry, is_new] = offsets_of_messages_.emplace(text, std::ssize(messages_));
  if (is_new) messages_.append(text.c_str(), text.size() + 1);
  return entry->second;
}

}  // namespace hone
