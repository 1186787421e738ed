#include "src/compiler/library/runtime_bitcode.h"

#include "src/base/embed.h"

HONE_EMBED(hone_linux_x86_bitcode, HONE_BITCODE_FOLDER "/runtime-x86_64-unknown-linux-gnu.bc");
HONE_EMBED(hone_linux_arm_bitcode, HONE_BITCODE_FOLDER "/runtime-aarch64-unknown-linux-gnu.bc");
HONE_EMBED(hone_macos_x86_bitcode, HONE_BITCODE_FOLDER "/runtime-x86_64-apple-macosx11.0.0.bc");
HONE_EMBED(hone_macos_arm_bitcode, HONE_BITCODE_FOLDER "/runtime-arm64-apple-macosx11.0.0.bc");
HONE_EMBED(hone_windows_x86_bitcode, HONE_BITCODE_FOLDER "/runtime-x86_64-w64-windows-gnu.bc");

namespace hone {

absl::string_view RuntimeBitcode(const Target& target) {
  const bool is_x86 = target.architecture() == Architecture::kX86;
  switch (target.platform) {
    case Platform::kLinux:
      return is_x86 ? HONE_EMBEDDED(hone_linux_x86_bitcode) : HONE_EMBEDDED(hone_linux_arm_bitcode);
    case Platform::kMacos:
      return is_x86 ? HONE_EMBEDDED(hone_macos_x86_bitcode) : HONE_EMBEDDED(hone_macos_arm_bitcode);
    case Platform::kWindows: break;
  }
  HONE_CHECK(is_x86);
  return HONE_EMBEDDED(hone_windows_x86_bitcode);
}

}  // namespace hone
