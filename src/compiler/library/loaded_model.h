// A built library, loaded into this process and run through its C interface.
#pragma once

#include <memory>

#include "src/compiler/library/library.h"
#include "src/kernels/link/linker.h"

namespace hone {

class LoadedModel {
 public:
  // Compiles the plan, with NAME_run_calls. Fails if this CPU runs none of its variants. Open axes start at their usual
  // sizes.
  static absl::StatusOr<LoadedModel> Load(BuildPlan plan, ObjectOptions options);

  const SizedModel& sized() const { return plan_.model; }
  // The variant that the library chose.
  const Program& program() const { return plan_.programs[variant_]; }
  // Its target as it runs here, which may be without tiles.
  const Target& target() const { return target_; }

  // For later runs. REQUIRES: the axes allow the sizes.
  absl::Status SetSizes(const IntList& sizes);
  // At those sizes.
  std::vector<TensorType> TypesOf(SizedModel::Side side) const { return sized().TypesAt(side, sizes_); }
  const std::vector<MadeCall>& calls() const { return calls_; }

  // Each run goes on from the state that the last one left. Pointers are to buffers of those types.
  absl::Status Run(const std::vector<const void*>& inputs, const std::vector<void*>& outputs);
  // Makes one call of the program.
  absl::Status RunCall(const std::vector<const void*>& inputs, const std::vector<void*>& outputs, int64_t call);
  // Takes the sizes from the inputs.
  absl::StatusOr<std::vector<Array>> Run(const std::vector<Array>& inputs);

 private:
  BuildPlan plan_;
  size_t variant_ = 0;
  Target target_;
  LoadedLibrary library_;
  std::shared_ptr<void> pool_;  // After the library, so that its threads end before their code goes.
  std::shared_ptr<void> workspace_;
  std::string state_;
  runtime::ParallelFor parallel_for_ = nullptr;
  IntList sizes_;
  std::vector<MadeCall> calls_;
  int64_t (*workspace_size_at_)(const int64_t*) = nullptr;
  int (*run_calls_)(const int64_t*, const void* const*, void* const*, void*, void*, runtime::ParallelFor, void*,
                    int64_t, int64_t) = nullptr;
};

}  // namespace hone
