// Checks one task's kernel against the reference for any CPU: in this process, emulated, or under qemu.
#pragma once

#include "src/kernels/task/sample_layer.h"
#include "tests/support/random.h"
#include "tests/support/targets.h"

namespace hone {

// Changes values so that each class of values turns up.
void VaryValues(Layer& layer, Random& random);

// Nothing if the family does not apply.
std::optional<Schedule> RandomScheduleOf(uint32_t family, const Task& task, const Isa& isa, Random& random);
// Nothing if the family applies to no task on this ISA.
std::optional<std::pair<Task, Schedule>> RandomTaskOf(uint32_t family, const Isa& isa, Random& random);

// Views that the plan takes, some of them dense.
Views RandomViews(const Task& task, const Plan& plan, Random& random);

// A graph of that one layer. Its inputs are added to `inputs`.
Graph GraphOf(const SampleLayer& sample, std::vector<Array>& inputs);

class EachCpuKernelTest : public EachCpuTest {
 protected:
  void SetUp() override;
  void TearDown() override { runtime::hone_pool_destroy(pool_); }

  bool is_native() const { return HostRuns(target_); }
  // Under qemu, all views are dense. Without a view for the input, it gets the one that the plan wants.
  absl::Status CheckKernel(const SampleLayer& sample, const Schedule& schedule, int threads = 1,
                           const Views& views = {});
  // Through a built library.
  absl::Status CheckInLibrary(const SampleLayer& sample, const Schedule& schedule, int threads);

 private:
  runtime::Pool* pool_ = nullptr;
};

}  // namespace hone
