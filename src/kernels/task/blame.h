// The result of a request that ended early.
#pragma once

#include "hone/v1/trial.pb.h"

namespace hone {

// One schedule failed, and so the others were not run.
inline v1::TrialResult Blame(const v1::TrialRequest& request, int schedule, v1::Measurement::Outcome outcome,
                             const std::string& message) {
  v1::TrialResult result;
  if (request.has_model()) result.mutable_model()->set_failure(message);
  for (int index = 0; index < request.schedules_size(); ++index) {
    v1::Measurement& measurement = *result.add_measurements();
    measurement.set_outcome(index == schedule ? outcome : v1::Measurement::NOT_RUN);
    if (index == schedule) measurement.set_message(message);
  }
  return result;
}

}  // namespace hone
