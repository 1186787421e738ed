// One compiled schedule of a task, run in this process. A faulty one can crash it: see trial_process.h.
#pragma once

#include <functional>
#include <memory>

#include "src/kernels/layers/task_kernel.h"
#include "src/kernels/link/linker.h"
#include "src/runtime/executor.h"
#include "worker/trial/fixture.h"

namespace hone {

struct LoadedKernel {
  LoadedLibrary library;
  runtime::Kernel function = nullptr;

  static absl::StatusOr<LoadedKernel> Compile(const KernelCode& code, const Target& target);
};

// The seam through which tests bring in faulty kernels.
using KernelMaker = std::function<KernelCode(const KernelSpec&)>;

class Candidate {
 public:
  struct Options {
    int threads = 1;
    runtime::Pool* pool = nullptr;
    KernelMaker make_kernel = MakeKernel;
    // Unless this is set, the input is in the view that the plan wants.
    std::optional<View> input_view;
  };
  static absl::StatusOr<std::shared_ptr<Candidate>> Compile(std::shared_ptr<Fixture> fixture, const Target& target,
                                                            const Schedule& schedule, const Options& options);

  const KernelSpec& spec() const { return spec_.value(); }
  // From now on it runs on other values. REQUIRES: they are of the same task, class and views.
  absl::Status UseFixture(std::shared_ptr<Fixture> fixture);

  // Runs once, and compares with the reference.
  absl::Status Check();
  // From now on, runs take turns among copies of the weights that fill up to `bytes`, because in a model the other
  // layers push a layer's weights out of the near caches, while its input is fresh. `room` is twice as large, and is
  // lent.
  void RotateWeights(char* room, int64_t bytes);
  // Microseconds for each of `runs` runs in a row.
  double Time(int runs);
  int64_t bytes() const {
    return std::ssize(weights_.bytes()) + std::ssize(scratch_.bytes()) + std::ssize(own_input_.bytes());
  }

 private:
  void Run(const GuardedBuffer& input);
  void StandInForNeighbours();

  std::optional<KernelSpec> spec_;
  std::shared_ptr<Fixture> fixture_;
  GuardedBuffer input_;
  int neighbours_threads_ = 1;
  GuardedBuffer own_input_;  // A copy that they can write, if there are several.
  LoadedKernel kernel_;
  int64_t units_ = 1;
  int parts_ = 1;
  runtime::Pool* pool_ = nullptr;
  GuardedBuffer weights_;
  char* copies_ = nullptr;
  int64_t copy_count_ = 1;
  int64_t next_copy_ = 0;
  GuardedBuffer scratch_;
};

// One core's multiply-adds a second when it does nothing but the target's dot step.
absl::StatusOr<double> MeasurePeak(const Target& target);
// The bytes a second that so many threads together read from memory.
absl::StatusOr<double> MeasureBandwidth(const Target& target, int threads);

}  // namespace hone
