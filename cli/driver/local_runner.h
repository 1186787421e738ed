// Measures on this machine, in a child process.
#pragma once

#include "tuner/runner.h"
#include "worker/trial/trial_process.h"

namespace hone::driver {

// Resolves CPU names, and fails unless this machine can time code for each of them on `threads` threads.
absl::StatusOr<std::vector<Target>> ResolveMeasurableCpus(const std::string& cpus, int threads);

class LocalRunner : public Runner {
 public:
  explicit LocalRunner(TrialProcess::Options options) : process_(std::move(options)) {}

  absl::StatusOr<v1::TrialResult> Run(const v1::TrialRequest& request, absl::Time deadline) override {
    return process_.Run(request, deadline);
  }
  absl::StatusOr<double> MeasurePeak(const std::string& target, absl::Time deadline) override {
    return process_.MeasurePeak(target, deadline);
  }
  v1::Machine Machine() const override;
  std::string LlvmVersion() const override;
  const Isa* IsaOf(const std::string& target, const std::string& measured_on) const override;

 private:
  TrialProcess process_;
};

}  // namespace hone::driver
