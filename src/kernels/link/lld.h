// LLVM's linker, in this process.
#pragma once

#include <string>
#include <vector>

#include "src/base/status.h"

namespace hone {

// The first word is "ld.lld", "ld64.lld" or "lld-link". Unavailable means that the machine ran short of something.
absl::Status RunLld(const std::vector<std::string>& words);

}  // namespace hone
