// Files that are compiled into hone.
#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"

// Outside any namespace. The build must make the object depend on the file.
#define HONE_EMBED(symbol, path)                                                                                  \
  __asm__(".pushsection .rodata\n.balign 16\n" #symbol ":\n.incbin \"" path "\"\n" #symbol "_end:\n.popsection"); \
  extern "C" __attribute__((visibility("hidden"))) const char symbol[], symbol##_end[]

#define HONE_EMBEDDED(symbol) \
  absl::string_view(symbol, reinterpret_cast<uintptr_t>(symbol##_end) - reinterpret_cast<uintptr_t>(symbol))
