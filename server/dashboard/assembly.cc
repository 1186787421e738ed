// The code of a task's schedule, as a trial ran it.

#include "absl/synchronization/mutex.h"
#include "server/dashboard/views.h"
#include "src/kernels/cpu/cpus.h"
#include "src/kernels/layers/task_kernel.h"

namespace hone::dashboard {

absl::StatusOr<std::string> AssemblyOf(const Records& records, const SlotId& slot) {
  HONE_ASSIGN_OR_RETURN(const std::string key, records.log.TaskKey(slot.task));
  HONE_ASSIGN_OR_RETURN(const Task task, ParseKey(key));
  HONE_ASSIGN_OR_RETURN(const Target target, TargetNamed(slot.target));
  HONE_ASSIGN_OR_RETURN(const Choice choice, records.book.Choose(task, target, static_cast<int>(slot.threads)));

  static absl::Mutex one_at_a_time;  // Many readers must not take the cores and memory of a server.
  const absl::MutexLock lock(&one_at_a_time);
  const ValueClass values = choice.record.value_or(BestRecord()).values.value_or(UsualValues(task));
  HONE_RETURN_IF_ERROR(CheckFitsTask(values, task));
  HONE_ASSIGN_OR_RETURN(const KernelSpec spec,
                        MakeKernelSpec(task, *target.isa, choice.schedule(), values,
                                       {.input = choice.plan->WantedInputView(task).value_or(View())}));
  return ListKernel(MakeKernel(spec), target, Listing::kAssembly);
}

}  // namespace hone::dashboard
