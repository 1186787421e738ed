#include "src/compiler/library/runtime_bitcode.h"

#include "src/base/embed.h"

HONE_EMBED(hone_x86_bitcode, HONE_BITCODE_FOLDER "/runtime-x86_64.bc");
HONE_EMBED(hone_arm_bitcode, HONE_BITCODE_FOLDER "/runtime-aarch64.bc");

namespace hone {

absl::string_view RuntimeBitcode(Architecture architecture) {
  return architecture == Architecture::kX86 ? HONE_EMBEDDED(hone_x86_bitcode) : HONE_EMBEDDED(hone_arm_bitcode);
}

}  // namespace hone
