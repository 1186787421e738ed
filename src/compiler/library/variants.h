// The variants of a library, and which CPUs choose each.
#pragma once

#include "src/compiler/program/program.h"

namespace hone {

// A program that uses tiles gives two: itself, and the same calls and weights with its kernels on vectors.
struct LibraryVariant {
  size_t program;
  Target target;
  uint32_t required_features = 0;  // Of runtime::Feature.
  bool is_fallback = false;
};

// Whether a CPU that could run code for both targets prefers the first.
bool IsPreferred(const Target& a, const Target& b);

// In the order in which a library tries them. A fallback is left out where another variant has its ISA.
std::vector<LibraryVariant> ListVariants(const std::vector<Program>& programs);

}  // namespace hone
