#include "src/build/runtime_bitcode.h"

#define HONE_EMBED(symbol, path)                                                                                  \
  __asm__(".pushsection .rodata\n.balign 16\n" #symbol ":\n.incbin \"" path "\"\n" #symbol "_end:\n.popsection"); \
  extern "C" __attribute__((visibility("hidden"))) const char symbol[], symbol##_end[]

HONE_EMBED(hone_x86_bitcode, HONE_BITCODE_FOLDER "/runtime-x86_64.bc");
HONE_EMBED(hone_arm_bitcode, HONE_BITCODE_FOLDER "/runtime-aarch64.bc");

namespace hone {

absl::string_view RuntimeBitcode(Architecture architecture) {
  const bool x86 = architecture == Architecture::kX86;
  const char* start = x86 ? hone_x86_bitcode : hone_arm_bitcode;
  const char* end = x86 ? hone_x86_bitcode_end : hone_arm_bitcode_end;
  return {start, reinterpret_cast<uintptr_t>(end) - reinterpret_cast<uintptr_t>(start)};
}

}  // namespace hone
