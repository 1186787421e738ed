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
  std::vector<int> origins;        // The nodes of the user's file that it is for.
  int64_t weight_bytes = 0;        // Of its tasks, as they are packed.
  // Of an op::Observe: its label, and the type of its one operand.
  std::optional<std::pair<int64_t, TensorType>> observed;
};

// Fills the padding of the next call's input.
inline constexpr const char* kHaloKernel = "halo";
// Joins what the threads of the last call, which is attention, have found for their keys.
inline constexpr const char* kCombiningKernel = "combine";

struct Program {
  Target target;
  std::vector<KernelCode> kernels;
  std::vector<runtime::Routine> routines;  // One for each region of sizes.
  std::vector<runtime::Step> steps;
  std::vector<runtime::Instruction> instructions;
  std::vector<runtime::Call> calls;
  std::vector<runtime::Operand> operands;
  std::vector<runtime::Check> checks;
  std::vector<runtime::Number> extents;
  int64_t workspace_bytes = 0;  // Enough for any size.
  std::string first_state;      // Empty unless the model keeps a state between runs.

  int64_t most_parts = 1;  // Of any call. More threads would only sleep.
  bool draws_noise = false;
  bool has_open_ended_loop = false;
  std::vector<CallInfo> call_infos;  // One for each call.
  std::vector<TaskChoice> tasks;     // In order of first use.
  ExtraWeights extra_weights;
};

// `task_calls` have been planned for this model and these options.
// REQUIRES: the model has been optimized, and has no unsupported node.
absl::StatusOr<Program> MakeProgram(const SizedModel& model, const TaskCalls& task_calls, const VariantOptions& options,
                                    ConstantPool& constants);

// Finds an index that is out of range for the next call.
inline constexpr const char* kIndexCheckKernel = "check-indices";

}  // namespace hone
