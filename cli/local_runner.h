// Measures on this machine, in a child that is this same binary. It is cancelled by what Interrupts catches.
#pragma once

#include "cli/interrupts.h"
#include "tuner/runner.h"
#include "worker/trial_process.h"

namespace hone::cli {

class LocalRunner : public Runner {
 public:
  LocalRunner();

  absl::StatusOr<v1::TrialResult> Run(const v1::TrialRequest& request, absl::Time deadline) override {
    return process_.Run(request, deadline);
  }
  absl::StatusOr<double> MeasurePeak(const std::string& target, absl::Time deadline) override {
    return process_.MeasurePeak(target, deadline);
  }
  v1::Machine Machine() const override;
  std::string LlvmVersion() const override;
  const Isa* IsaOf(const std::string& target) const override;

 private:
  TrialProcess process_;
};

}  // namespace hone::cli
