// src/runtime/, compiled to LLVM bitcode for each architecture when hone is built.
#pragma once

#include "src/kernels/target/target.h"

namespace hone {

absl::string_view RuntimeBitcode(Architecture architecture);

}  // namespace hone
