// The measuring child's side of TrialProcess.
#pragma once

#include "worker/trial/candidate.h"

namespace hone {

// Answers requests on kChildSocket until the parent goes. Gives the process's exit status.
int ServeTrials(const KernelMaker& make_kernel = MakeKernel);

}  // namespace hone
