// Measures on this machine, in a child process that is this same binary.
#pragma once

#include "tuner/runner.h"
#include "worker/trial_process.h"

namespace hone::cli {

// While one exists, SIGINT and SIGTERM cancel the measuring instead of ending the process; a second signal ends it.
class LocalRunner : public Runner {
 public:
  LocalRunner();
  ~LocalRunner() override;

  absl::StatusOr<v1::TrialResult> Run(const v1::TrialRequest& request, absl::Time deadline) override {
    return process_.Run(request, deadline);
  }
  absl::StatusOr<double> MeasurePeak(const std::string& target, absl::Time deadline) override {
    return process_.MeasurePeak(target, deadline);
  }
  v1::Machine Machine() const override;
  std::string LlvmVersion() const override;

 private:
  TrialProcess process_;
};

}  // namespace hone::cli
