// Runs many programs of one model in this process, without making a library of any. They share their kernels, weights
// and workspace, so a new one costs only its new kernels, and two differ in time by nothing but what differs in them.
#pragma once

#include "src/compiler/program/program.h"
#include "src/kernels/link/linker.h"

namespace hone {

// Open axes have their usual sizes.
class Rehearsal {
 public:
  // The model must outlive it. REQUIRES: it has been optimized, and this machine runs the target.
  Rehearsal(const SizedModel& model, const VariantOptions& options);

  struct Take {
    Program program;
    std::vector<MadeCall> calls;
  };
  // Earlier takes stay valid.
  absl::StatusOr<Take> Prepare(const TaskCalls& task_calls);

  // From the first state, on the same made-up inputs each time.
  std::vector<Array> Outputs(const Take& take);
  // In microseconds.
  double TimeRun(const Take& take);
  std::vector<double> TimeCalls(const Take& take);

  // Of the weights of all takes so far.
  int64_t constant_bytes() const { return std::ssize(pool_.bytes()); }

 private:
  struct alignas(kAlignment) Line {
    std::array<char, kAlignment> bytes;
  };

  absl::Status CompileNewKernels(const Program& program);
  void CopyNewConstants();
  void Run(const Program& program, int64_t first_call, int64_t end_call);

  const IntList sizes_;
  ConstantPool pool_;
  ProgramMaker maker_;
  std::vector<LoadedLibrary> libraries_;
  std::vector<runtime::Kernel> kernels_;
  std::shared_ptr<runtime::Pool> threads_;
  std::vector<Line> constants_;  // The pool's, aligned.
  std::vector<Line> workspace_;
  std::string state_;
  std::vector<Array> inputs_;
  std::vector<Array> outputs_;
  std::vector<const void*> input_data_;
  std::vector<void*> output_data_;
};

}  // namespace hone
