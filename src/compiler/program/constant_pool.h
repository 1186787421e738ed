// The weights, other constants and messages of all variants. Equal ones are stored once.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/strings/string_view.h"

namespace hone {

class ConstantPool {
 public:
  // Gives an offset that is aligned to 64.
  int64_t Add(absl::string_view bytes);
  int64_t size() const { return size_; }
  // All its bytes in order. Each piece has a multiple of 64, and lives as long as the pool.
  std::vector<absl::string_view> pieces() const;

  // Messages are apart, since they stay in a library whose constants do not. Gives an offset among them.
  int64_t AddMessage(const std::string& text);
  const std::string& messages() const { return messages_; }

 private:
  struct Entry {
    std::shared_ptr<char> bytes;
    size_t count;  // Without the padding.
    int64_t offset;
  };

  std::vector<Entry> entries_;
  std::unordered_multimap<size_t, size_t> entries_by_hash_;
  int64_t size_ = 0;
  std::string messages_;
  std::unordered_map<std::string, int64_t> offsets_of_messages_;
};

}  // namespace hone
