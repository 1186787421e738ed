// The weights and other constants of all variants. Equal ones are stored once.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "absl/strings/string_view.h"

namespace hone {

class ConstantPool {
 public:
  // Gives an offset that is aligned to 64.
  int64_t Add(absl::string_view bytes);
  std::string TakeBytes() { return std::move(bytes_); }

 private:
  std::string bytes_;
  std::unordered_multimap<size_t, int64_t> offsets_by_hash_;
};

}  // namespace hone
