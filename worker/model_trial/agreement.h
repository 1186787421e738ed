// Whether a tuned model computes what the default one does.
#pragma once

#include "src/compiler/program/program.h"

namespace hone {

// The tuned program's outputs must be the `expected` bytes, unless a float task has another schedule than in the
// `plain` one, and so another order of summation.
absl::Status CheckAgreement(const Program& tuned, const std::vector<Array>& outputs, const Program& plain,
                            const std::vector<Array>& expected);

}  // namespace hone
