// src/runtime/, compiled to LLVM bitcode for each architecture and platform when hone is built.
#pragma once

#include "src/kernels/target/target.h"

namespace hone {

absl::string_view RuntimeBitcode(const Target& target);

}  // namespace hone
