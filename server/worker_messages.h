// Checks what workers send, before anything relies on it.
#pragma once

#include <optional>

#include "hone/v1/farm.pb.h"
#include "src/base/status.h"

namespace hone {

// Gives the worker with its texts made printable. FailedPrecondition if it has another code generator.
absl::StatusOr<v1::Worker> CheckedWorker(v1::Worker worker);

// Gives the result with its messages made printable, or the worker's own error, or what is wrong with the result.
absl::StatusOr<v1::TrialResult> CheckedResult(const v1::AssignmentResult& sent, const v1::TrialRequest& request);

// Says why the request's default schedule has no time, if it has none. That may be the worker's fault.
std::optional<std::string> DescribeFailure(const v1::TrialResult& result, const v1::TrialRequest& request);

}  // namespace hone
