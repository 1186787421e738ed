// Whether a tuned model computes what the default one does.
#pragma once

#include "src/compiler/loaded_model.h"

namespace hone {

// Runs `tuned` once. It must give the `expected` bytes, unless a float task has another schedule than in the `plain`
// program, and so another order of summation. REQUIRES: it has not run yet, since it may have a state.
absl::Status CheckAgreement(LoadedModel& tuned, const Program& plain, const std::vector<Array>& inputs,
                            const std::vector<Array>& expected);

}  // namespace hone
