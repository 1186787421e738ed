// The C header of a built library.
#pragma once

#include "src/compiler/library/object.h"

namespace hone {

std::string WriteHeader(const Description& model, const std::vector<Program>& programs, const ObjectOptions& options);

}  // namespace hone
