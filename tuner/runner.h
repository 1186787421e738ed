// All that the tuner knows of measuring.
#pragma once

#include "absl/time/clock.h"
#include "hone/v1/trial.pb.h"
#include "src/base/status.h"
#include "src/kernels/target/target.h"

namespace hone {

class Runner {
 public:
  virtual ~Runner() = default;

  // A candidate's failure is part of the result. DeadlineExceeded and Cancelled end a job in good order; other errors
  // fail it.
  virtual absl::StatusOr<v1::TrialResult> Run(const v1::TrialRequest& request, absl::Time deadline) = 0;
  // One core's multiply-adds a second with the target's dot instruction.
  virtual absl::StatusOr<double> MeasurePeak(const std::string& target, absl::Time deadline) = 0;

  virtual v1::Machine Machine() const = 0;
  virtual std::string LlvmVersion() const = 0;
  // For any target that a log may name; null if it is unknown.
  virtual const Isa* IsaOf(const std::string& target, const std::string& measured_on) const = 0;
  // Tests replace the clock along with the measuring.
  virtual absl::Time Now() const { return absl::Now(); }
};

}  // namespace hone
