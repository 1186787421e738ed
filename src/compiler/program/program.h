// A graph as the kernel calls of one CPU variant, with every operand's address worked out.
#pragma once

#include "src/compiler/choices/task_calls.h"
#include "src/compiler/program/constant_pool.h"
#include "src/kernels/codegen/module.h"
#include "src/kernels/parts/kernel_spec.h"
#include "src/runtime/executor.h"

namespace hone {

class KernelTable;

// What a call does, for profiles.
struct CallInfo {
  std::string layer;               // The user's name.
  std::string kernel;              // An operator's name, a task's key, or the keys of fused tasks joined by " + ".
  Size macs;                       // Of one piece of an integer task.
  std::vector<std::string> tasks;  // Their keys.
  std::string algorithm;           // Of a task, or those of fused tasks joined by " + ".
  int64_t node = 0;                // Its place in the region's graph; that of the last, if tasks are fused.
};

// Fills the padding of the next call's input.
inline constexpr const char* kHaloKernel = "halo";

struct Program {
  Target target;
  std::vector<KernelCode> kernels;
  std::vector<runtime::Routine> routines;  // One for each region of sizes.
  std::vector<runtime::Step> steps;
  std::vector<runtime::Call> calls;
  std::vector<runtime::Operand> operands;
  std::vector<runtime::Number> extents;
  int64_t workspace_bytes = 0;  // Enough for any size.
  std::string first_state;      // Empty unless the model keeps a state between runs.

  std::vector<CallInfo> call_infos;  // One for each call.
  std::vector<TaskChoice> tasks;     // In order of first use.
  ExtraWeights extra_weights;
};

// Offsets in a ConstantPool.
using PackedWeights = std::map<std::pair<const Node*, KernelIdentity>, int64_t>;

// Makes programs of one model for one CPU. Each has the kernels of the earlier ones, under the same numbers, and only
// weights for a new kernel are packed.
class ProgramMaker {
 public:
  // `model` and `constants` must outlive it. REQUIRES: the model has been optimized, and has no unsupported node.
  ProgramMaker(const SizedModel& model, VariantOptions options, ConstantPool& constants);
  ProgramMaker(const ProgramMaker&) = delete;
  ProgramMaker& operator=(const ProgramMaker&) = delete;
  ~ProgramMaker();

  // The calls have been planned for this model and these options.
  absl::StatusOr<Program> Make(const TaskCalls& task_calls);

 private:
  const SizedModel& model_;
  VariantOptions options_;
  ConstantPool& constants_;
  Program last_;
  std::unique_ptr<KernelTable> kernels_;
  PackedWeights packed_;
};

// A call as one run makes it.
struct MadeCall {
  int64_t index;  // Among the program's.
  CallInfo info;
  int64_t macs;  // Of all its pieces and turns.
};
// REQUIRES, for both: a routine takes the sizes.
std::vector<MadeCall> CallsAt(const Program& program, const IntList& sizes);
int64_t WorkspaceBytesAt(const Program& program, const IntList& sizes);

}  // namespace hone
